# Both share the host's network: Zeek to see the interface, and the daemon to reach Zeek on loopback.
name: zeekml

services:
  zeek:
    image: zeek/zeek:8.0
    network_mode: host
    cap_add: [NET_RAW, NET_ADMIN]
    working_dir: /logs
    command:
      - zeek
      - -i
      - ${ZEEK_INTERFACE:?name the interface to watch}
      - local
      - /zeekml
      - Log::default_rotation_interval=1hr
    volumes:
      - ../zeek_scripts:/zeekml:ro
      - logs:/logs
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
    restart: unless-stopped

volumes:
  data:
  logs:
