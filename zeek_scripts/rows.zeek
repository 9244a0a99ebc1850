##! The rows that conn.log keeps, and reports on connections that are still open.

@load ./batches

module ZeekML;

redef record Conn::Info += {
	## Set while the row has passed the global policy and is not yet taken.
	zeekml_due: bool &default=F;
	## Set in the copy that reports on an open connection.
	zeekml_interim: bool &default=F;
};

# The filters that write conn.log, and the policy of each that has its own.
global followed: table[string] of Log::Filter;
global own_policies: table[string] of Log::PolicyHook;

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
	rec$zeekml_due = F;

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

# A hook's last handler runs only if no other has vetoed the row.
hook Log::log_stream_policy(rec: any, id: Log::ID) &priority=-1000
	{
	if ( id == Conn::LOG )
		( rec as Conn::Info )$zeekml_due = T;
	}

hook Conn::log_policy(rec: Conn::Info, id: Log::ID, filter: Log::Filter)
    &priority=-1000
	{
	if ( rec$zeekml_due && filter$name in followed )
		take(rec);
	}

# A filter's own policy replaces the stream's, so it is wrapped.
hook after_own_policy(rec: Conn::Info, id: Log::ID, filter: Log::Filter)
	{
	if ( ! hook own_policies[filter$name](rec, id, filter) )
		break;

	if ( rec$zeekml_due && filter$name in followed )
		take(rec);
	}

event zeek_init() &priority=-1000
	{
	local names = Log::get_filter_names(Conn::LOG);

	if ( "default" in names )
		names = set("default");

	for ( name in names )
		{
		local filter = Log::get_filter(Conn::LOG, name);
		followed[name] = filter;

		if ( filter?$policy )
			{
			own_policies[name] = filter$policy;
			filter$policy = after_own_policy;
			Log::add_filter(Conn::LOG, filter);
			}
		}
	}

event zeek_init()
	{
	started = current_time();

	if ( ! reading_traces() )
		grace_ends = started + restart_grace;
	}

# At exit Zeek cuts every open connection short, and those rows are not sent.
event net_done(t: time) &priority=1000
	{
	flush_all();
	followed = table();
	}

function report_on(c: connection): Conn::Info
	{
	local proto = get_port_transport_proto(c$id$resp_p);
	local rec = Conn::Info($ts=c$start_time, $uid=c$uid, $id=c$id, $proto=proto,
	    $duration=c$duration, $orig_bytes=c$orig$size, $resp_bytes=c$resp$size,
	    $history=c$history, $zeekml_interim=T);

	if ( proto == icmp )
		rec$conn_state = "OTH";
	else if ( /[a-z]/ !in c$history )
		rec$conn_state = "S0";
	else
		rec$conn_state = proto == tcp ? "S1" : "SF";

	if ( |c$service| > 0 )
		rec$service = to_lower(join_string_set(c$service, ","));

	if ( |Site::local_nets| > 0 )
		{
		rec$local_orig = Site::is_local_addr(c$id$orig_h);
		rec$local_resp = Site::is_local_addr(c$id$resp_h);
		}

	if ( c$orig?$num_pkts )
		{
		rec$orig_pkts = c$orig$num_pkts;
		rec$orig_ip_bytes = c$orig$num_bytes_ip;
		rec$resp_pkts = c$resp$num_pkts;
		rec$resp_ip_bytes = c$resp$num_bytes_ip;
		}

	return rec;
	}

# A threshold needs no timer, so connections that end soon cost no memory. Scripts
# that set their own come later and replace it; theirs then start the reports.
event new_connection(c: connection) &priority=50
	{
	if ( interim_interval > 0secs )
		set_current_conn_duration_threshold(c$id, interim_interval);
	}

event conn_duration_threshold_crossed(c: connection, threshold: interval,
    is_orig: bool) &priority=-5
	{
	if ( interim_interval == 0secs || Conn::LOG !in Log::active_streams )
		return;

	ConnThreshold::set_duration_threshold(c, c$duration + interim_interval);

	local rec = report_on(c);

	if ( ! hook Log::log_stream_policy(rec, Conn::LOG) )
		return;

	for ( _, filter in followed )
		if ( filter?$policy )
			hook filter$policy(rec, Conn::LOG, filter);
		else
			hook Conn::log_policy(rec, Conn::LOG, filter);
	}
