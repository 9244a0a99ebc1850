"""`python -m benchmarks.repeated LOG PATH FLOWS` makes a long TSV log by repeating a real one, later each time."""

from itertools import count, islice
from pathlib import Path

import click
from xopen import xopen

from zeekml.units import HOUR


@click.command()
@click.argument("log", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("path", type=click.Path(path_type=Path))
@click.argument("flows", type=int)
def main(log: Path, path: Path, flows: int) -> None:
    with xopen(log) as file:
        lines = file.readlines()
    rows = [line.split("\t", 2) for line in lines if not line.startswith("#")]
    starts = [float(ts) for ts, _, _ in rows]
    period = ((max(starts) - min(starts)) // HOUR + 1) * HOUR
    copies = (
        f"{float(ts) + copy * period:.6f}\t{uid[:-3]}{copy % 4096:03x}\t{rest}"
        for copy in count()
        for ts, uid, rest in rows
    )
    with path.open("w") as out:
        out.writelines(line for line in lines if line.startswith("#") and not line.startswith("#close"))
        out.writelines(islice(copies, flows))


if __name__ == "__main__":
    main()
