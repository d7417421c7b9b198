"""An audit on one screen."""

from rich.table import Table
from rich.text import Text

from evalgap.figures import exact_percent, percent, percent_range
from evalgap.report import wording
from evalgap.report.terminal import cell, command, grid, headed, show
from evalgap.workflows.audit_report import AuditReport

MOST_SPOTS = 5
BAR_WIDTH = 20
_STYLES = {"certified": "bold green", "exceeded": "bold red"}


def show_audit(report: AuditReport) -> None:
    headline, advice = report.deployment, report.advice
    style = _STYLES.get(report.verdict or "", "bold yellow")
    spots, scorer = _blind_spots(report), wording.scorer_sentences(report)
    show(
        headed(wording.verdict_word(report), wording.verdict_sentence(report), style),
        "",
        _ranges(report),
        "",
        *(wording.eval_alone(report) if headline.basis == "none" else ()),
        wording.parts_sentence(headline),
        headed("Assumes:", " ".join(headline.assumptions)) if headline.assumptions else None,
        headed("Scorer:", " ".join(scorer)) if scorer else None,
        *(headed("Broken:", broken, "bold red") for broken in report.broken_assumptions),
        *(headed("Note:", remark) for remark in wording.remarks(report)),
        "" if spots else None,
        *spots,
        "",
        headed("Next:", advice.text),
        command(advice.command) if advice.command else None,
    )


def _ranges(report: AuditReport) -> Table:
    results, reach = report.eval, wording.scale_end(report)
    scale = "┊ marks the limit" if report.max_risk else ""
    # A later round has a higher confidence than the other rows, which a note gives.
    is_later_round = report.labels and report.labels.doublings
    heading = "range" if is_later_round else f"{exact_percent(report.confidence)} range"
    table = grid("", "estimate", heading, scale, numbers=(1,))
    table.add_row(
        wording.eval_source(report),
        "" if results.rate is None else percent(results.rate),
        percent_range(results.lower, results.upper),
        _bar(results.lower, results.upper, reach, report.max_risk),
    )
    for bound in wording.bases_shown(report):
        estimate = wording.estimate_shown(bound)
        table.add_row(
            wording.basis_source(report, bound),
            "" if estimate is None else percent(estimate),
            wording.interval_text(bound),
            "" if bound.set_aside else _bar(bound.lower, bound.upper, reach, report.max_risk),
            style="bold" if bound is report.deployment else "",
        )
    return table


def _bar(lower: float, upper: float, reach: float, limit: float | None) -> Text:
    def place(rate: float) -> int:
        return round(rate / reach * (BAR_WIDTH - 1))

    marks = ["━" if place(lower) <= i <= place(upper) else " " for i in range(BAR_WIDTH)]
    if limit is None:
        return Text("".join(marks))
    # The limit has a column of its own, so that no range seems to cross it by rounding.
    at = min(place(limit) + 1, BAR_WIDTH - 1)
    left = "".join(marks[:at]) if lower <= limit else " " * at
    right = "".join(marks[at:]).replace(" ", "━", "━" not in marks[at:]) if upper > limit else ""
    return Text.assemble((left, "green"), "╋" if lower <= limit < upper else "┊", (right, "red"))


def _blind_spots(report: AuditReport) -> list[Table | str]:
    spots = report.blind_spots
    if not spots:
        return [wording.no_blind_spots(report)] if report.regions else []
    has_labels = any(spot.labelled for spot in spots)
    table = grid(
        "Blind spots",
        "eval ε",
        "traffic δ",
        "labels failed" if has_labels else "adds up to",
        "example" if any(spot.examples for spot in spots) else "",
        numbers=(1, 2, 3),
        fill=4,
    )
    table.columns[0].max_width = 26
    for spot in spots[:MOST_SPOTS]:
        failed = f"{spot.labelled_failures:.4g} of {spot.labelled:,}"
        table.add_row(
            cell(spot.name),
            percent(spot.eval_share),
            percent(spot.traffic_share),
            failed if has_labels else percent(spot.adds_to_upper),
            cell(spot.examples[0] if spot.examples else "", "dim"),
        )
    if rest := spots[MOST_SPOTS:]:
        share = percent(sum(spot.traffic_share for spot in rest))
        return [table, f"and {len(rest):,} more, with {share} of traffic; --json lists them all."]
    return [table]
