##! The ports that the daemon connects to. Each admits only a peer with the secret or a signed certificate.

@load ./secret

module ZeekML;

# From 8.1, a plain Zeek has no backend to serve WebSocket clients. Broker's opens no port of its own.
@ifdef ( Cluster::CLUSTER_BACKEND_NONE )
@if ( Cluster::backend == Cluster::CLUSTER_BACKEND_NONE && ! Cluster::is_enabled() )
redef Cluster::backend = Cluster::CLUSTER_BACKEND_BROKER;
@endif
@endif

const zeek_topic = "zeekml/to-zeek/";

global broker_is_open = F;
global websocket_is_open = F;
global uses_secret = F;
global loads_a_listener = F;

function serves_daemon(): bool
	{
	# zeekctl sets this for `check` and `process`, which run beside the live Zeek.
	return is_hub && ! Supervisor::is_supervisor() && getenv("ZEEKCTL_DISABLE_LISTEN") == "";
	}

function uses_broker(): bool
	{
@if ( Version::number < 80000 )
	return T;
@else
	return Cluster::backend == Cluster::CLUSTER_BACKEND_BROKER;
@endif
	}

function broker_has_tls(): bool
	{
	return ! Broker::disable_ssl && Broker::ssl_cafile != "";
	}

# Whether Zeek has ports of its own, through which any client reaches every topic.
function has_open_ports(): bool
	{
	return ! uses_broker() || loads_a_listener || ( Cluster::is_enabled() && ! broker_has_tls() );
	}

event zeek_script_loaded(path: string, level: count)
	{
	if ( /\/(control\/controllee|websocket\/server)\.zeek$/ in path )
		loads_a_listener = T;
	}

# Each of these returns why its port is not open, or "".
function open_broker(): string
	{
	if ( ! broker_is_open )
		broker_is_open = Broker::listen(cat(listen_address), broker_port, 0secs) != 0/tcp;

	return broker_is_open ? "" : fmt("%s cannot be opened, perhaps because another Zeek has it", broker_port);
	}

function open_websocket(): string
	{
	if ( websocket_is_open )
		return "";

@if ( Version::number < 80000 )
	if ( ! broker_has_tls() )
		return "this Zeek needs mutual TLS for Broker";

	websocket_is_open = Broker::listen_websocket(cat(listen_address), websocket_port,
	    0secs) != 0/tcp;
@else
	local tls = Cluster::WebSocketTLSOptions($ca_file=tls_ca_file,
	    $cert_file=tls_cert_file, $key_file=tls_key_file, $enable_peer_verification=T);
	local wants_secret = tls_ca_file + tls_cert_file + tls_key_file == "";

	if ( wants_secret )
		{
		if ( listen_address !in 127.0.0.0/8 && listen_address != [::1] )
			return fmt("%s is not loopback, so it needs mutual TLS", listen_address);

		tls$ca_file = tls$cert_file = tls$key_file = secret_file();
		}
	else if ( file_size(tls_ca_file) < 0 || file_size(tls_cert_file) < 0 || file_size(tls_key_file) < 0 )
		return "mutual TLS needs files for ZeekML::tls_ca_file, tls_cert_file and tls_key_file";

	websocket_is_open = Cluster::listen_websocket(Cluster::WebSocketServerOptions(
	    $listen_addr=listen_address, $listen_port=websocket_port, $tls_options=tls));
	uses_secret = websocket_is_open && wants_secret;

	if ( uses_secret && ! make_secret() )
		return fmt("no secret could be made in %s, for which Zeek needs openssl on its PATH", secrets_folder);
@endif

	return websocket_is_open ? "" : fmt("%s cannot be opened, perhaps because another Zeek has it", websocket_port);
	}

# Returns why the daemon has no way in, or "". Call it only after zeek_init, where a port in use is fatal.
function open_ports(): string
	{
	local faults: string_vec;

	if ( broker_port != 0/tcp && broker_has_tls() )
		faults += open_broker();

	if ( websocket_port != 0/tcp )
		faults += open_websocket();

	for ( _, fault in faults )
		if ( fault == "" )
			return "";

	return |faults| > 0 ? join_string_vec(faults, "; ") : "ZeekML::websocket_port is 0/tcp";
	}

# The wait doubles, since each failure costs Zeek a thread.
event keep_opening(wait: interval)
	{
	if ( zeek_is_terminating() )
		return;

	local fault = open_ports();

	if ( fault == "" )
		return;

	Reporter::warning(fmt("zeekml: no flow is being scored: %s. The next try is in %s.", fault, wait));
	schedule wait { keep_opening(wait * 2) };
	}

event zeek_init() &priority=-5
	{
	if ( ! serves_daemon() )
		return;

	Broker::subscribe(zeek_topic);

@if ( Version::number >= 80000 )
	if ( ! uses_broker() )
		Cluster::subscribe(zeek_topic);
@endif

	if ( ! waits_for_daemon() )
		schedule 1msec { keep_opening(5secs) };
	}
