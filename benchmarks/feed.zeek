##! Keeps the daemon's queue full, for benchmarks/live.py.

# The queue is private to the module.
module ZeekML;

redef exit_only_after_terminate = T;

export {
	const batches_per_tick = 20 &redef;
	const tick_interval = 10msec &redef;

	## Rows from ever-new addresses, inside and outside, in place of those in rows.tsv.
	const strangers = F &redef;

	## Also write an upload to conn.log now and then, with the time in its uid.
	const uploads = F &redef;
}

type Line: record {
	text: string;
};

global batches: string_vec;
global lines: string_vec;
global made = 0;
global probes_sent = 0;

function stranger_rows(): string
	{
	local rows: string_vec;

	while ( |rows| < 1000 )
		{
		++made;
		local outside = count_to_v4_addr(400000000 + made);
		local inside = count_to_v4_addr(167772160 + made % 16000000);
		rows += fmt("%.6f\tC%d\t%s\t40000\t%s\t443\ttcp\tssl\t1\t500\t900\tSF\t-\t-\t0\tShADadFf\t6\t800\t6\t1200\tF",
		    1768000000 + made / 1000.0, made, made % 2 == 0 ? outside :
		    inside, made % 2 == 0 ? inside : outside);
		}

	return join_string_vec(rows, "\n");
	}

event tick()
	{
	local n = 0;

	while ( ++n <= batches_per_tick && flows$queued < 100000 )
		if ( strangers )
			enqueue(queues[0], stranger_rows(), 1000);
		else if ( made < |batches| )
			enqueue(queues[0], batches[++made - 1], 1000);

	if ( uploads && ++probes_sent > 40 && probes_sent % 3 == 0 )
		Log::write(Conn::LOG, Conn::Info($ts=double_to_time(1768204800), $uid=fmt(
		    "At%.3f", current_time()), $proto=tcp, $conn_state="SF",
		    $history="ShADadFf", $duration=1sec,
		    $orig_bytes=1000000000000, $id=conn_id(
		    $orig_h=count_to_v4_addr(168427520 + probes_sent),
		    $orig_p=40000/tcp, $resp_h=count_to_v4_addr(400000000 +
		    probes_sent), $resp_p=443/tcp)));

	schedule tick_interval { tick() };
	}

event line(description: Input::EventDescription, kind: Input::Event,
    text: string)
	{
	lines += text;

	if ( |lines| == 1000 )
		{
		batches += join_string_vec(lines, "\n");
		lines = vector();
		}
	}

event Input::end_of_data(name: string, source: string)
	{
	event tick();
	}

event zeek_init()
	{
	if ( strangers )
		schedule tick_interval { tick() };
	else
		Input::add_event([$source="rows.tsv", $name="rows", $fields=Line, $ev=line,
		    $reader=Input::READER_RAW, $want_record=F]);
	}
