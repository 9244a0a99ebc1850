##! Gathering rows into batches, and getting those to the queue.

@load ./queue

module ZeekML;

export {
	## From a worker to the manager. *total* counts the worker's rows for that
	## shard so far, which shows any batch that the cluster lost. *settled* tells
	## a restarted manager how many of them were lost with the last one.
	global worker_batch: event(worker: string, shard: count, rows: string,
	    size: count, total: count, settled: count);

	## The answer: so many of the worker's rows have been scored, or counted as dropped.
	global worker_settled: event(shard: count, settled: count);
}

type Account: record {
	received: count;
	settled: count;
};

# By shard.
global pending: vector of string_vec;
global pending_names: vector of string_vec;
global rows_sent: index_vec;
global known_settled: index_vec;

# On the manager, by run of a worker and shard.
global accounts: table[string, count] of Account &read_expire=1day;

global has_met_hub = is_hub;

function send_to_manager(shard: count, rows: string, size: count)
	{
	rows_sent[shard] += size;
@if ( Version::number < 80000 )
	Broker::publish(Cluster::manager_topic, worker_batch, Cluster::node_id(),
	    shard, rows, size, rows_sent[shard], known_settled[shard]);
@else
	Cluster::publish(Cluster::manager_topic, worker_batch, Cluster::node_id(),
	    shard, rows, size, rows_sent[shard], known_settled[shard]);
@endif
	}

function flush(shard: count)
	{
	local size = |pending[shard]|;

	if ( size == 0 )
		return;

	local rows = join_string_vec(pending[shard], "\n");
	pending[shard] = string_vec();

	if ( |pending_names[shard]| > 0 )
		{
		rows = cat(join_string_vec(pending_names[shard], "\n"), "\n", rows);
		pending_names[shard] = string_vec();
		}

	if ( is_hub )
		enqueue(queues[shard], rows, size);
	else
		send_to_manager(shard, rows, size);
	}

function flush_all()
	{
	for ( shard in pending )
		flush(shard);
	}

event worker_batch(worker: string, shard: count, rows: string, size: count,
    total: count, settled: count)
	{
	if ( [worker, shard] !in accounts )
		accounts[worker, shard] = Account($received=settled, $settled=settled);

	local account = accounts[worker, shard];

	if ( total > account$received + size )
		count_dropped(queues[shard], total - size - account$received, worker);

	account$received = total;

	if ( size > 0 )
		enqueue(queues[shard], rows, size, worker);
	}

event rows_settled(sender: string, shard: count, size: count)
	{
	if ( [sender, shard] !in accounts )
		return;

	local account = accounts[sender, shard];
	account$settled += size;
@if ( Version::number < 80000 )
	Broker::publish(Cluster::nodeid_topic(sender), worker_settled, shard,
	    account$settled);
@else
	Cluster::publish(Cluster::nodeid_topic(sender), worker_settled, shard,
	    account$settled);
@endif
	}

event worker_settled(shard: count, settled: count)
	{
	known_settled[shard] = settled;
	}

event Cluster::node_up(name: string, id: string)
	{
	if ( name !in Cluster::nodes
	    || Cluster::nodes[name]$node_type != Cluster::MANAGER )
		return;

	has_met_hub = T;
	flush_all();

	# An empty batch shows a loss even if no other follows.
	for ( shard, total in rows_sent )
		if ( total > known_settled[shard] )
			send_to_manager(shard, "", 0);
	}

event flush_due(shard: count)
	{
	if ( has_met_hub )
		flush(shard);
	}

event zeek_init() &priority=999
	{
	for ( shard in queues )
		{
		pending[shard] = string_vec();
		pending_names[shard] = string_vec();
		rows_sent[shard] = 0;
		known_settled[shard] = 0;
		}
	}

event zeek_done() &priority=5
	{
	flush_all();
	}
