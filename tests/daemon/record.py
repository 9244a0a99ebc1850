"""`python -m tests.daemon.record MODEL` records exchange.jsonl afresh, between a real Zeek and a real daemon."""

import json
import ssl
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.sync.server import serve

from tests.processes import Sensor, tls_context, until
from zeekml.daemon.secret import find_secret

FEED = Path(__file__).parents[1] / "zeek" / "feed.zeek"


def record(sensor, stand_in):
    frames = []

    def relay(sender, source, target):
        with suppress(ConnectionClosed):
            for frame in source:
                if (entry := {"from": sender, "frame": frame}) not in frames:  # greetings repeat
                    frames.append(entry)
                target.send(frame)

    def between(daemon):
        context = tls_context(ssl.PROTOCOL_TLS_CLIENT, find_secret(sensor.websocket_port))
        with connect(f"wss://127.0.0.1:{sensor.websocket_port}{daemon.request.path}", ssl=context, proxy=None) as zeek:
            threading.Thread(target=relay, args=("zeek", zeek, daemon), daemon=True).start()
            relay("daemon", daemon, zeek)

    sensor.zeek(script=f"@load {FEED}\nredef rows_per_tick = 0; redef ZeekML::batch_size = 100;")
    (sensor.folder / "zeek/scan").touch()
    port, context = stand_in.websocket_port, tls_context(ssl.PROTOCOL_TLS_SERVER, stand_in.make_secret())
    with serve(between, "127.0.0.1", port, ssl=context) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        daemon = sensor.daemon("--transport=websocket", f"--websocket-port={port}")
        until(sensor.notes, 120)
        daemon.terminate()
        daemon.wait()
    Path(__file__).with_name("exchange.jsonl").write_text("".join(json.dumps(frame) + "\n" for frame in frames))


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        place = Path(scratch), Path(sys.argv[1]).absolute()
        with closing(Sensor(*place)) as sensor, closing(Sensor(*place)) as stand_in:
            record(sensor, stand_in)
