##! Notices for when silence does not mean safety.

@load ./queue

module ZeekML;

const check_interval = 1sec;
const renew_interval = 30secs;

global faults: set[Notice::Type];
global watching_since = double_to_time(0);
global last_flow = double_to_time(0);
global last_drop = double_to_time(0);
global last_renewal = double_to_time(0);
global seen_before = 0;
global dropped_before = 0;
global dropped_reported = 0;

function report(note: Notice::Type, msg: string)
	{
	if ( note in faults )
		return;

	add faults[note];
	NOTICE(Notice::Info($note=note, $msg=msg));
	}

function recover(note: Notice::Type, msg: string)
	{
	if ( note !in faults )
		return;

	delete faults[note];
	NOTICE(Notice::Info($note=Recovered, $msg=msg, $sub=cat(note)));
	}

function check_daemon(now: time)
	{
	local q = least_heard();

	if ( now - q$last_hello < takeover_after )
		{
		recover(Version_Mismatch, "A zeekml daemon of the right version is connected.");
		recover(Daemon_Gone, "The zeekml daemon is back.");
		}
	else if ( now - q$last_hello > daemon_timeout
	    && now - watching_since > daemon_timeout && Version_Mismatch !in faults )
		report(Daemon_Gone, fmt("The zeekml daemon%s has been silent for %s, and its flows are not being scored. Run: zeekml doctor",
		    shards > 1 ? fmt(" of shard %d/%d", q$shard + 1, shards) : "", daemon_timeout));
	}

# The secret may have been deleted, or the daemon's group made only since.
function check_secret(now: time)
	{
	if ( ! uses_secret || now - least_heard()$last_hello < takeover_after
	    || now - last_renewal < renew_interval )
		return;

	last_renewal = now;
	make_secret();
	}

function check_drops(now: time)
	{
	if ( flows$dropped > dropped_before )
		last_drop = now;

	dropped_before = flows$dropped;
	local dropped = flows$dropped - dropped_reported;

	# With no daemon, drops are no news until it is back.
	if ( dropped == 0 || Daemon_Gone in faults || Version_Mismatch in faults )
		return;

	report(Flows_Dropped, fmt("%d flows were not scored, because the zeekml daemon or Zeek's manager was away or behind. They are in conn.log, which zeekml score can read.",
	    dropped));

	if ( now - last_drop > daemon_timeout )
		{
		recover(Flows_Dropped, fmt("zeekml is scoring every flow again. %d were dropped in all.",
		    dropped));
		dropped_reported = flows$dropped;
		}
	}

function check_traffic(now: time)
	{
	if ( flows$seen > seen_before )
		{
		last_flow = now;
		recover(Traffic_Stopped, "Flows are reaching zeekml again.");
		}
	else if ( traffic_timeout > 0secs && now - last_flow > traffic_timeout )
		report(Traffic_Stopped, fmt("No flow has reached zeekml for %s. Check the sensor's interface and workers.",
		    traffic_timeout));

	seen_before = flows$seen;
	}

event check_health()
	{
	if ( zeek_is_terminating() )
		return;

	local now = current_time();
	check_daemon(now);
	check_secret(now);
	check_drops(now);
	check_traffic(now);
	schedule check_interval { check_health() };
	}

event message(words: string_vec, body: string)
	{
	if ( words[0] == "hello" && words[1] != protocol
	    && current_time() - least_heard()$last_hello > takeover_after )
		report(Version_Mismatch, fmt("The zeekml daemon speaks protocol %s and these scripts speak %s, so no flow is being scored. Install the same release of both.",
		    words[1][:9], protocol));
	}

event zeek_init()
	{
	watching_since = current_time();
	last_flow = watching_since;
	last_renewal = watching_since;

	if ( serves_daemon() && ! waits_for_daemon() )
		schedule check_interval { check_health() };
	}

event zeek_done()
	{
	if ( ! waits_for_daemon() && flows$queued > 0 )
		Reporter::info(fmt("zeekml: Zeek stopped before the daemon had acknowledged %d flows",
		    flows$queued));
	}
