##! Writes made-up rows to conn.log, as live traffic would, until the file "stop" exists.

redef exit_only_after_terminate = T;

const rows_per_tick = 100 &redef;
global written = 0;

function write_row(host: addr, peer: addr, p: port, state: string, history: string)
	{
	++written;
	Log::write(Conn::LOG, Conn::Info($ts=network_time(), $uid=fmt("C%dx%d", getpid(),
	    written), $id=conn_id($orig_h=host, $orig_p=40000/tcp, $resp_h=peer,
	    $resp_p=p), $proto=tcp, $conn_state=state, $history=history));
	}

event tick()
	{
	local n = 0;

	# Outsiders from ever-new addresses, which are nothing to report.
	while ( ++n <= rows_per_tick && file_size("stop") < 0 )
		write_row(count_to_v4_addr(400000000 + written), count_to_v4_addr(167772160 + written % 60000), count_to_port(1 + written % 50000, tcp), "REJ", "Sr");

	local sweeps = table(["scan"] = "S", ["resumed"] = "Dd");

	for ( name, history in sweeps )
		if ( file_size(name) >= 0 && unlink(name) )
			for ( i in string_fill(200, "x") )
				write_row(10.0.1.12, count_to_v4_addr(167900000 + written), 445/tcp, "S0", history);

	local f = open("counts.new");
	print f, written, ZeekML::flows$seen, ZeekML::flows$queued, ZeekML::flows$acknowledged, ZeekML::flows$dropped;
	close(f);
	rename("counts.new", "counts");
	schedule 50msec { tick() };
	}

event zeek_init()
	{
	schedule 50msec { tick() };
	}
