##! Raising the daemon's findings as notices.

@load ./log
@load ./queue

module ZeekML;

const notes: table[string] of Notice::Type = {
	["ZeekML::Scan"] = Scan,
	["ZeekML::Beacon"] = Beacon,
	["ZeekML::Flood"] = Flood,
	["ZeekML::Unusual_Transfer"] = Unusual_Transfer,
	["ZeekML::Long_Connection"] = Long_Connection,
	["ZeekML::Collection"] = Collection,
	["ZeekML::Lateral_Movement"] = Lateral_Movement,
	["ZeekML::Inbound_Session"] = Inbound_Session,
	["ZeekML::Story"] = Story,
	["ZeekML::Summary"] = Summary,
	["ZeekML::Drift"] = Drift,
	["ZeekML::Training_Problem"] = Training_Problem,
	["ZeekML::Flows_Dropped"] = Flows_Dropped,
	["ZeekML::Daemon_Problem"] = Daemon_Problem,
	["ZeekML::Recovered"] = Recovered,
	["ZeekML::Test"] = Test,
} &default=Other;

# A notice that is raised later than this says when its flow ended.
const late_after = 1min;

# Zeek's script for community_id needs an open connection. It may be loaded after
# ours, so its options and its field can only be reached by name.
function flow_notice(note: Notice::Type, id: conn_id): Notice::Info
	{
	local n = Notice::Info($note=note);
	local enabled = lookup_ID("CommunityID::Notice::enabled");

	if ( enabled is bool && ( enabled as bool )
	    && get_port_transport_proto(id$resp_p) != unknown_transport )
		{
		local hash = community_id_v1(id, lookup_ID("CommunityID::seed") as count,
		    lookup_ID("CommunityID::do_base64") as bool);
		local json = fmt("{\"note\": \"%s\", \"community_id\": \"%s\"}", note, hash);
		n = from_json(json, Notice::Info)$v as Notice::Info;
		}

	n$id = id;
	return n;
	}

# The fields are note, ts, msg and sub; then, for a flow, uid, src, its port, dst and its port.
function raise(identifier: string, fields: string_vec, row: string_vec)
	{
	local ts = double_to_time(to_double(fields[1]));
	local note = notes[fields[0]];
	local n = |fields| == 9 ? flow_notice(note, conn_id($orig_h=to_addr(fields[5]),
	    $orig_p=to_port(fields[6]), $resp_h=to_addr(fields[7]),
	    $resp_p=to_port(fields[8]))) : Notice::Info($note=note);
	n$msg = fields[2];
	n$identifier = identifier;
	n$suppress_for = suppress_for;

	if ( fields[3] != "-" )
		n$sub = fields[3];

	if ( |fields| == 9 )
		{
		n$uid = fields[4];

		# Live, an old ts would shorten the suppression.
		if ( waits_for_daemon() )
			n$ts = ts;
		else if ( n?$sub && network_time() - ts > late_after )
			n$sub += strftime("; seen at %Y-%m-%d %H:%M:%S %Z", ts);
		}
	else if ( |row| == row_size )
		n$src = to_addr(row[2]);

	NOTICE(n);
	}

event message(words: string_vec, body: string) &priority=10
	{
	if ( words[0] == "finding" )
		{
		# The first line is the notice, and the second is its row of zeekml.log. Either may be missing.
		local lines = split_string(body, /\n/);
		local fields = split_string(lines[0], /\t/);
		local row = |lines| > 1 ? split_string(lines[1], /\t/) : string_vec();

		if ( |fields| >= 4 )
			raise(words[1], fields, row);

		if ( |row| == row_size )
			log_incident(row, notes[row[1]], |fields| >= 4);

		send_to_all(fmt("raised %s", words[1]));
		}
	else if ( words[0] == "test" )
		{
		local all_there = current_time() - least_heard()$last_hello < takeover_after;
		send(0, fmt("tested %s %s %s", words[1], protocol, all_there ? "daemon" :
		    "alone"));
		}
	}
