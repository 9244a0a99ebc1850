# Both share the host's network: Zeek to see the interface, and the daemon to reach Zeek on loopback.
name: zeekml

services:
  zeek:
    image: zeek/zeek:9.0
    network_mode: host
    cap_add: [NET_RAW, NET_ADMIN]
    working_dir: /logs
    command:
      - zeek
      - -C # the host's own packets have no checksums yet
      - -i
      - ${ZEEK_INTERFACE:?name the interface to watch}
      - local
      - /zeekml
      - Log::default_rotation_interval=1hr
      - ZeekML::secret_groups=10001 # the daemon's
    volumes:
      - ../zeek_scripts:/zeekml:ro
      - logs:/logs
      - secret:/dev/shm
    restart: unless-stopped

  zeekml:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    network_mode: host
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    cpus: 1
    mem_limit: 2g
    volumes:
      - data:/var/lib/zeekml
      - logs:/logs:ro
      - secret:/dev/shm
    restart: unless-stopped

volumes:
  data:
  logs:
  secret:
    driver_opts: {type: tmpfs, device: tmpfs, o: "mode=1777,size=64m"}
