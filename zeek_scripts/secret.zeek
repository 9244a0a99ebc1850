##! The secret that closes the WebSocket port to all but the daemon. It is new for each run of Zeek.

@load ./main

module ZeekML;

const scripts_folder = @DIR;

# zeekml/daemon/secret.py looks here. Unlike /tmp, /dev/shm is shared with a unit that has PrivateTmp.
const secrets_folder = file_size("/dev/shm") >= 0 ? "/dev/shm" : "/tmp";

# A pool of its own leaves the uids of connections as they would be.
const id_pool = +2775;

# The file's name is secret too, so that nobody can put another in its place if the folder is removed.
global secret_folder = "";
global secret_name = "";

function unguessable(): string
	{
	return sha256_hash(unique_id_from(id_pool, ""), getpid(), current_time())[:16];
	}

function secret_file(): string
	{
	if ( secret_name == "" )
		{
		secret_folder = fmt("%s/zeekml-%d-%s", secrets_folder, websocket_port, unguessable());
		secret_name = unguessable() + ".pem";
		}

	return secret_folder + "/" + secret_name;
	}

# Zeek reads the file anew for each client, so it may be made late and replaced at any time.
function make_secret(): bool
	{
	piped_exec("sh", fmt("folder=%s name=%s scripts=%s groups=%s\n. \"$scripts/make-secret.sh\"\n",
	    secret_folder, secret_name, safe_shell_quote(scripts_folder),
	    safe_shell_quote(secret_groups)));
	return file_size(secret_file()) > 0;
	}

event zeek_done()
	{
	if ( file_size(secret_file()) >= 0 )
		unlink(secret_file());

	if ( file_size(secret_folder) >= 0 )
		rmdir(secret_folder);
	}
