##! Taking each row that any of conn.log's filters writes, once.

@load ./rows

module ZeekML;

redef record Conn::Info += {
	## Set while the row has passed the global policy and is not yet taken.
	zeekml_due: bool &default=F;
	## How many of a filter's policies are judging the row just now.
	zeekml_depth: count &default=0;
};

redef record Log::Filter += {
	## The policies that ZeekML's has taken the place of, the latest last.
	zeekml_policies: vector of Log::PolicyHook &optional;
};

global no_policy: Log::PolicyHook;

# Whether the site holds rows back with Log::delay, and in a capture those that it holds now.
global site_delays = F;
global delayed: table[string] of Conn::Info;

# Cleared once the rows that Zeek writes are no longer to be sent.
global is_taking = T;

# Since the last comparison; and by filter, the rows logged before it.
global rows_taken = 0;
global logged_before: table[string] of count &default=0;

hook take_if_kept(rec: any, id: Log::ID, filter: Log::Filter)
	{
	local row = rec as Conn::Info;
	local policies = filter$zeekml_policies;

	# A site's later policy may call the one that it found, which is this hook again.
	++row$zeekml_depth;
	local kept = row$zeekml_depth > |policies|
	    || hook policies[|policies| - row$zeekml_depth](rec, id, filter);
	--row$zeekml_depth;

	if ( site_delays )
		delete delayed[row$uid];

	if ( ! kept )
		break;

	if ( row$zeekml_due && row$zeekml_depth == 0 )
		{
		row$zeekml_due = F;
		++rows_taken;
		take(row);
		}
	}

function wrap(name: string)
	{
	local filter = copy(Log::get_filter(Conn::LOG, name));
	local conn_log = Log::active_streams[Conn::LOG];

	if ( ! filter?$zeekml_policies )
		filter$zeekml_policies = vector();

	filter$zeekml_policies += filter?$policy ? filter$policy : conn_log?$policy ? conn_log$policy : no_policy;
	filter$policy = take_if_kept;
	Log::add_filter(Conn::LOG, filter);
	}

function is_wrapped(name: string): bool
	{
	local filter = Log::get_filter(Conn::LOG, name);
	return filter?$policy && filter$policy == take_if_kept;
	}

# A site may add or replace a filter at any time, so this is done for each row.
function wrap_filters()
	{
	local all_wrapped = T;

	for ( name in Log::get_filter_names(Conn::LOG) )
		all_wrapped = all_wrapped && is_wrapped(name);

	if ( all_wrapped )
		return;

	# Of two filters with one path, the first keeps it.
	local names = copy(Log::get_filter_names(Conn::LOG));

	if ( "default" in names && ! is_wrapped("default") )
		wrap("default");

	for ( name in names )
		if ( ! is_wrapped(name) )
			wrap(name);
	}

# A hook's last handler runs only if no other has vetoed the row.
hook Log::log_stream_policy(rec: any, id: Log::ID) &priority=-1000
	{
	if ( id != Conn::LOG || ! is_taking )
		return;

	local row = rec as Conn::Info;
	row$zeekml_due = T;
	wrap_filters();
	site_delays = site_delays || Log::get_delay_queue_size(id) > 0;

	if ( site_delays && waits_for_daemon() )
		delayed[row$uid] = row;
	}

# Takes a row that Zeek is not writing, if a filter would keep it.
function offer_to_filters(rec: Conn::Info)
	{
	local before = rows_taken;
	rec$zeekml_due = T;
	wrap_filters();

	for ( name in Log::get_filter_names(Conn::LOG) )
		hook take_if_kept(rec, Conn::LOG, Log::get_filter(Conn::LOG, name));

	rows_taken = before;
	}

function offer(rec: Conn::Info)
	{
	# Log::delay is an error outside a real write.
	if ( Conn::LOG in Log::active_streams && ( site_delays || hook Log::log_stream_policy(rec, Conn::LOG) ) )
		offer_to_filters(rec);
	}

# Zeek's own counters show what no hook can, such as a plugin's veto.
function compare_with_log()
	{
	local logged: table[string] of count &default=0;
	local metrics = Telemetry::__collect_metrics("zeek", "log_writer_writes*") as vector of Telemetry::Metric;

	for ( _, metric in metrics )
		{
		local labels: table[string] of string = table();

		for ( i, label in metric$label_names )
			labels[label] = metric$label_values[i];

		if ( labels["stream"] == "Conn::LOG" )
			logged[labels["filter_name"]] += double_to_count(metric$value);
		}

	# Filters may share rows, so their rows number between these two.
	local least = 0;
	local most = 0;

	for ( name, total in logged )
		{
		local rows = total - logged_before[name];
		least = rows > least ? rows : least;
		most += rows;
		logged_before[name] = total;
		}

	if ( rows_taken < least || rows_taken > most )
		NOTICE(Notice::Info($note=Log_Mismatch, $identifier=Cluster::node, $suppress_for=suppress_for,
		    $msg=fmt("This node logged %d conn rows while it sent zeekml %d. A log policy or a plugin acts where zeekml cannot see it.",
		    rows_taken < least ? least : most, rows_taken)));

	rows_taken = 0;
	}

event comparison_due()
	{
	if ( ! is_taking )
		return;

	compare_with_log();
	schedule daemon_timeout { comparison_due() };
	}

event zeek_init()
	{
	site_delays = "Log::delay(" in cat(Log::log_stream_policy);

	if ( ! reading_traces() )
		schedule daemon_timeout { comparison_due() };
	}

# At exit Zeek cuts every open connection short, and those rows are not sent.
event net_done(t: time) &priority=1000
	{
	is_taking = F;
	flush_all();
	}
