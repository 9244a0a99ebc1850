##! Reading a capture: Zeek keeps pace with the daemon, and ends after the last notice.

@load ./batches
@load ./health

module ZeekML;

# Longer than any idle timeout, so that every connection ends.
const past_timeouts = 2hrs;

# Connections that outlast this many messages from the daemon are set never to time out.
const patience = 3;

global paused = F;
global file_done = F;
global open_before = 0;
global unchanged = 0;

function pause(wanted: bool)
	{
	if ( wanted && ! paused )
		suspend_processing();
	else if ( paused && ! wanted )
		continue_processing();

	paused = wanted;
	}

event zeek_init() &priority=-10
	{
	if ( ! waits_for_daemon() || ! is_listening )
		return;

	Reporter::info("zeekml: waiting for the daemon; if it is not running, start it with: zeekml run");
	pause(T);
	}

event queue_changed()
	{
	if ( ! waits_for_daemon() || ! is_listening )
		return;

	if ( Version_Mismatch in faults )
		terminate();

	pause(least_heard()$link == "" || ( ! file_done && flows$queued >= window * batch_size ));
	}

event Pcap::file_done(path: string)
	{
	if ( ! waits_for_daemon() || ! is_listening )
		return;

	file_done = T;
	set_network_time(network_time() + past_timeouts);
	}

event message(words: string_vec, body: string) &priority=-5
	{
	if ( ! file_done )
		return;

	local remaining = get_conn_stats()$current_conns;
	unchanged = remaining == open_before ? unchanged + 1 : 0;
	open_before = remaining;
	flush_all();

	if ( flows$queued == 0 && ( remaining == 0 || unchanged >= patience * shards ) )
		terminate();
	}
