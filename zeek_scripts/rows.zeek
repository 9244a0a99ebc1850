##! The rows that the daemon is sent.

@load ./batches

module ZeekML;

redef record Conn::Info += {
	## Set in the copy that reports on an open connection.
	zeekml_interim: bool &default=F;
};

global started = double_to_time(0);
global grace_ends = double_to_time(0);

# Without a handshake to miss, a flow that was under way shows only by appearing at once.
const resumed_within = 5secs;

function is_mid_stream(rec: Conn::Info): bool
	{
	if ( rec$proto == tcp )
		return ! rec?$history || /[Ssh]/ !in rec$history;

	return rec$ts < started + resumed_within && rec?$duration
	    && rec$duration > resumed_within;
	}

# All that a daemon remembers is about a local host, so each host's flows go to one shard.
function shard_of(id: conn_id): count
	{
	local inbound = Site::is_local_addr(id$resp_h) && ! Site::is_local_addr(id$orig_h);
	return fnv1a32(inbound ? id$resp_h : id$orig_h) * shards / 4294967296;
	}

# The columns are those of zeekml/daemon/protocol.py. cat_sep takes half the time of fmt.
function take(rec: Conn::Info)
	{
	if ( rec$ts < grace_ends && is_mid_stream(rec) )
		return;

	local id = rec$id;
	local shard = shards == 1 ? 0 : shard_of(id);
	local rows = pending[shard];
	rows += cat_sep("\t", "-", rec$ts, rec$uid, id$orig_h, id$orig_p, id$resp_h,
	    id$resp_p, rec$proto, rec?$service ? rec$service : "-",
	    rec?$duration ? |rec$duration| : 0.0, rec?$orig_bytes ? rec$orig_bytes : 0,
	    rec?$resp_bytes ? rec$resp_bytes : 0, rec?$conn_state ? rec$conn_state : "OTH",
	    rec?$local_orig ? ( rec$local_orig ? "T" : "F" ) : "-",
	    rec?$local_resp ? ( rec$local_resp ? "T" : "F" ) : "-",
	    rec?$missed_bytes ? rec$missed_bytes : 0, rec?$history ? rec$history : "-",
	    rec?$orig_pkts ? rec$orig_pkts : 0, rec?$orig_ip_bytes ? rec$orig_ip_bytes : 0,
	    rec?$resp_pkts ? rec$resp_pkts : 0, rec?$resp_ip_bytes ? rec$resp_ip_bytes : 0,
	    rec$zeekml_interim);

	if ( |rows| >= batch_size )
		flush(shard);
	else if ( |rows| == 1 && ! waits_for_daemon() )
		schedule flush_interval { flush_due(shard) };
	}

event zeek_init()
	{
	started = current_time();

	if ( ! reading_traces() )
		grace_ends = started + restart_grace;
	}
