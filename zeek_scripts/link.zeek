##! Messages to and from the daemon.

@load ./ports

module ZeekML;

export {
	## Every message is a line of words and a body. These two events keep their
	## signatures in every release, so that a mismatch can be reported.
	global to_daemon: event(head: string, body: string);

	## The other direction.
	global to_zeek: event(head: string, body: string);
}

const protocol = "3";
const daemon_topic = "zeekml/to-daemon/";

# Raised for each message from the daemon, with its head split into words.
global message: event(words: string_vec, body: string);

function send(shard: count, head: string, body: string &default="")
	{
	local topic = shard == 0 ? daemon_topic : fmt("zeekml/to-shard-%d/", shard + 1);

	if ( uses_broker() || broker_is_open )
		Broker::publish(topic, to_daemon, head, body);

@if ( Version::number >= 80000 )
	if ( ! uses_broker() && websocket_is_open )
		Cluster::publish(topic, to_daemon, head, body);
@endif
	}

function send_to_all(head: string)
	{
	local shard = 0;

	while ( shard < shards )
		send(++shard - 1, head);
	}

event to_zeek(head: string, body: string)
	{
	local words = split_string(head, / /);

	if ( is_hub && |words| > 1 )
		event message(words, body);
	}

event message(words: string_vec, body: string) &priority=20
	{
	if ( words[0] == "test" && has_open_ports() )
		send(0, fmt("exposed %s", words[1]));
	}
