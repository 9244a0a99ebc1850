##! The listeners, and messages to and from the daemon.

@load ./main

module ZeekML;

export {
	## Every message is a line of words and a body. These two events keep their
	## signatures in every release, so that a mismatch can be reported.
	global to_daemon: event(head: string, body: string);

	## The other direction.
	global to_zeek: event(head: string, body: string);
}

const protocol = "2";
const daemon_topic = "zeekml/to-daemon/";
const zeek_topic = "zeekml/to-zeek/";

# Raised for each message from the daemon, with its head split into words.
global message: event(words: string_vec, body: string);

# Whether WebSocket clients are served by a backend other than Broker.
global has_own_backend = F;

function send(shard: count, head: string, body: string &default="")
	{
	local topic = shard == 0 ? daemon_topic : fmt("zeekml/to-shard-%d/", shard + 1);
	Broker::publish(topic, to_daemon, head, body);
@if ( Version::number >= 80000 )
	if ( has_own_backend )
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

function may_listen(p: port, authenticated: bool): bool
	{
	if ( p == 0/tcp )
		return F;

	return authenticated || listen_address in 127.0.0.0/8 || listen_address == [::1];
	}

# Returns whether the port is open.
function listen_websocket(broker_tls: bool): bool
	{
@if ( Version::number < 80000 )
	return may_listen(websocket_port, broker_tls) && Broker::listen_websocket(cat(
	    listen_address), websocket_port, 0secs) != 0/tcp;
@else
	local tls = tls_ca_file != "" && tls_cert_file != "" && tls_key_file != "";
	local backend = cat(Cluster::backend);

	if ( ! may_listen(websocket_port, tls) || ( broker_tls && ! tls ) || /NONE/ in backend )
		return F;

	has_own_backend = /BROKER/ !in backend;

	if ( has_own_backend )
		Cluster::subscribe(zeek_topic);

	local options = Cluster::WebSocketServerOptions($listen_addr=listen_address,
	    $listen_port=websocket_port);

	if ( tls )
		options$tls_options = Cluster::WebSocketTLSOptions($ca_file=tls_ca_file,
		    $cert_file=tls_cert_file, $key_file=tls_key_file,
		    $enable_peer_verification=T);

	return Cluster::listen_websocket(options);
@endif
	}

global is_listening = F;

event zeek_init() &priority=-5
	{
	# zeekctl sets this for `check` and `process`, which run beside the live Zeek.
	if ( ! is_hub || getenv("ZEEKCTL_DISABLE_LISTEN") != "" )
		return;

	Broker::subscribe(zeek_topic);
	local broker_tls = ! Broker::disable_ssl && Broker::ssl_cafile != "";

	# Once TLS is asked for, no port is left open without it.
	if ( may_listen(broker_port, broker_tls) && ( broker_tls || tls_ca_file == "" ) )
		is_listening = Broker::listen(cat(listen_address), broker_port, 0secs) != 0/tcp;

	if ( listen_websocket(broker_tls) )
		is_listening = T;

	if ( ! is_listening )
		Reporter::warning(fmt("zeekml: no port is open on %s, so no flow will be scored. Either the ports are in use, or the address is not loopback and needs mutual TLS.",
		    listen_address));
	}
