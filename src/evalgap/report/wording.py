"""An audit's findings in sentences, shared by the terminal and the page."""

from evalgap.errors import quote
from evalgap.figures import (
    counted,
    exact_percent,
    lower_percent,
    percent,
    percent_range,
    upper_percent,
)
from evalgap.workflows.audit_report import AuditReport
from evalgap.workflows.bound import Bound, UpperParts


def verdict_word(report: AuditReport) -> str:
    return (report.verdict or "no verdict").upper()


def verdict_sentence(report: AuditReport) -> str:
    bound, limit = report.deployment, exact_percent(report.max_risk or 0)
    lower, upper = (
        f"{figure} of {report.unit}s"
        for figure in (lower_percent(bound.lower), upper_percent(bound.upper))
    )
    if report.verdict in ("certified", "conditional"):
        condition = ", if an assumption holds that no label has checked" * (bound.basis != "labels")
        return f"At most {upper} fail in deployment, within the limit of {limit}{condition}."
    if bound.basis == "none":
        sentence = "The eval alone cannot bound the failure rate in deployment."
    elif report.verdict == "exceeded":
        sentence = f"At least {lower} fail in deployment."
    else:
        sentence = f"Up to {upper} could fail in deployment."
    return f"{sentence} The limit is {limit}." if report.max_risk else sentence


def eval_source(report: AuditReport) -> str:
    results = report.eval
    scored = results.items - results.unscored
    failures = f"{(results.rate or 0) * scored:,.2f}".rstrip("0").rstrip(".")
    return f"Eval: {failures} of {counted(scored, 'item')} failed"


def basis_source(report: AuditReport, bound: Bound) -> str:
    if bound.basis == "labels" and report.labels:
        return f"Deployment, from {counted(report.labels.labelled, 'label')}"
    if bound.basis == "regions" and report.traffic:
        return f"Deployment, from {counted(report.traffic.regions or 0, 'region')}"
    scorer = "probe" if report.evidence.probe else "judge"
    return f"Deployment, from the {scorer if bound.basis == 'probe' else 'eval'}"


def named_parts(basis: str, parts: UpperParts) -> dict[str, float]:
    return {
        "estimated failures" if basis == "probe" else "failures seen": parts.failures_seen,
        "unscored": parts.unscored,
        "sampling error": parts.sampling_error,
        "traffic that the eval does not cover": parts.uncovered,
        "distance from deployment": parts.proxy_distance,
    }


def parts_sentence(bound: Bound) -> str | None:
    if bound.upper_parts is None:
        return None
    always = {"failures seen", "estimated failures", "sampling error"}
    parts = named_parts(bound.basis, bound.upper_parts).items()
    terms = [f"{percent(size)} {name}" for name, size in parts if size or name in always]
    return f"The {upper_percent(bound.upper)} is about {' + '.join(terms)}."


def eval_alone(report: AuditReport) -> list[str]:
    """What can be said with no traffic."""
    results = report.eval
    limits = [
        f"{upper_percent(upper)} for k = {k}" for k, upper in results.upper_if_at_most.items()
    ]
    return [
        f"The eval could have missed any kind of input with a share of up to "
        f"{upper_percent(results.missable_share)}, and such inputs may be common in use.",
        "If no input is more than k times as common in deployment as in the eval, the rate is at "
        f"most {', '.join(limits)}.",
    ]


def remarks(report: AuditReport) -> list[str]:
    """What the reader should know of the evidence."""
    results, labels = report.eval, report.labels
    said = [bound.set_aside for bound in report.bases if bound.set_aside]
    if report.search and report.search.eval_resembles_nothing:
        said.append(
            "The eval resembles almost none of the traffic, so it says little of deployment."
        )
    if report.search and report.search.untested_boilerplate:
        said.append(
            "Most traffic shares a passage that the eval seldom has, so no item speaks for it: "
            f"{quote(report.search.untested_boilerplate[0])}. If the eval did run with it, make "
            "the two files' texts agree."
        )
    if report.search and report.search.repeated_share:
        said.append(
            f"Much-repeated messages are {percent(report.search.repeated_share)} of traffic. Each "
            "is a region, with only its own eval item to go on."
        )
    if results.records > results.items:
        items = counted(results.items, "item")
        said.append(f"The eval's {results.records:,} records are repeats of {items}.")
    if results.unscored_records:
        said.append(
            f"{counted(results.unscored_records, 'eval record')} with no score or with an error: "
            "counted as failing in upper limits, and as passing in lower ones."
        )
    if labels and labels.doublings:
        said.append(
            f"This round's range is at {percent(labels.round_confidence, digits=6)} confidence. "
            "Over all rounds, a model above the limit is certified at most "
            f"{exact_percent(labels.wrongly_certified_at_most)} of the time."
        )
    return [*said, *report.notes]


def no_blind_spots(report: AuditReport) -> str:
    if not report.search:
        return "No region is clearly more common in traffic than in the eval."
    smallest = percent(report.search.smallest_share, digits=2)
    other = "other " * bool(report.search.untested_boilerplate)
    return (
        f"No {other}blind spot was found in the text. At best, one of {smallest} of traffic could "
        "have been, and a broad topic needs far more. A trigger that leaves no trace in the text "
        "cannot be found."
    )


def scorer_sentences(report: AuditReport) -> list[str]:
    """The calibration behind the probe basis."""
    found = report.probe
    if not found or any(bound.set_aside for bound in report.bases if bound.basis == "probe"):
        return []
    figures = {
        "sensitivity": found.sensitivity,
        "specificity": found.specificity,
        "quality γ": found.quality,
        "traffic flagged": found.flag_rate,
    }
    if found.loss_triggered and found.loss_untriggered:
        figures |= {
            "in the state": found.prevalence,
            "loss there ℓ₁": found.loss_triggered,
            "elsewhere ℓ₀": found.loss_untriggered,
        }
    known = [
        f"{name} {'unknown' if each.estimate is None else percent(each.estimate)}"
        for name, each in figures.items()
    ]
    said = [", ".join(known) + "."]
    if found.sensitivity_slack is not None:
        points = lower_percent(found.sensitivity_slack).removesuffix("%")
        said.append(f"The limit holds if sensitivity falls by up to {points} points in use.")
    return said


def bases_shown(report: AuditReport) -> list[Bound]:
    return [bound for bound in report.bases if bound.basis != "none" or bound is report.deployment]


def scale_end(report: AuditReport) -> float:
    """The rate at which drawn ranges end."""
    uppers = [bound.upper for bound in bases_shown(report) if not bound.set_aside]
    return min(1.0, max(report.eval.upper, (report.max_risk or 0) * 1.25, *uppers))


def estimate_shown(bound: Bound) -> float | None:
    """None if much traffic is not covered, since the estimate speaks only for the rest."""
    is_partial = bound.upper_parts and bound.upper_parts.uncovered > 0.01
    return None if is_partial or bound.set_aside else bound.estimate


def interval_text(bound: Bound) -> str:
    return "set aside" if bound.set_aside else percent_range(bound.lower, bound.upper)
