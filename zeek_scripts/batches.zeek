##! Gathering rows into batches, and getting those to the queue.

@load ./queue

module ZeekML;

export {
	## From a worker to the manager. *total* counts the worker's rows for that
	## shard so far, which shows any batch that the cluster lost.
	global worker_batch: event(worker: string, shard: count, rows: string,
	    size: count, total: count);
}

# By shard.
global pending: vector of string_vec;
global rows_sent: index_vec;
global rows_received: table[string, count] of count;

function flush(shard: count)
	{
	local size = |pending[shard]|;

	if ( size == 0 )
		return;

	local rows = join_string_vec(pending[shard], "\n");
	pending[shard] = string_vec();
	rows_sent[shard] += size;

	if ( is_hub )
		{
		enqueue(queues[shard], rows, size);
		return;
		}

@if ( Version::number < 80000 )
	Broker::publish(Cluster::manager_topic, worker_batch, Cluster::node, shard, rows,
	    size, rows_sent[shard]);
@else
	Cluster::publish(Cluster::manager_topic, worker_batch, Cluster::node, shard,
	    rows, size, rows_sent[shard]);
@endif
	}

function flush_all()
	{
	for ( shard in pending )
		flush(shard);
	}

event worker_batch(worker: string, shard: count, rows: string, size: count,
    total: count)
	{
	if ( [worker, shard] in rows_received && total > rows_received[worker, shard] + size )
		count_dropped(queues[shard], total - size - rows_received[worker, shard]);

	rows_received[worker, shard] = total;
	enqueue(queues[shard], rows, size);
	}

event flush_due(shard: count)
	{
	flush(shard);
	}

event zeek_init() &priority=999
	{
	for ( shard in queues )
		{
		pending[shard] = string_vec();
		rows_sent[shard] = 0;
		}
	}

event zeek_done() &priority=5
	{
	flush_all();
	}
