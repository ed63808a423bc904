"""The `mfcn` command. Commands import what they need when they run, so that `--help` is quick."""

import io
import sys

import typer

from mfcn import __version__
from mfcn.cli import datasets, measure, models
from mfcn.cli.options import TYPER_STYLE
from mfcn.support.allocator import reuse_freed_memory
from mfcn.support.errors import InputError, ModelError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, **TYPER_STYLE)
for command in (measure.bench, measure.report, measure.check, models.upscale, models.train, models.export):
    app.command()(command)
app.command("models")(models.list_models)
app.add_typer(datasets.app, name="datasets")


@app.callback(invoke_without_command=True)
def _root(version: bool = typer.Option(False, "--version", help="Show the version.")) -> None:
    """Measure and apply super-resolution models on remote-sensing imagery."""
    if version:
        print(f"mfcn-bench {__version__}")
        raise typer.Exit


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a pipe may not take every name, nor "×"
    reuse_freed_memory()
    try:
        app(arguments, prog_name="mfcn")
    except (InputError, ModelError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, ModelError) else 2)
