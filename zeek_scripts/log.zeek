##! zeekml.log: a row with each notice of an incident or a story, and more rows as its figures grow.

@load ./main

module ZeekML;

export {
	redef enum Log::ID += { LOG };

	## Vetoes rows of zeekml.log.
	global log_policy: Log::PolicyHook;

	## An incident's figures so far. Its last row has the latest.
	type Info: record {
		## When the row was written.
		ts: time &log;
		## The id that ``zeekml explain`` takes.
		incident: string &log;
		## Its type.
		note: Notice::Type &log;
		## Whether a notice was raised with this row.
		raised: bool &log;
		## The local host that it is about.
		host: addr &log;
		## One of low, medium, high and critical.
		severity: string &log;
		## Its highest score, where 1 is the threshold.
		score: double &log;
		## When its first flow began.
		began: time &log;
		## When its last flow ended.
		ended: time &log;
		## The number of its flows.
		flows: count &log;
		## The number that got no answer, or were refused.
		failed_flows: count &log;
		## Payload that the host sent.
		bytes_sent: count &log;
		## Payload that the host received.
		bytes_received: count &log;
		## The number of its peers.
		peer_count: count &log;
		## The first few peers.
		peers: vector of addr &log;
		## The number of its ports.
		port_count: count &log;
		## The first few ports, such as 443/tcp.
		ports: vector of string &log;
		## The MITRE ATT&CK techniques that its type suggests.
		techniques: vector of string &log;
		## The names of its peers.
		names: vector of string &log;
		## A story's hosts, in order.
		hosts: vector of addr &log;
		## A story's incidents, in order.
		incidents: vector of string &log;
		## What was seen.
		msg: string &log;
	};

	## Raised for each row of zeekml.log.
	global log_zeekml: event(rec: Info);
}

const row_size = 20;

function words_of(field: string): string_vec
	{
	return field == "-" ? string_vec() : split_string(field, / /);
	}

function addresses_of(field: string): vector of addr
	{
	local addresses: vector of addr;

	for ( _, word in words_of(field) )
		addresses += to_addr(word);

	return addresses;
	}

# The fields are in the order of zeekml/daemon/protocol.py.
function log_incident(row: string_vec, note: Notice::Type, raised: bool)
	{
	Log::write(LOG, Info($ts=network_time(), $incident=row[0], $note=note,
	    $raised=raised, $host=to_addr(row[2]), $severity=row[3],
	    $score=to_double(row[4]), $began=double_to_time(to_double(row[5])),
	    $ended=double_to_time(to_double(row[6])), $flows=to_count(row[7]),
	    $failed_flows=to_count(row[8]), $bytes_sent=to_count(row[9]),
	    $bytes_received=to_count(row[10]), $peer_count=to_count(row[11]),
	    $port_count=to_count(row[12]), $peers=addresses_of(row[13]),
	    $ports=words_of(row[14]), $techniques=words_of(row[15]),
	    $names=words_of(row[16]), $hosts=addresses_of(row[17]),
	    $incidents=words_of(row[18]), $msg=row[19]));
	}

event zeek_init() &priority=5
	{
	Log::create_stream(LOG, Log::Stream($columns=Info, $ev=log_zeekml,
	    $path="zeekml", $policy=log_policy));
	}
