##! Batches that wait for the daemon: a bounded queue, of which a window is on
##! its way. A batch stays until it is acknowledged.

@load ./link

module ZeekML;

type Batch: record {
	rows: string;
	size: count;
	made: time;
	was_sent: bool &default=F;
};

global queue: table[count] of Batch;
global last_queued = 0;
global last_sent = 0;
global last_acknowledged = 0;

# Names this run of Zeek, within which sequence numbers count.
global stream = "";

# Names the daemon's present connection.
global link = "";
global last_hello = double_to_time(0);

# A daemon says hello each second. Another may take over from a silent one.
const takeover_after = 3secs;

global queue_changed: event();

function send_window()
	{
	while ( link != "" && last_sent < last_queued
	    && last_sent < last_acknowledged + window )
		{
		++last_sent;
		local batch = queue[last_sent];
		batch$was_sent = T;
		send(fmt("batch %s %d %.3f", link, last_sent, batch$made), batch$rows);
		}
	}

function count_dropped(size: count)
	{
	flows$seen += size;
	flows$dropped += size;
	}

function enqueue(rows: string, size: count)
	{
	# A capture is paused instead.
	if ( flows$queued + size > max_queued_flows && ! ( waits_for_daemon()
	    && is_listening ) )
		{
		count_dropped(size);
		return;
		}

	flows$seen += size;
	flows$queued += size;

	# While the window is full, small batches grow, so that the daemon catches up sooner.
	if ( last_queued in queue && ! queue[last_queued]$was_sent && queue[last_queued]$size + size <= batch_size )
		{
		queue[last_queued]$rows += "\n" + rows;
		queue[last_queued]$size += size;
		}
	else
		{
		++last_queued;
		queue[last_queued] = Batch($rows=rows, $size=size, $made=current_time());
		}

	send_window();
	event queue_changed();
	}

function acknowledge(sequence: count)
	{
	while ( last_acknowledged < sequence && last_acknowledged < last_queued )
		{
		++last_acknowledged;
		flows$queued -= queue[last_acknowledged]$size;
		flows$acknowledged += queue[last_acknowledged]$size;
		delete queue[last_acknowledged];
		}

	if ( last_sent < last_acknowledged )
		last_sent = last_acknowledged;
	}

function greet(name: string)
	{
	if ( name != link )
		{
		if ( current_time() - last_hello < takeover_after )
			return;

		link = name;
		last_sent = last_acknowledged;
		}

	last_hello = current_time();
	send(fmt("welcome %s %s %s %d %d", protocol, link, stream, flows$queued,
	    flows$dropped));
	}

event message(words: string_vec, body: string) &priority=5
	{
	if ( |words| < 3 )
		return;

	if ( words[0] == "hello" && words[1] == protocol )
		greet(words[2]);
	else if ( words[0] == "hello" )
		send(fmt("welcome %s", protocol));
	else if ( words[0] == "ack" && words[1] == stream && /[0-9]+/ == words[2] )
		acknowledge(to_count(words[2]));

	send_window();
	event queue_changed();
	}

event zeek_init()
	{
	stream = fmt("%s-%d-%.6f", waits_for_daemon() ? "capture" : "live", getpid(),
	    current_time());
	}
