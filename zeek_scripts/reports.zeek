##! Reports on connections that are still open.

@load ./filters

module ZeekML;

export {
	## The row that conn.log would get if the connection ended now.
	global row_so_far: function(c: connection): Conn::Info;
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
	if ( interim_interval == 0secs || ! is_taking )
		return;

	ConnThreshold::set_duration_threshold(c, c$duration + interim_interval);

	local rec = row_so_far(c);
	rec$zeekml_interim = T;

	if ( rec$proto == icmp )
		rec$conn_state = "OTH";
	else if ( /[a-z]/ !in c$history )
		rec$conn_state = "S0";
	else
		rec$conn_state = rec$proto == tcp ? "S1" : "SF";

	offer(rec);
	}

# set_conn is private to this module.
module Conn;

function ZeekML::row_so_far(c: connection): Info
	{
	local own = c$conn;
	local rec = copy(own);
	c$conn = rec;
	set_conn(c, T);
	c$conn = own;
	return rec;
	}
