##! Sends conn.log's rows to the zeekml daemon, and raises what it finds as notices.
##!
##! Workers hand batches to the manager, which alone talks to the daemon. A
##! standalone Zeek does both.

@load base/frameworks/cluster
@load base/frameworks/notice
@load base/misc/version
@load base/protocols/conn

module ZeekML;

export {
	redef enum Notice::Type += {
		## A local host probes many unfamiliar hosts or ports.
		Scan,
		## A local host keeps calling an address that is new to it, or one new address after another.
		Beacon,
		## A service is called far more often than usual.
		Flood,
		## A local host sends far more than usual.
		Unusual_Transfer,
		## A local host stays in touch with a peer for far longer than usual.
		Long_Connection,
		## A local host fetches far more than usual from other local hosts.
		Collection,
		## A local host administers another in a way that it never did.
		Lateral_Movement,
		## An outside host holds an unusual session with a local one.
		Inbound_Session,
		## Incidents follow one another on a host, or from one host to the next.
		Story,
		## Stands for a crowd of notices of one type.
		Summary,
		## Traffic that is unlike the network's, and fits no other type.
		Other,
		## So many hosts have lost their familiar traffic that the network must have changed.
		Drift,
		## A retraining failed, or its model was clearly worse.
		Training_Problem,
		## The daemon has not been heard from for :zeek:id:`ZeekML::daemon_timeout`.
		Daemon_Gone,
		## Some flows were never scored.
		Flows_Dropped,
		## No connection has ended for :zeek:id:`ZeekML::traffic_timeout`.
		Traffic_Stopped,
		## A node logged other rows than it sent.
		Log_Mismatch,
		## The daemon goes on, but needs attention, as with a full disk.
		Daemon_Problem,
		## The daemon and these scripts are from releases that cannot talk.
		Version_Mismatch,
		## A fault that was reported has ended.
		Recovered,
		## Asked for by ``zeekml doctor``.
		Test,
	};

	## Where the daemon connects. Any address but loopback needs mutual TLS.
	const listen_address = 127.0.0.1 &redef;

	## The port for Broker's Python bindings. It opens only where Broker has
	## mutual TLS. 0/tcp opens none.
	const broker_port = 27750/tcp &redef;

	## The port for the WebSocket API. 0/tcp opens none.
	const websocket_port = 27751/tcp &redef;

	## Groups that may read the secret, and so run the daemon. The first that
	## Zeek's user can give a file to is taken.
	const secret_groups = "zeekml zeek" &redef;

	## For mutual TLS over WebSocket, from Zeek 8.0: the authority that signed
	## the daemon's certificate.
	const tls_ca_file = "" &redef;

	## For mutual TLS over WebSocket: this node's certificate.
	const tls_cert_file = "" &redef;

	## For mutual TLS over WebSocket: this node's private key.
	const tls_key_file = "" &redef;

	## The number of daemons, each run with ``--shard I/N``, that share the
	## local hosts. Site::local_nets must be set for it.
	const shards = 1 &redef;

	## Rows in a full batch.
	const batch_size = 1000 &redef;

	## How often a partial batch is sent.
	const flush_interval = 250msec &redef;

	## Batches that may be on their way to the daemon at once.
	const window = 64 &redef;

	## Flows that may wait for each daemon, at about 130 bytes each. Further
	## ones are dropped and counted.
	const max_queued_flows = 250000 &redef;

	## How often an open connection is reported. 0secs reports none.
	const interim_interval = 5min &redef;

	## For this long after Zeek starts on an interface, TCP connections whose
	## handshake it missed are not sent: they may have their ends swapped.
	const restart_grace = 15min &redef;

	## How long a capture waits for a silent daemon. One that answers may take
	## ten times as long over a batch.
	const capture_timeout = 30secs &redef;

	## A silence of the daemon's that is too long to be a restart. Also how
	## long flows must go undropped before that counts as recovered.
	option daemon_timeout = 2min;

	## A time without flows that is too long for this network. 0secs never
	## reports one.
	option traffic_timeout = 30min;

	## How long Zeek suppresses a second copy of one finding.
	option suppress_for = 6hrs;

	## Flows since Zeek started, on the manager or standalone node. Each is
	## queued, acknowledged or dropped.
	global flows: record {
		seen: count &default=0;
		queued: count &default=0;
		acknowledged: count &default=0;
		dropped: count &default=0;
	} = [ ];
}

const is_hub = ! Cluster::is_enabled()
    || Cluster::local_node_type() == Cluster::MANAGER;

# Whether this node reads a capture, and so can wait for the daemon.
function waits_for_daemon(): bool
	{
	return reading_traces() && ! Cluster::is_enabled();
	}
