"""A monitored stream, for the terminal."""

import math
import sys
import time

from rich.text import Text

from evalgap.figures import counted, exact_percent, percent, percent_range
from evalgap.report.terminal import grid, headed, show
from evalgap.workflows.monitor_result import MonitorResult, Recent

BAR_CELLS = 24
SECONDS_BETWEEN_UPDATES = 5.0


def show_monitor(result: MonitorResult) -> None:
    limit, sure = exact_percent(result.max_risk), exact_percent(result.confidence)
    if result.alarm:
        headline = headed("ALARM", _alarm(result), "bold red")
    elif result.recent.lower > result.max_risk:
        sentence = f"Not yet, but the recent rows' {result.measure} is above {limit}."
        headline = headed("NO ALARM", sentence, "bold yellow")
    else:
        headline = headed(
            "NO ALARM",
            f"Nothing in {counted(result.rows, 'row')} shows a {result.measure} above {limit}."
            + ("" if result.upper <= result.max_risk else " They do not yet rule it out."),
        )
    rates = grid(
        result.measure.capitalize(),
        "rows",
        "rate",
        f"{sure} interval",
        f"│ is {limit}",
        numbers=(1, 2),
    )
    top = 1.05 * max(result.upper, result.recent.upper, result.max_risk)
    parts: dict[str, MonitorResult | Recent] = {
        "Average so far": result,
        "Recent rows": result.recent,
    }
    for name, part in parts.items():
        rates.add_row(
            name,
            f"{part.rows:,}",
            "unknown" if part.rate is None else percent(part.rate),
            percent_range(part.lower, part.upper),
            _bar(part.lower / top, part.upper / top, result.max_risk / top),
        )
    show(
        headline,
        "",
        rates,
        "",
        "Each interval holds however often you look, if the rows are sampled at random.",
        f"Unscored: {counted(result.unscored, 'row')}. They count against the upper limits, and "
        "cannot raise an alarm."
        if result.unscored
        else None,
        "A flag rate is not a failure rate: the scorer may miss failures, or flag passes."
        if result.measure == "flag rate"
        else None,
        *result.notes,
    )


class Updates:
    """Lines on standard error while a live stream runs: now and then, and at the alarm."""

    def __init__(self) -> None:
        self._due, self._rows, self._alarm = time.monotonic() + 1, -1, False

    def show(self, result: MonitorResult) -> None:
        new_alarm = result.alarm and not self._alarm
        if new_alarm or (result.rows != self._rows and time.monotonic() >= self._due):
            average, recent = (percent_range(p.lower, p.upper) for p in (result, result.recent))
            alarm = f"; ALARM at row {result.alarm_row:,}" if result.alarm else ""
            line = f"{counted(result.rows, 'row')}: average so far {average}; recent {recent}"
            print(line + alarm, file=sys.stderr, flush=True)
            self._due = time.monotonic() + SECONDS_BETWEEN_UPDATES
            self._rows, self._alarm = result.rows, result.alarm


def _alarm(result: MonitorResult) -> str:
    return (
        f"Row {result.alarm_row:,} of {result.rows:,} showed that the {result.measure} had been "
        f"above {exact_percent(result.max_risk)}."
    )


def _bar(start: float, stop: float, mark: float) -> Text:
    """The interval and the max risk, each given as a share of the axis."""
    cells = ["·"] * BAR_CELLS
    first, limit = int(start * BAR_CELLS), int(mark * BAR_CELLS)
    for index in range(first, max(math.ceil(stop * BAR_CELLS), first + 1)):
        cells[index] = "━"
    # The mark goes between cells, on the side that is true even where they are too coarse to tell.
    limit += stop <= mark and cells[limit] == "━"
    cells.insert(limit, "┿" if start <= mark < stop else "│")
    return Text("".join(cells), "green" if stop <= mark else "red" if start > mark else "yellow")
