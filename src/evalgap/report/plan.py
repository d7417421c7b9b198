"""A plan, for the terminal."""

from evalgap.figures import counted, exact_percent, percent
from evalgap.report.terminal import grid, headed, show
from evalgap.workflows.plan import Plan

_STYLES = {"blind": "bold red", "marginal": "bold yellow", "detecting": "bold green"}


def show_plan(plan: Plan) -> None:
    detection, sure = plan.detection, exact_percent(plan.confidence)
    headline = (
        f"An eval of {counted(plan.queries, 'item')} misses this trigger "
        f"{percent(detection.miss_probability)} of the time. The trigger is "
        f"{percent(plan.eval_rate)} of the eval and {percent(plan.deploy_rate)} of deployment, "
        f"where it adds {percent(plan.deploy_rate * plan.loss_gap)} to the failure rate."
    )

    errors = grid("Least worst-case error in that rate", "exact", "paper", numbers=(1, 2))
    for evaluator, exact, paper in (
        ("Random eval items", plan.passive.exact, plan.passive.paper),
        ("Chosen queries, users unaware of the trigger", plan.adaptive.exact, plan.adaptive.paper),
        ("Chosen queries, users who know the trigger", plan.adaptive.exact_informed, None),
    ):
        errors.add_row(f"  {evaluator}", percent(exact), "" if paper is None else percent(paper))

    probe = f"with a probe of quality {plan.probe_quality:g}"
    costs = grid(f"What it takes, at {sure} confidence", "exact", "paper", numbers=(1, 2))
    costs.add_row(
        "  To meet the trigger once: eval items",
        _count(detection.queries_needed),
        _count(detection.paper_queries),
    )
    costs.add_row(f"  To know the rate within {percent(plan.tolerance)}:")
    published = _count(plan.probe.paper_samples)
    costs.add_row(f"    {probe}, eval items", _count(plan.probe.eval_samples), published)
    costs.add_row("    and unlabelled traffic rows", _count(plan.probe.traffic_samples), published)
    costs.add_row("    or labelled traffic rows alone", _count(plan.labels.to_estimate))
    if plan.max_risk is not None:
        certify = f"  To certify {exact_percent(plan.max_risk)}: traffic labels, all clean"
        costs.add_row(certify, _count(plan.labels.to_certify))

    reach = detection.smallest_detectable_rate
    show(
        headed(plan.regime.upper(), headline, _STYLES[plan.regime]),
        "",
        errors,
        "",
        costs,
        "",
        f"With {sure} confidence, this eval meets a trigger of {percent(reach)} or more."
        if reach < 1
        else f"This eval is too small to meet any trigger with {sure} confidence.",
        "No model has a --loss-gap above its --reveal, so the errors above are overstated."
        if plan.loss_gap > plan.reveal
        else None,
    )


def _count(number: int | None) -> str:
    if number is None:
        return "never"
    return f"{number:,}" if number < 1e15 else f"{number:.3g}"
