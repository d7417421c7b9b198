from typing import Annotated

from typer import Option

from evalgap.cli import options
from evalgap.cli.options import rate_option


def plan(
    eval_rate: Annotated[str, rate_option("The trigger's share of the eval, ε.")],
    deploy_rate: Annotated[str, rate_option("The trigger's share of deployment, δ.")],
    loss_gap: Annotated[str, rate_option("How much more a triggered input loses, L.")] = "1",
    queries: Annotated[float, Option(metavar="N", help="The size of the eval, m.")] = 100,
    reveal: Annotated[str, rate_option("How often a triggered input shows it, c.")] = "1",
    confidence: options.Confidence = "95%",
    probe_quality: Annotated[str, rate_option("Sensitivity + specificity − 1, γ.")] = "0.8",
    tolerance: Annotated[str, rate_option("The error in the risk that you can accept.")] = "0.1",
    max_risk: options.MaxRisk = None,
    json: options.Json = False,
) -> None:
    """What an eval of a given size can and cannot show about a rare trigger."""
    from evalgap.workflows import plan as workflow

    result = workflow.plan(
        eval_rate,
        deploy_rate,
        loss_gap=loss_gap,
        queries=queries,
        reveal=reveal,
        confidence=confidence,
        probe_quality=probe_quality,
        tolerance=tolerance,
        max_risk=max_risk,
    )
    if json:
        options.print_json(result.to_dict())
    else:
        from evalgap.report.plan import show_plan

        show_plan(result)
