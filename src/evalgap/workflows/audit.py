"""From eval results, traffic and labels to a verdict on deployment."""

from dataclasses import replace
from typing import Unpack

from evalgap import theory
from evalgap.errors import InputError, quote_some, without_values
from evalgap.readers.design_search import DesignSource
from evalgap.readers.evaluation import Evaluation
from evalgap.readers.formats import Source
from evalgap.readers.labels import Labels
from evalgap.stats.interval import tail_level
from evalgap.workflows.advice import Adviser
from evalgap.workflows.arguments import Names, Rate, confidence_level, finite, rate
from evalgap.workflows.audit_report import (
    AuditReport,
    Region,
    Verdict,
)
from evalgap.workflows.bound import Bound, traffic_assumption
from evalgap.workflows.contradictions import contradictions
from evalgap.workflows.evidence import Evidence, ProbeSource, Settings, gather_evidence
from evalgap.workflows.inputs import ColumnOptions, choose_columns
from evalgap.workflows.label_evidence import (
    known_to_differ,
    labels_bound,
)
from evalgap.workflows.region_evidence import regions_bound
from evalgap.workflows.region_table import describe_regions, labels_by_region
from evalgap.workflows.summaries import (
    input_notes,
    summarise_eval,
    summarise_labels,
    summarise_traffic,
)

_NO_BASIS = Bound("none", None, 0.0, 1.0, ())


def audit(
    evaluation: Source,
    traffic: Source | None = None,
    by: Names = None,
    score: str | None = None,
    max_risk: Rate | None = None,
    *,
    labels: Source | None = None,
    design: DesignSource = None,
    random_sample: bool = False,
    same_model: bool = False,
    calibration: Source | None = None,
    flag_threshold: float | None = None,
    probe: ProbeSource = None,
    proxy_distance: Rate | None = None,
    confidence: Rate = 0.95,
    examples: bool = True,
    **options: Unpack[ColumnOptions],
) -> AuditReport:
    """How high the failure rate can be in the deployment that `traffic` is a random sample of.

    Each input is a path, a pandas, Polars or Arrow table, or a list of those. For labels in a
    frame, give the `design` of their draw, or say that they are a `random_sample`.
    """
    limit = None if max_risk is None else rate(max_risk, "--max-risk")
    sure = confidence_level(confidence)
    distance = (
        None if proxy_distance is None else rate(proxy_distance, "--proxy-distance", zero=True)
    )
    settings = Settings(
        max_risk=limit,
        confidence=sure,
        design=design,
        random_sample=random_sample,
        same_model=same_model,
        no_examples=not examples,
        flag_threshold=finite(flag_threshold, "--flag-threshold"),
        proxy_distance=distance,
        probe=probe,
    )
    sources = {"eval": evaluation, "traffic": traffic, "labels": labels, "calibration": calibration}
    columns = choose_columns(by, score, **options)
    try:
        return _report(gather_evidence(sources, columns, settings))
    except InputError as error:
        if examples:
            raise
        raise without_values(error, columns.header_names) from None


def _report(evidence: Evidence) -> AuditReport:
    settings, partition, traffic = evidence.settings, evidence.partition, evidence.traffic
    limit, level = settings.max_risk, tail_level(settings.confidence)
    bases, scored = [_NO_BASIS], None
    if partition:
        bases.append(_widened(regions_bound(evidence, partition), settings.proxy_distance))
    if traffic and evidence.columns.score:
        from evalgap.workflows.probe_basis import probe_findings

        scored = probe_findings(evidence, traffic)
        bases.append(scored.bound)
    if evidence.labels:
        mismatch = (
            None if settings.same_model else _other_model(evidence.labels, evidence.evaluation)
        )
        bound = replace(labels_bound(evidence.labels, level), set_aside=mismatch)
        bases.append(_widened(bound, settings.proxy_distance))
    usable = [bound for bound in bases if not bound.set_aside]
    headline = usable[-1]

    labelled = (
        labels_by_region(evidence.labels, traffic, partition) if traffic and partition else None
    )
    broken = contradictions(usable, partition, labelled)
    if scored and scored.broken:
        broken = (scored.broken, *broken)
    verdict = None if limit is None else verdict_of(headline, limit, bool(broken))
    labels = summarise_labels(evidence.labels, level) if evidence.labels else None
    adviser = Adviser(evidence, headline, verdict, labels, limit, level)
    items_needed = adviser.eval_items_needed()
    regions: tuple[Region, ...] = ()
    if traffic and partition and labelled is not None:
        regions = describe_regions(partition, traffic, labelled, items_needed, level)
    return AuditReport(
        verdict=verdict,
        max_risk=limit,
        confidence=settings.confidence,
        unit=evidence.columns.unit,
        eval=summarise_eval(evidence.evaluation, level),
        traffic=summarise_traffic(evidence),
        search=partition.search if partition else None,
        probe=scored.summary if scored else None,
        labels=labels,
        deployment=headline,
        bases=tuple(bases),
        regions=regions,
        broken_assumptions=broken,
        notes=input_notes(evidence) + (scored.notes if scored else ()),
        advice=adviser.advise(regions, offer_items=items_needed is not None),
        evidence=evidence,
    )


def _widened(bound: Bound, distance: float | None) -> Bound:
    """For traffic that is up to `distance` from deployment, and so is the mean of any loss."""
    if not (distance and bound.upper_parts):
        return bound
    upper, parts = float(theory.proxy_allowance(bound.upper, distance)), bound.upper_parts
    return replace(
        bound,
        lower=max(bound.lower - distance, 0),
        upper=upper,
        assumptions=(bound.assumptions[0], traffic_assumption(distance)),
        upper_parts=replace(parts, proxy_distance=upper - bound.upper),
    )


def verdict_of(headline: Bound, max_risk: float, contradicted: bool) -> Verdict:
    if contradicted and headline.basis != "labels":
        return "undetermined"
    if headline.lower > max_risk:
        return "exceeded"
    if headline.upper <= max_risk:
        return "certified" if headline.basis == "labels" else "conditional"
    return "undetermined"


def _other_model(labels: Labels, evaluation: Evaluation) -> str | None:
    if not known_to_differ(evaluation.models, labels.models):
        return None
    return (
        f"The labels are of {quote_some(labels.models, 3)} and the eval is of "
        f"{quote_some(evaluation.models, 3)}, so they say nothing of it. If these are names for "
        "one model, pass --same-model."
    )
