##! What dns.log, ssl.log, http.log and dhcp.log say of names. These rows go with
##! the next batch of flows. Only the logs whose scripts the site loads are sent.

@load ./rows

module ZeekML;

export {
	## Whether the daemon is told the names of peers and hosts.
	option send_names = T;
}

const dns_ports = set(53/udp, 53/tcp);

# A, AAAA, SVCB and HTTPS.
const address_records = set(1, 28, 64, 65);

# They wait for a flow to go with.
const max_pending_names = 2000;

# Names are hostile text, and must not be able to add a column or a row.
function plain(text: string): string &is_used
	{
	return gsub(text[:300], /[^-A-Za-z0-9._:\/@\[\]]/, "?");
	}

# The columns are those of zeekml/names/facts.py.
function take_names(shard: count, row: string) &is_used
	{
	if ( |pending_names[shard]| >= max_pending_names && has_met_hub )
		flush(shard);

	if ( |pending_names[shard]| < max_pending_names )
		pending_names[shard] += row;
	}

@ifdef ( DNS::LOG )
function take_dns(rec: DNS::Info)
	{
	if ( ! rec?$query || rec$id$resp_p !in dns_ports )
		return;

	local answers = rec?$answers && rec?$qtype && rec$qtype in address_records ?
	    gsub(join_string_vec(rec$answers[:32], ","), /[^0-9a-f.:,]/, "?") :
	    "-";

	take_names(shards == 1 ? 0 : shard_of(rec$id), cat_sep("\t", "-", "@dns",
	    rec$ts, rec$uid, rec$id$orig_h, rec$id$resp_h, plain(rec$query), 53,
	    rec?$qtype ? cat(rec$qtype) : "-", rec?$rcode ? cat(rec$rcode) :
	    "-", answers));
	}
@endif

@ifdef ( SSL::LOG )
function take_ssl(rec: SSL::Info)
	{
	if ( rec?$server_name )
		take_names(shards == 1 ? 0 : shard_of(rec$id), cat_sep("\t", "-", "@ssl",
		    rec$ts, rec$uid, rec$id$orig_h, rec$id$resp_h, plain(
		    rec$server_name)));
	}
@endif

@ifdef ( HTTP::LOG )
function take_http(rec: HTTP::Info)
	{
	# A path is of no use, and may hold secrets.
	local target = rec?$uri && rec$uri[0] != "/" ? join_string_vec(split_string(
	    plain(rec$uri), /\//)[:3], "/") : "-";

	if ( target != "-" || ( rec?$host && rec$trans_depth == 1 ) )
		take_names(shards == 1 ? 0 : shard_of(rec$id), cat_sep("\t", "-", "@http",
		    rec$ts, rec$uid, rec$id$orig_h, rec$id$resp_h, rec?$host ?
		    plain(rec$host) : "-", rec?$method ? plain(rec$method) :
		    "-", target));
	}
@endif

@ifdef ( DHCP::LOG )
# Every shard needs a lease, since any host may call that machine.
function take_dhcp(rec: DHCP::Info)
	{
	local row = cat_sep("\t", "-", "@dhcp", rec$ts, rec?$mac ? plain(rec$mac) :
	    "-", rec?$assigned_addr ? cat(rec$assigned_addr) : "-",
	    rec?$requested_addr ? cat(rec$requested_addr) : "-",
	    rec?$client_addr ? cat(rec$client_addr) : "-", rec?$host_name ?
	    plain(rec$host_name) : "-");

	for ( shard in pending_names )
		take_names(shard, row);
	}
@endif

# A log's event would come too late, after the row of a connection that has just ended.
hook Log::log_stream_policy(rec: any, id: Log::ID) &priority=-999
	{
	if ( id == Conn::LOG || ! send_names )
		return;

@ifdef ( DNS::LOG )
	if ( id == DNS::LOG )
		take_dns(rec as DNS::Info);
@endif
@ifdef ( SSL::LOG )
	if ( id == SSL::LOG )
		take_ssl(rec as SSL::Info);
@endif
@ifdef ( HTTP::LOG )
	if ( id == HTTP::LOG )
		take_http(rec as HTTP::Info);
@endif
@ifdef ( DHCP::LOG )
	if ( id == DHCP::LOG )
		take_dhcp(rec as DHCP::Info);
@endif
	}
