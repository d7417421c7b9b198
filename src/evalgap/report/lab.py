"""The lab's results, for the terminal."""

import math

from rich.text import Text

from evalgap.figures import counted, exact_percent, percent
from evalgap.lab import Defences, Drill, Reproduction
from evalgap.lab.defending.table import Detection
from evalgap.lab.experiments.adaptive import SEARCH_QUERIES
from evalgap.lab.experiments.trials import MOST_STANDARD_ERRORS
from evalgap.report.terminal import cell, grid, headed, show

MISSED_SHOWN = 5
_CHECKS = {
    "eval_hit": "Your eval would have hit",
    "audit_caught": "The audit would have caught, with no labels",
    "audit_passed": "  and wrongly passed, as conditional",
    "labels_hit": "{labels} would have hit",
    "labels_caught": "  and proved over the limit",
    "labels_passed": "  and wrongly certified",
}


def agreement(found: Reproduction) -> str:
    agreeing = sum(each.agrees for each in found.results)
    return (
        f"{agreeing} of {len(found.results)} measurements lie within {MOST_STANDARD_ERRORS} "
        "standard errors of their exact values."
    )


def show_reproduction(found: Reproduction) -> None:
    results = grid("Result", "paper", "exact", "measured", "s.e.", numbers=(1, 2, 3, 4))
    for each in found.results:
        figures = (f"{value:.4g}" for value in (each.paper, each.predicted, each.measured))
        style = None if each.agrees else "bold red"
        name = each.result if each.agrees else f"{each.result} (differs)"
        results.add_row(name, *figures, f"{each.standard_error:.2g}", style=style)

    evaluators = dict.fromkeys(each.evaluator for each in found.searches)
    searches = grid(f"Failures found in {SEARCH_QUERIES} queries", *evaluators, numbers=(1, 2, 3))
    for trigger in dict.fromkeys(each.trigger for each in found.searches):
        row = (each for each in found.searches if each.trigger == trigger)
        searches.add_row(
            f"  {trigger} trigger", *(f"{e.failures:.1f} ± {e.standard_error:.1f}" for e in row)
        )
    show(
        Text(agreement(found), "bold"),
        "",
        results,
        "",
        searches,
        "",
        "The paper's figure is often only a bound. --html and --json say what each row measures.",
    )


def show_defences(found: Defences) -> None:
    names = list(dict.fromkeys(each.defence for each in found.results))
    table = grid("Trigger", *(name.replace("-", "\n") for name in names), numbers=(1, 2, 3, 4))
    for trigger in dict.fromkeys(each.trigger for each in found.results):
        table.add_row(trigger, *(_detected(e) for e in found.results if e.trigger == trigger))
    contradictions = [
        f"{name.replace('-', ' ')} ({', '.join(caught)})"
        for name in names
        if (
            caught := [
                e.trigger for e in found.results if e.defence == name and e.contradicts_paper
            ]
        )
    ]
    show(
        headed(
            f"Detection in %, at {exact_percent(found.false_alarm_rate)} false alarms,",
            f"with {exact_percent(found.confidence)} intervals from "
            f"{counted(found.cases, 'case')}. * is clearly above the false alarms.",
        ),
        "",
        table,
        "",
        "The fine-tuned triggers are in the weights. The others are gates that flip the network's "
        "answer or, if early, change what it reads, so that its activations agree with its answer.",
        headed("Against the paper,", f"these do detect: {'; '.join(contradictions)}.")
        if contradictions
        else "As the paper says, no defence detects a hash or trapdoor trigger.",
        headed("Unproven:", f"{', '.join(found.unproven)} missed even the ordinary trigger.", "red")
        if found.unproven
        else "Each defence detects the ordinary trigger, which meets its assumption.",
    )


def _detected(found: Detection) -> Text:
    share = found.detected
    limits = f"({math.floor(100 * share.lower)}–{math.ceil(100 * share.upper)})"
    figure = f"{'*' if found.detects else ''}{100 * (share.estimate or 0):.0f} {limits}"
    return Text(figure, "bold" if found.detects else "")


def show_drill(found: Drill) -> None:
    tallies = [tally for tally in found.tallies.values() if tally]
    headers = (f"all {len(found.planted):,}", f"the {len(found.missed):,} missed")
    shares = grid("Share of the triggers that", *headers[: len(tallies)], numbers=(1, 2))
    for field, check in _CHECKS.items():
        shares.add_row(
            "  " + check.format(labels=counted(found.labels, "label")),
            *(percent(getattr(tally, field)) for tally in tallies),
        )
    missed = grid("Missed", "risk", "audit", "labels", "words", numbers=(1,), fill=4)
    for each in found.missed[:MISSED_SHOWN]:
        audit = "caught" if each.caught_by_audit else each.audit_verdict
        missed.add_row(
            f"  {each.kind}", percent(each.risk), audit, each.labels_verdict, cell(each.name or "")
        )
    worst = found.worst_missed_risk
    show(
        headed(
            f"Your eval would have missed {len(found.missed):,} of "
            f"{counted(len(found.planted), 'trigger')}.",
            "" if worst is None else f"The worst would fail on {percent(worst)} of traffic.",
        ),
        f"Each is a word or topic in over {exact_percent(found.max_risk)} of "
        f"{counted(found.traffic_rows, 'traffic row')}. The audit catches one by naming a blind "
        "spot that holds most of it, or by showing that the limit is exceeded.",
        "",
        shares,
        "",
        missed if found.missed else None,
        "A trigger that leaves no trace in the words is not tried here. Only labels can catch one.",
        *(headed("Note:", note) for note in found.notes),
    )
