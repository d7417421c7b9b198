"""Watch a stream of randomly sampled outcomes for a rate above the max risk."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from evalgap.errors import InputError
from evalgap.files import check_is_no_input
from evalgap.readers.columns import Columns
from evalgap.readers.formats import Source, is_path
from evalgap.readers.stream import read_stream
from evalgap.readers.stream_bytes import WAIT_SECONDS
from evalgap.stats.sequential import Tally
from evalgap.workflows.arguments import (
    Names,
    Rate,
    confidence_level,
    finite,
    names,
    rate,
    whole_number,
)
from evalgap.workflows.monitor_result import Measure, MonitorResult
from evalgap.workflows.monitor_state import Settings, State, load_state

# A live stream never ends, yet its alarm must end the run.
MOST_SECONDS_WAITED_AFTER_ALARM = 2.0


def monitor(
    stream: Source,
    max_risk: Rate,
    *,
    confidence: Rate = 0.95,
    recent: int = 1000,
    failed: Names = None,
    passed: Names = None,
    score: str | None = None,
    threshold: float | None = None,
    state: str | os.PathLike[str] | None = None,
    follow: bool = False,
) -> MonitorResult:
    """Bound the rate so far and of `recent` rows, and raise an alarm if it passes `max_risk`.

    `stream` is a path, "-" for standard input, or a table. With `state`, a later call counts only
    the rows added since. With `follow`, the call waits for more rows until there is an alarm.
    """
    settings = choose_settings(max_risk, confidence, recent, failed, passed, score, threshold)
    return deque(watch(stream, settings, state, follow=follow), maxlen=1)[0]


def choose_settings(
    max_risk: Rate,
    confidence: Rate,
    recent: int,
    failed: Names,
    passed: Names,
    score: str | None,
    threshold: float | None,
) -> Settings:
    if score and (failed or passed):
        raise InputError(
            "Give --score to watch flags, or --failed or --passed for labels, not both."
        )
    return Settings(
        max_risk=rate(max_risk, "--max-risk"),
        confidence=confidence_level(confidence),
        recent=whole_number(recent, "--recent", least=1),
        failed=names(failed),
        passed=names(passed),
        score=score,
        threshold=finite(threshold, "--threshold"),
    )


def watch(
    stream: Source, settings: Settings, state: str | os.PathLike[str] | None, *, follow: bool
) -> Iterator[MonitorResult]:
    """The result after each batch of rows. The last is the result for the whole stream."""
    path = None if state is None else Path(state).expanduser()
    if path and is_path(stream):
        check_is_no_input(path, [os.fspath(stream)])
    saved = load_state(path, settings) if path else None
    tally = saved.tally if saved else Tally(settings.max_risk, settings.confidence, settings.recent)
    measure: Measure = "flag rate" if settings.score else "failure rate"
    columns = Columns(
        failed=names(settings.score) or settings.failed,
        passed=settings.passed,
        score=settings.score,
        threshold=settings.threshold,
    )
    since, waited = saved.bookmark if saved else None, 0.0
    for batch in read_stream(stream, columns, since, follow=follow, resumable=path is not None):
        tally = tally.after(batch.losses)
        if path and batch.bookmark and len(batch.losses):
            State(settings=settings, bookmark=batch.bookmark, tally=tally).save(path)
        if batch.waiting and tally.alarm_row:
            waited += WAIT_SECONDS
        if waited >= MOST_SECONDS_WAITED_AFTER_ALARM:
            yield MonitorResult.of(tally, measure, ("The stream was still open at the alarm.",))
            return
        notes = ("The last line is half written, and is left for the next run.",)
        yield MonitorResult.of(tally, measure, notes if batch.half_written else ())
