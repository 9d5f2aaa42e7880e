"""The `rawlift` command. Each subcommand imports what it needs only when it runs, so that help comes at once."""

import signal
import sys
from collections.abc import Sequence

import typer

from rawlift.cli.compare import compare
from rawlift.cli.develop import develop
from rawlift.cli.evaluate import evaluate
from rawlift.cli.export import export
from rawlift.cli.info import info
from rawlift.cli.inspect import inspect
from rawlift.cli.models import models
from rawlift.cli.quantize import quantize
from rawlift.cli.simulate import simulate
from rawlift.cli.terminal import muting_native_code, say, showing_log
from rawlift.cli.train import train
from rawlift.cli.upscale import upscale
from rawlift.errors import RawliftError, UsageError

app = typer.Typer(
    help="Turn a noisy Bayer RAW into a clean, optionally enlarged picture.",
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
app.command()(develop)
app.command()(upscale)
app.command()(compare)
app.command()(info)
app.command()(models)
app.command()(simulate)
app.command()(train)
app.command("eval")(evaluate)
app.command()(inspect)
app.command()(quantize)
app.command()(export)


@app.callback(invoke_without_command=True)
def _start(version: bool = typer.Option(False, "--version", help="Print the version and exit.")) -> None:
    if version:
        from importlib import metadata

        print(f"rawlift {metadata.version('rawlift')}")
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 0 when done, 1 when some input failed and 2 for a wrong call."""
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # Unwinding removes half-written files.
    try:
        with muting_native_code(), showing_log():
            return typer.main.get_command(app).main(arguments, "rawlift", standalone_mode=False) or 0
    except RawliftError as error:
        say(f"rawlift: {error}")
        return 2 if isinstance(error, UsageError) else 1
    except typer.TyperException as error:
        say(f"rawlift: {getattr(error, 'format_message', error.__str__)()}")
        return 2
    except MemoryError:
        say("rawlift: there is not enough memory")
        return 1
    finally:
        signal.signal(signal.SIGTERM, previous)
