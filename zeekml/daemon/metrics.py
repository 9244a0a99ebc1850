"""Prometheus metrics and the health check, on loopback."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Gauge, ProcessCollector, generate_latest

from zeekml.errors import ZeekmlError


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.flows = Counter("zeekml_flows", "Rows scored, reports on open connections included", registry=registry)
        self.dropped = Counter("zeekml_dropped_flows", "Rows never scored", ["cause"], registry=registry)
        self.notices = Counter("zeekml_notices", "Notices raised", ["note"], registry=registry)
        self.messages = Gauge("zeekml_messages", "Notices for --send", ["receiver", "outcome"], registry=registry)
        self.queued = Gauge("zeekml_queued_flows", "Rows that Zeek holds for the daemon", registry=registry)
        self.lag = Gauge("zeekml_lag_seconds", "From ready to scored, for the latest rows", registry=registry)
        self.model_age = Gauge("zeekml_model_age_seconds", "Since the model's last flow", registry=registry)
        self.healthy = Gauge("zeekml_healthy", "1 when /health answers 200", registry=registry)
        for cause in ("zeek", "unreadable"):
            self.dropped.labels(cause)


@contextmanager
def serve_metrics(port: int, metrics: Metrics, faults: Callable[[], list[str]]) -> Iterator[None]:
    metrics.healthy.set_function(lambda: not faults())

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            kind, status, body = "text/plain; charset=utf-8", HTTPStatus.NOT_FOUND, b"See /metrics and /health\n"
            if self.path.startswith("/metrics"):
                kind, status, body = CONTENT_TYPE_LATEST, HTTPStatus.OK, generate_latest(metrics.registry)
            elif self.path == "/health":
                found = faults()
                status = HTTPStatus.SERVICE_UNAVAILABLE if found else HTTPStatus.OK
                body = "".join(f"{line}\n" for line in found or ["ok"]).encode(errors="replace")
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Do not log each request."""

    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    except OSError as error:
        raise ZeekmlError(f"port {port}: {error.strerror}; choose another with --metrics-port, or 0 for none") from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], name="metrics", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
