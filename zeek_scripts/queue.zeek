##! Batches that wait for a daemon: a bounded queue, of which a window is on
##! its way. A batch stays until it is acknowledged.

@load ./link

module ZeekML;

type Batch: record {
	rows: string;
	size: count;
	made: time;
	was_sent: bool &default=F;
	# How many of the rows each sender gave.
	shares: table[string] of count;
};

type Queue: record {
	shard: count;
	batches: table[count] of Batch &default=table();
	last_queued: count &default=0;
	last_sent: count &default=0;
	last_acknowledged: count &default=0;
	queued: count &default=0;
	queued_bytes: count &default=0;
	dropped: count &default=0;
	# Names the daemon's present connection.
	link: string &default="";
	last_hello: time &default=double_to_time(0);
};

# One for each shard, and how its daemon names it.
global queues: vector of Queue;
global shard_named: table[string] of count;

# Names this run of Zeek, within which sequence numbers count.
global stream = "";

# A daemon says hello each second. Another may take over from a silent one.
const takeover_after = 3secs;

# A flow and the names that come with it take less than this, unless a host floods the other logs.
const bytes_a_flow = 500;

global queue_changed: event();

# Raised for rows that have been acknowledged, or dropped and counted.
global rows_settled: event(sender: string, shard: count, size: count);

# Whether Zeek reads a capture no faster than the daemon scores it.
global keeps_pace = F;

# Returns the queue whose daemon has been silent the longest.
function least_heard(): Queue
	{
	local least = queues[0];

	for ( _, q in queues )
		if ( q$last_hello < least$last_hello )
			least = q;

	return least;
	}

function send_window(q: Queue)
	{
	while ( q$link != ""
	    && q$last_sent < q$last_queued
	    && q$last_sent < q$last_acknowledged + window )
		{
		++q$last_sent;
		local batch = q$batches[q$last_sent];
		batch$was_sent = T;
		send(q$shard, fmt("batch %s %d %.3f", q$link, q$last_sent, batch$made),
		    batch$rows);
		}
	}

function count_dropped(q: Queue, size: count, sender: string)
	{
	event rows_settled(sender, q$shard, size);
	q$dropped += size;
	flows$seen += size;
	flows$dropped += size;
	}

function enqueue(q: Queue, rows: string, size: count, sender: string
    &default="")
	{
	# A capture is paused instead.
	local is_full = q$queued + size > max_queued_flows
	    || q$queued_bytes > max_queued_flows * bytes_a_flow;

	if ( is_full && ! keeps_pace )
		{
		count_dropped(q, size, sender);
		return;
		}

	q$queued += size;
	q$queued_bytes += |rows| + 1;
	flows$seen += size;
	flows$queued += size;
	local last = q$last_queued;

	# While the window is full, small batches grow, so that the daemon catches up sooner.
	if ( last in q$batches
	    && ! q$batches[last]$was_sent
	    && q$batches[last]$size + size <= batch_size
	    && |q$batches[last]$rows| < batch_size * bytes_a_flow )
		{
		q$batches[last]$rows += "\n" + rows;
		q$batches[last]$size += size;
		}
	else
		{
		++q$last_queued;
		q$batches[q$last_queued] = Batch($rows=rows, $size=size, $made=current_time(),
		    $shares=table());
		}

	local shares = q$batches[q$last_queued]$shares;
	shares[sender] = size + ( sender in shares ? shares[sender] : 0 );
	send_window(q);
	event queue_changed();
	}

function acknowledge(q: Queue, sequence: count)
	{
	while ( q$last_acknowledged < sequence
	    && q$last_acknowledged < q$last_queued )
		{
		++q$last_acknowledged;
		local size = q$batches[q$last_acknowledged]$size;
		q$queued -= size;
		q$queued_bytes -= |q$batches[q$last_acknowledged]$rows| + 1;
		flows$queued -= size;
		flows$acknowledged += size;

		for ( sender, share in q$batches[q$last_acknowledged]$shares )
			event rows_settled(sender, q$shard, share);

		delete q$batches[q$last_acknowledged];
		}

	if ( q$last_sent < q$last_acknowledged )
		q$last_sent = q$last_acknowledged;
	}

function greet(q: Queue, name: string)
	{
	if ( name != q$link )
		{
		if ( current_time() - q$last_hello < takeover_after )
			return;

		q$link = name;
		q$last_sent = q$last_acknowledged;
		}

	q$last_hello = current_time();
	send(q$shard, fmt("welcome %s %s %s %d %d", protocol, name, stream, q$queued,
	    q$dropped));
	}

event message(words: string_vec, body: string) &priority=5
	{
	if ( |words| < 3 || ( words[0] != "hello" && words[0] != "ack" ) )
		return;

	if ( words[0] == "hello" && words[1] != protocol )
		{
		send_to_all(fmt("welcome %s", protocol));
		event queue_changed();
		return;
		}

	local name = |words| > 3 ? words[3] : "1/1";

	if ( name !in shard_named )
		{
		if ( /[1-9][0-9]?\/[0-9]+/ == name )
			send(to_count(split_string1(name, /\//)[0]) - 1, fmt("shards %s %d",
			    words[2], shards));

		return;
		}

	local q = queues[shard_named[name]];

	if ( words[0] == "hello" )
		greet(q, words[2]);
	else if ( words[1] == stream && /[0-9]+/ == words[2] )
		acknowledge(q, to_count(words[2]));

	send_window(q);
	event queue_changed();
	}

event zeek_init() &priority=1000
	{
	if ( shards == 0 || shards > 64 )
		Reporter::fatal("ZeekML::shards must be from 1 to 64");

	stream = fmt("%s-%d-%.6f", waits_for_daemon() ? "capture" : "live", getpid(),
	    current_time());

	while ( |queues| < shards )
		{
		shard_named[fmt("%d/%d", |queues| + 1, shards)] = |queues|;
		queues += Queue($shard=|queues|);
		}
	}
