"""Options that several commands share."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from zeekml.errors import ZeekmlError
from zeekml.homes import user_folder
from zeekml.logs.columns import Names
from zeekml.models.kinds import DEFAULT_DETECTORS, DETECTORS, SCORERS, choose_detectors, choose_scorers
from zeekml.units import parse_span, parse_time
lazy from zeekml.daemon.endpoint import Endpoint, Tls

Command = Callable[..., None]
FILE = click.Path(dir_okay=False, path_type=Path)
_PORT = click.IntRange(0, 65535)


class _Moment(click.ParamType[float]):
    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if isinstance(value, float):
            return value
        try:
            return time.time() - span if (span := parse_span(value)) else parse_time(value)
        except ValueError:
            self.fail(
                f"{value!r} is not a time such as 2025-08-04, 2025-08-04T21:30+02:00, 1754343000 or 14d (ago)",
                param,
                ctx,
            )


class _Span(click.ParamType[float]):
    name = "span"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        return parse_span(value) or self.fail(f"{value!r} is not a span of time such as 28d", param, ctx)


MOMENT, SPAN = _Moment(), _Span()


class _Rate(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if math.isnan(rate := super().convert(value, param, ctx)):
            self.fail(f"{value!r} is not a number", param, ctx)
        return float(rate)


def _parse_detectors(context: click.Context, parameter: click.Parameter, text: str) -> tuple[str, ...]:
    try:
        return choose_detectors([text])
    except ZeekmlError as error:
        raise click.BadParameter(str(error)) from None


def _parse_scorers(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> tuple[str, ...]:
    try:
        return choose_scorers(texts)
    except ZeekmlError as error:
        raise click.BadParameter(str(error)) from None


def _parse_columns(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> Names:
    pairs = [item.rpartition("=") for text in texts for item in text.split(",")]
    try:
        if not all(own for own, _, _ in pairs):
            raise ZeekmlError("give each as YOURS=ZEEK'S, such as client_addr=id.orig_h")
        return Names({own: name.strip() for own, _, name in pairs})
    except ZeekmlError as error:
        raise click.BadParameter(str(error)) from None


columns = click.option(
    "--columns",
    multiple=True,
    metavar="YOURS=ZEEK'S",
    callback=_parse_columns,
    help="An export's own names for Zeek's columns, as in client_addr=id.orig_h.",
)


def logs(command: Command) -> Command:
    text = "Only flows that end at or after this date or time (UTC unless it has a zone), or so long ago, as 14d."
    since = click.option("--since", type=MOMENT, default=-math.inf, help=text)
    until = click.option("--until", type=MOMENT, default=math.inf, help="Only flows that end before this.")
    paths = click.argument("logs", nargs=-1, required=True, type=click.Path(readable=False), metavar="LOG...")
    return paths(since(until(columns(command))))


model = click.option(
    "--model",
    "folder",
    type=click.Path(path_type=Path),
    metavar="DIR",
    default=lambda: user_folder("XDG_DATA_HOME", "~/.local/share") / "model",
    help="The model folder.  [default: ~/.local/share/zeekml/model]",
)
device = click.option(
    "--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", show_default=True, help="Where models run."
)
seed = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), metavar="N", default=0, help="The same seed gives the same result."
)
detectors = click.option(
    "--detectors",
    metavar="NAMES",
    default=",".join(DEFAULT_DETECTORS),
    show_default=True,
    callback=_parse_detectors,
    help=f"The ensemble's members: all, or some of {', '.join(DETECTORS)}.",
)
without = click.option(
    "--without",
    multiple=True,
    metavar="NAME",
    callback=_parse_scorers,
    help=f"Leave a scorer out, to see what it adds: {', '.join(SCORERS[:3])}, or another of --detectors.",
)
preset = click.option(
    "--preset",
    type=click.Choice(["default", "paper"]),
    default="default",
    show_default=True,
    help="`paper` takes the papers' sizes and schedules, which are many times slower.",
)
local_nets = click.option(
    "--local-nets",
    multiple=True,
    metavar="NETS|FILE",
    help="The site's networks, separated by commas, or zeekctl's networks.cfg.  [default: as the log marks them]",
)
state = click.option(
    "--state",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    default=lambda: user_folder("XDG_STATE_HOME", "~/.local/state"),
    help="The state folder.  [default: ~/.local/state/zeekml]",
)
allowlist = click.option(
    "--allowlist",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Rules for what is harmless.  [default: allowlist in the state folder]",
)
notices_per_day = click.option(
    "--notices-per-day",
    type=_Rate(0, 100_000, min_open=True),
    metavar="N",
    help="The false notices to bear, which sets the threshold.  [default: 1, and 1 more for every 250 hosts]",
)
jobs = click.option(
    "--jobs",
    type=click.IntRange(1, 64),
    metavar="N",
    default=1,
    show_default=True,
    help="Work on this many shards of the local hosts at once; with --cluster, on each worker.",
)
cluster = click.option(
    "--cluster", metavar="ADDRESS", help="Work on this Dask scheduler's workers, as tcp://HOST:8786."
)
metrics_port = click.option(
    "--metrics-port",
    type=_PORT,
    metavar="PORT",
    default=27752,
    show_default=True,
    help="Where the daemon serves /metrics and /health, on loopback; 0 for nowhere.",
)


def allowlist_path(given: Path | None, state: Path) -> Path:
    return given or state / "allowlist"


def scoring(command: Command) -> Command:
    """Pass these options' values to engine_maker."""
    for option in reversed([model, notices_per_day, without, allowlist, state, local_nets, jobs, device]):
        command = option(command)
    return command


def endpoint(command: Command) -> Command:
    """Pass these options' values to make_endpoint."""
    pem = click.Path(exists=True, dir_okay=False, path_type=Path)
    transports = click.Choice(["auto", "websocket", "broker"])
    for option in reversed(
        [
            click.option("--zeek", metavar="HOST", default="127.0.0.1", show_default=True, help="Zeek's manager."),
            click.option("--transport", type=transports, default="auto", show_default=True),
            click.option("--broker-port", type=_PORT, metavar="PORT", default=27750, help="[default: 27750]"),
            click.option("--websocket-port", type=_PORT, metavar="PORT", default=27751, help="[default: 27751]"),
            click.option("--tls-ca", type=pem, help="For mutual TLS: the authority that signed Zeek's certificate."),
            click.option("--tls-cert", type=pem, help="For mutual TLS: the daemon's certificate."),
            click.option("--tls-key", type=pem, help="For mutual TLS: the daemon's private key."),
        ]
    ):
        command = option(command)
    return command


def make_endpoint(zeek: str, transport: str, broker_port: int, websocket_port: int, **tls: Path) -> Endpoint:
    if any(tls.values()) and not all(tls.values()):
        raise click.UsageError("mutual TLS needs all of --tls-ca, --tls-cert and --tls-key")
    files = Tls(tls["tls_ca"], tls["tls_cert"], tls["tls_key"]) if all(tls.values()) else None
    return Endpoint(zeek, transport, broker_port, websocket_port, files)
