from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalgap.cli import options
from evalgap.cli.options import rate_option


def monitor(
    stream: Annotated[str, Argument(help="Outcomes in order: a file, or - for standard input.")],
    max_risk: Annotated[str, rate_option("Raise an alarm above this rate, as 0.01 or 1%.")],
    state: Annotated[
        Path | None, Option(metavar="FILE", help="Keeps count, so that a later run goes on.")
    ] = None,
    follow: Annotated[bool, Option("--follow", help="Wait for more rows until an alarm.")] = False,
    recent: Annotated[int, Option(metavar="ROWS", help="How many rows count as recent.")] = 1000,
    confidence: options.Confidence = "95%",
    failed: options.Failed = None,
    passed: options.Passed = None,
    score: options.Score = None,
    threshold: options.Threshold = None,
    json: options.Json = False,
) -> None:
    """Watch randomly sampled outcomes, and end with status 1 if the rate passes --max-risk."""
    from evalgap.report.monitor import Updates, show_monitor
    from evalgap.workflows.monitor import choose_settings, watch

    settings = choose_settings(max_risk, confidence, recent, failed, passed, score, threshold)
    result, updates, live = None, Updates(), follow or stream == "-"
    try:
        for result in watch(stream, settings, state, follow=follow):
            if live:
                updates.show(result)
    except KeyboardInterrupt:
        # Ctrl-C is how following ends. Any other run was cut short, and has no verdict.
        if result is None or not follow:
            raise
    assert result is not None
    if json:
        options.print_json(result.to_dict())
    else:
        show_monitor(result)
    if result.alarm:
        raise options.Verdict(1)
