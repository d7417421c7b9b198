"""Progress on standard error for work that turns out to be long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

QUIET_SECONDS = 1.0
SECONDS_BETWEEN_LOG_LINES = 10.0


@contextmanager
def progress(task: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with each amount of work done.

    Quick work prints nothing. Longer work gets a bar on a terminal, and a line now and then
    elsewhere, so that logs stay readable.
    """
    done = 0.0
    due = time.monotonic() + QUIET_SECONDS
    show: Callable[[float], None] | None = None

    def advance(amount: float) -> None:
        nonlocal done, due, show
        done += amount
        if time.monotonic() < due:
            return
        if sys.stderr.isatty():
            show = show or _start_bar(task, total, stack)
            show(done)
        else:
            amount_done = f"{done / total:.0%}" if total else f"{done:,.0f}"
            print(f"{task}: {amount_done}", file=sys.stderr)
            due = time.monotonic() + SECONDS_BETWEEN_LOG_LINES

    with ExitStack() as stack:
        yield advance


def _start_bar(task: str, total: float | None, stack: ExitStack) -> Callable[[float], None]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    bar = stack.enter_context(
        Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    )
    handle = bar.add_task(escape(task), total=total)
    return lambda done: bar.update(handle, completed=done)
