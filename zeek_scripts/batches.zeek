##! Gathering rows into batches, and getting those to the queue.

@load ./queue

module ZeekML;

export {
	## From a worker to the manager. *total* counts the worker's rows so far,
	## which shows any batch that the cluster lost.
	global worker_batch: event(worker: string, rows: string, size: count,
	    total: count);
}

global pending: string_vec;
global rows_sent = 0;
global rows_received: table[string] of count;

function flush()
	{
	local size = |pending|;

	if ( size == 0 )
		return;

	local rows = join_string_vec(pending, "\n");
	pending = vector();
	rows_sent += size;

	if ( is_hub )
		{
		enqueue(rows, size);
		return;
		}

@if ( Version::number < 80000 )
	Broker::publish(Cluster::manager_topic, worker_batch, Cluster::node, rows, size,
	    rows_sent);
@else
	Cluster::publish(Cluster::manager_topic, worker_batch, Cluster::node, rows,
	    size, rows_sent);
@endif
	}

event worker_batch(worker: string, rows: string, size: count, total: count)
	{
	if ( worker in rows_received && total > rows_received[worker] + size )
		count_dropped(total - size - rows_received[worker]);

	rows_received[worker] = total;
	enqueue(rows, size);
	}

event flush_due()
	{
	flush();
	}

event zeek_done() &priority=5
	{
	flush();
	}
