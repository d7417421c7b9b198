"""The commands. Each imports its workflow only when run, so that --help is instant."""

from typing import Annotated

import typer

from evalgap.cli import lab, probe
from evalgap.cli.audit import audit
from evalgap.cli.demo import demo
from evalgap.cli.monitor import monitor
from evalgap.cli.plan import plan
from evalgap.cli.replies import replies
from evalgap.cli.sample import sample
from evalgap.version import __version__

# Typer's own tracebacks can show variables, and so users' traffic.
app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (audit, sample, replies, plan, monitor, demo):
    app.command()(command)
app.add_typer(probe.app, name="probe")
app.add_typer(lab.app, name="lab")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"evalgap {__version__}")
        raise typer.Exit


@app.callback()
def evalgap(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """How high can the failure rate be in deployment, given a safety eval and real traffic?"""
