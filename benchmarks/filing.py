"""`python -m benchmarks.filing` times one log, filed in several ways. It needs Linux, `shuf` and 8 GB of disk."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.machine import describe_machine
from benchmarks.speed import ZEEKML, run

_SMALL_FILES, _SMALL_ROWS = 3000, 100
# Each writes to the folder $2 from the log $1, whose header is in $3.
_WAYS = {
    "as written": 'ln -s "$1" "$2/conn.log"',
    "three loggers": 'grep -v "^#" "$1" | split -n r/3 --filter="cat $3 - > \\$FILE" - "$2/conn."',
    "shuffled": 'grep -v "^#" "$1" | shuf | cat "$3" - > "$2/conn.log"',
}
_ROWS = f'grep -v "^#" "$1" | head -{_SMALL_FILES * _SMALL_ROWS}'
_SMALL = {
    "one file": f'{_ROWS} | cat "$3" - > "$2/conn.log"',
    "many gzip files": f'{_ROWS} | split -l {_SMALL_ROWS} --filter="cat $3 - | gzip > \\$FILE" - "$2/conn."',
}


@click.command()
@click.option("--flows", "sizes", multiple=True, default=[1_000_000, 10_000_000], show_default=True)
def main(sizes: tuple[int, ...]) -> None:
    click.echo(describe_machine())
    with TemporaryDirectory() as scratch:
        log, header, model = (Path(scratch, name) for name in ("conn.log", "header", "model"))
        run(sys.executable, "-m", "benchmarks.logs", log, "1000000", "--first-hour=8")
        run(*ZEEKML, "train", log, "--model", model, "--state", scratch)
        run("sh", "-c", 'head -8 "$1" > "$2"', "sh", log, header)
        for flows, ways in [(_SMALL_FILES * _SMALL_ROWS, _SMALL), *((size, _WAYS) for size in sizes)]:
            run(sys.executable, "-m", "benchmarks.logs", log, str(flows))
            outputs = []
            for name, script in ways.items():
                with TemporaryDirectory() as folder:
                    run("sh", "-c", script, "sh", log, folder, header)
                    timing = run(*ZEEKML, "score", folder, "--model", model, "--state", folder)
                outputs.append(timing.output)
                click.echo(
                    f"{name:<20}{timing.seconds:7.1f} s{timing.megabytes:7.0f} MB  {timing.output.splitlines()[-1]} "
                    f"{'The same' if timing.output == outputs[0] else 'DIFFERENT'} notices."
                )


if __name__ == "__main__":
    main()
