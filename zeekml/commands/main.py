"""The `zeekml` command, and its table of subcommands."""

import atexit
import gc
import signal
import sys
from typing import Any

import click

from zeekml.commands.doctor import doctor
from zeekml.commands.evaluate import evaluate
from zeekml.commands.explain import explain
from zeekml.commands.host import host
from zeekml.commands.hunt import hunt
from zeekml.commands.incidents import incidents
from zeekml.commands.inspect import inspect
from zeekml.commands.model import model
from zeekml.commands.mute import mute
from zeekml.commands.report import report
from zeekml.commands.run import run, scripts
from zeekml.commands.score import score
from zeekml.commands.settings import offer_settings
from zeekml.commands.train import demo, train
from zeekml.errors import ZeekmlError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        # Unwinding removes temporary copies and drafts.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        # Importing torch makes millions of lasting objects, and collecting among them takes a fifth of a short run.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        try:
            return super().invoke(ctx)
        except ZeekmlError as error:
            raise click.ClickException(str(error)) from None
        except RuntimeError as error:
            if (torch := sys.modules.get("torch")) and isinstance(
                error, (torch.OutOfMemoryError, torch.AcceleratorError)
            ):
                cause = str(error).partition("\n")[0]
                raise click.ClickException(f"the GPU failed while in use ({cause}); use --device cpu") from None
            raise
        except BrokenPipeError:
            raise  # click ends quietly when `head` stops reading
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{where}{error.strerror or error}") from None


@click.group(
    cls=_Commands,
    commands=[
        train,
        score,
        hunt,
        report,
        inspect,
        incidents,
        host,
        explain,
        mute,
        model,
        run,
        scripts,
        doctor,
        evaluate,
        demo,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="zeekml", prog_name="zeekml")
def main() -> None:
    """Learn a network's normal traffic from Zeek conn logs, and raise notices for what is not normal."""


offer_settings(main)
