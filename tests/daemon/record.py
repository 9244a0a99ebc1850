"""`python -m tests.daemon.record MODEL` records exchange.jsonl afresh, between a real Zeek and a real daemon."""

import json
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.sync.server import serve

from tests.processes import Sensor, free_port, until

FEED = Path(__file__).parents[1] / "zeek" / "feed.zeek"


def record(sensor):
    frames, port = [], free_port()

    def relay(sender, source, target):
        with suppress(ConnectionClosed):
            for frame in source:
                frames.append({"from": sender, "frame": frame})
                target.send(frame)

    def between(daemon):
        with connect(f"ws://127.0.0.1:{sensor.websocket_port}{daemon.request.path}", proxy=None) as zeek:
            threading.Thread(target=relay, args=("zeek", zeek, daemon), daemon=True).start()
            relay("daemon", daemon, zeek)

    sensor.zeek(script=f"@load {FEED}\nredef rows_per_tick = 0; redef ZeekML::batch_size = 100;")
    (sensor.folder / "zeek/scan").touch()
    with serve(between, "127.0.0.1", port) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        daemon = sensor.daemon("--transport=websocket", f"--websocket-port={port}")
        until(sensor.notes)
        daemon.terminate()
        daemon.wait()
    Path(__file__).with_name("exchange.jsonl").write_text("".join(json.dumps(frame) + "\n" for frame in frames))


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, closing(Sensor(Path(scratch), Path(sys.argv[1]).absolute())) as sensor:
        record(sensor)
