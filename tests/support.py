"""Running the commands, and making and reading small logs."""

import io
import json
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from zeekml.commands.main import main
from zeekml.logs.columns import ZEEK_COLUMNS
from zeekml.logs.damage import Damage
from zeekml.logs.formats import parse_lines
from zeekml.logs.locality import Locality
from zeekml.logs.reader import open_log
from zeekml.summaries.calls import read_calls
from zeekml.summaries.clock import new_clock
from zeekml.summaries.measures import RELATION_MEASURES
from zeekml.summaries.summariser import Summariser, no_baseline

SHARED = Path(__file__).resolve().parents[2] / "shared"
needs_shared = pytest.mark.skipif(not (SHARED / "data").is_dir(), reason="the reference data in ../shared is not here")
START = 1_750_000_000.0


def zeekml(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def inspect(*arguments):
    return json.loads(zeekml("inspect", "--json", *arguments).stdout)


def refusal(*arguments):
    return zeekml(*arguments, status=1).stderr


def read(*paths):
    """The flows in time order, without their places, which differ from form to form."""
    with open_log(list(map(str, paths))) as log:
        flows = np.concatenate(log.read_with(lambda: list(log)))
    flows["line"] = flows["file"] = 0
    return flows


def row(index=0, **changes):
    """A conn.log row as text cells. Keywords have `orig_h` for `id.orig_h`, and so on."""
    values = (
        f"{START + index:.6f} C{index:08d} 10.0.0.5 40000 93.184.216.34 443 tcp ssl 1.500000 500 4000 SF T F 0 "
        "ShADadFf 8 916 9 4468 - 6"
    )
    cells = dict(zip(ZEEK_COLUMNS, values.split(), strict=True))
    return cells | {name if name in cells else f"id.{name}": str(value) for name, value in changes.items()}


def rows(count, first=0, **changes):
    return [row(index, **changes) for index in range(first, first + count)]


def table(records, separator="\t", header=True):
    lines = [records[0]] * header + [record.values() for record in records]
    return "".join(separator.join(line) + "\n" for line in lines)


def tsv(records, path="conn"):
    """Three header lines, so that row N is on line N + 4."""
    return f"#separator \\x09\n#path\t{path}\n#fields\t{table(records)}"


def json_record(record):
    def typed(name, text):
        if name in ("uid", "history"):
            return text
        try:
            return json.loads({"T": "true", "F": "false"}.get(text, text))
        except ValueError:
            return text

    return {name: typed(name, text) for name, text in record.items() if text != "-"}


def json_lines(records):
    return "".join(json.dumps(json_record(record)) + "\n" for record in records)


def as_zip(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as bundle:
        for name, content in members.items():
            bundle.writestr(name, content)
    return file.getvalue()


def as_tar(members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as bundle:
        for name, content in members.items():
            entry, data = tarfile.TarInfo(name), content.encode() if isinstance(content, str) else content
            entry.size = len(data)
            bundle.addfile(entry, io.BytesIO(data))
    return file.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read_notices(path):
    lines = path.read_text().splitlines()
    names = next(line for line in lines if line.startswith("#fields")).split("\t")[1:]
    return [dict(zip(names, line.split("\t"), strict=True)) for line in lines if not line.startswith("#")]


class Summarised:
    """A summariser that knows nothing, fed with rows."""

    def __init__(self):
        self._summariser, self._clock = Summariser(0), new_clock()

    def __call__(self, records):
        """Return every flow's summary, as a dict."""
        found = self.add(self.flows(records), every_flow=True)
        return [
            dict(zip(call.dtype.names + facts.dtype.names, call.item() + facts.item(), strict=True))
            | {"call_sent": call["sent"]}
            | {measure.name: value for measure, value in zip(RELATION_MEASURES, observed, strict=True)}
            for call, facts, observed in zip(found.calls, found.facts, found.observed, strict=True)
        ]

    def flows(self, records):
        """In the order given, as the daemon meets them."""
        return parse_lines("", tsv(records), "rows", 1, Damage())

    def add(self, flows, every_flow=False):
        batch = read_calls(flows, Locality(), self._clock)
        return self._summariser.summarise(batch, no_baseline(), every_flow=every_flow)
