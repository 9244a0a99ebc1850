##! Reading a capture: Zeek keeps pace with the daemon, and ends after the last notice.
##! With no daemon it reads on, and says what went unscored.

@load base/frameworks/input
@load base/frameworks/reporter
@load ./health
@load ./reports

module ZeekML;

type Nothing: record {
	line: string;
};

const tick_prefix = "zeekml-tick-";

global ticks = 0;
global is_ticking = F;
global paused = F;
global file_done = F;
global is_ending = F;
global last_progress = double_to_time(0);
global acknowledged_before = 0;
global why_unscored = "zeekctl lets this Zeek open no port";
global open_connections: table[string] of connection;

event no_output(description: Input::EventDescription, kind: Input::Event, line: string)
	{ }

# Zeek's timers follow the packets, so only the end of a command can wake a paused Zeek.
function tick_after(seconds: count)
	{
	if ( is_ticking )
		return;

	is_ticking = T;
	Input::add_event(Input::EventDescription($name=cat(tick_prefix, ++ticks),
	    $source=fmt("sleep %d |", seconds), $reader=Input::READER_RAW,
	    $fields=Nothing, $want_record=F, $ev=no_output));
	}

function pause(wanted: bool)
	{
	if ( wanted && ! paused )
		suspend_processing();
	else if ( paused && ! wanted )
		continue_processing();

	paused = wanted;
	}

function give_up(why: string)
	{
	keeps_pace = F;
	why_unscored = why;
	}

function keep_pace()
	{
	local is_behind = least_heard()$link == "" || flows$queued >= window * batch_size;
	pause(keeps_pace && is_behind && ! file_done);

	if ( paused || ( file_done && keeps_pace && flows$queued > 0 ) )
		tick_after(1);
	else if ( file_done && ! is_ending && ! exit_only_after_terminate )
		{
		# Even a port that failed to open keeps Zeek running.
		is_ending = T;
		terminate();
		}
	}

function check_patience(now: time)
	{
	if ( flows$acknowledged > acknowledged_before || flows$queued == 0 )
		last_progress = now;

	acknowledged_before = flows$acknowledged;
	local last_hello = least_heard()$last_hello;
	local silence = now - ( last_hello > watching_since ? last_hello : watching_since );

	if ( Version_Mismatch in faults )
		give_up("the daemon is from another release");
	else if ( silence + 1sec > capture_timeout ) # the next tick would be too late
		give_up(fmt("no daemon answered for %s (start one with: zeekml run)", capture_timeout));
	else if ( now - last_progress >= capture_timeout * 10 )
		give_up(fmt("the daemon scored nothing for %s", capture_timeout * 10));
	}

event zeek_init() &priority=-10
	{
	if ( ! waits_for_daemon() || ! serves_daemon() )
		return;

	keeps_pace = T;
	pause(T);
	tick_after(0);
	}

event Input::end_of_data(name: string, source: string)
	{
	if ( ! starts_with(name, tick_prefix) )
		return;

	Input::remove(name);
	is_ticking = F;

	if ( ticks == 1 )
		{
		local fault = open_ports();

		if ( fault != "" )
			give_up(fault);
		}

	if ( keeps_pace )
		check_patience(current_time());

	if ( ticks == 3 && keeps_pace && least_heard()$link == "" )
		Reporter::info(fmt("zeekml: waiting up to %s for the daemon; if it is not running, start it with: zeekml run",
		    capture_timeout));

	keep_pace();
	}

event queue_changed()
	{
	if ( keeps_pace && ! zeek_is_terminating() )
		keep_pace();
	}

event new_connection(c: connection) &group="zeekml-capture"
	{
	open_connections[c$uid] = c;
	}

event connection_state_remove(c: connection) &group="zeekml-capture"
	{
	delete open_connections[c$uid];
	}

event zeek_init()
	{
	if ( ! waits_for_daemon() )
		disable_event_group("zeekml-capture");
	}

function end_of(rec: Conn::Info): time
	{
	return rec?$duration ? rec$ts + rec$duration : rec$ts;
	}

# Zeek writes these rows only as it exits, when no answer could reach it. To end the
# connections sooner would change its other logs.
function take_last_rows()
	{
	local rows: vector of Conn::Info;

	for ( _, held in delayed )
		rows += held;

	for ( _, c in open_connections )
		rows += row_so_far(connection_exists(c$id) ? lookup_connection(c$id) : c);

	sort(rows, function(a: Conn::Info, b: Conn::Info): int
		{
		return end_of(a) < end_of(b) ? -1 : 1;
		});

	for ( _, rec in rows )
		offer(rec);

	is_taking = F;
	flush_all();
	}

event Pcap::file_done(path: string) &priority=-10
	{
	if ( ! waits_for_daemon() )
		return;

	compare_with_log();
	take_last_rows();
	file_done = T;

	if ( serves_daemon() )
		keep_pace();
	}

event zeek_done()
	{
	local unscored = flows$queued + flows$dropped;

	if ( waits_for_daemon() && unscored > 0 )
		Reporter::warning(fmt("zeekml: %d of %d flows went unscored, because %s. To score them, run: zeekml score conn.log",
		    unscored, flows$seen, keeps_pace ? "Zeek was stopped" : why_unscored));
	}

# Keeping pace is no news in Zeek's own logs.
hook Reporter::log_policy(rec: Reporter::Info, id: Log::ID, filter: Log::Filter)
	{
	if ( ticks > 0 && ( /processing (suspended|continued)|zeekml: waiting .*/ == rec$message
	    || ( is_ending && rec$message == "received termination signal" ) ) )
		break;
	}

hook Cluster::log_policy(rec: Cluster::Info, id: Log::ID, filter: Log::Filter)
	{
	if ( ticks > 0 && /^WebSocket client .*application_name=zeekml/ in rec$message )
		break;
	}
