"""`python -m benchmarks.repeated LOGS FOLDER FLOWS` makes long TSV logs by repeating real ones, later each time."""

from itertools import islice
from pathlib import Path

import click
from xopen import xopen

from zeekml.logs.sources import Source, find_sources, other_log_of, others_beside
from zeekml.units import DAY


def _read(sources: list[Source]) -> tuple[list[str], list[list[str]]]:
    """Return the header, and each row as its time, its uid and the rest."""
    lines = list[str]()
    for source in sources:
        with xopen(source.path, errors="replace") as file:
            lines += file
    header = [line for line in lines[:8] if line.startswith("#")]
    return header, [line.split("\t", 2) for line in lines if not line.startswith("#")]


@click.command()
@click.argument("logs")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.argument("flows", type=int)
def main(logs: str, folder: Path, flows: int) -> None:
    """The logs that give names are repeated too."""
    by_kind = {"conn": find_sources([logs])}
    for source in others_beside(by_kind["conn"]):
        by_kind.setdefault(other_log_of(source.name)[0], []).append(source)
    tables = {kind: _read(sources) for kind, sources in by_kind.items()}
    starts = [float(row[0]) for row in tables["conn"][1]]
    period, times = ((max(starts) - min(starts)) // DAY + 1) * DAY, -(-flows // len(starts))
    folder.mkdir(parents=True, exist_ok=True)
    for kind, (header, rows) in tables.items():
        copies = (
            f"{float(ts) + copy * period:.6f}\t{uid[:-3]}{copy % 4096:03x}\t{rest}"
            for copy in range(1, times + 1)
            for ts, uid, rest in rows
        )
        with (folder / f"{kind}.log").open("w") as out:
            out.writelines(header)
            out.writelines(islice(copies, flows if kind == "conn" else None))


if __name__ == "__main__":
    main()
