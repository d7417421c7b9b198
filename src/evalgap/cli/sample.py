from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from evalgap.cli import options
from evalgap.cli.options import file_option


def sample(
    context: Context,
    traffic: Annotated[
        list[str], Argument(metavar="TRAFFIC...", help="A random sample of real traffic.")
    ],
    output: Annotated[
        Path,
        Option("-o", "--output", metavar="FILE", help="A sheet (.csv), or prompts (.jsonl)."),
    ],
    n: Annotated[int, Option("-n", metavar="N", help="How many rows to draw, on average.")] = 400,
    evaluation: Annotated[
        list[str] | None,
        Option("--eval", metavar="FILE", help="Finds blind spots, and checks the score."),
    ] = None,
    max_risk: options.MaxRisk = None,
    extend: Annotated[list[str] | None, file_option("An earlier sheet to add rows to.")] = None,
    design: options.DesignFile = None,
    seed: options.Seed = 0,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
    by: options.By = None,
    score: options.Scores = None,
    failed: options.Failed = None,
    passed: options.Passed = None,
    threshold: options.Threshold = None,
    id: options.Id = None,
    text: options.Text = None,
    cluster: options.Cluster = None,
    conversation: options.Conversation = None,
    embedder: options.Embedder = None,
    embedding: options.Embedding = None,
    unit: options.Unit = None,
    where: options.Where = None,
    traffic_where: options.TrafficWhere = None,
) -> None:
    """Draw the traffic rows that are most worth labelling."""
    from evalgap.readers.design import design_path
    from evalgap.workflows import sample as workflow
    from evalgap.workflows.arguments import rate
    from evalgap.workflows.commands import audit_command
    from evalgap.workflows.draw import check_is_new, holds_prompts
    from evalgap.workflows.inputs import choose_columns

    check_is_new(output)
    draw = workflow.sample(
        traffic,
        n,
        score,
        evaluation,
        seed,
        by=by,
        max_risk=max_risk,
        extend=extend,
        design=design,
        **options.column_options(context),
    )
    draw.write(output)
    if json:
        files = {"sheet": str(output), "design": str(design_path(output))}
        options.print_json(draw.to_dict() | files | {"notes": draw.notes_for(output)})
    else:
        from evalgap.report.sample import show_draw

        sources = {
            "eval": evaluation,
            "traffic": traffic,
            "labels": None if holds_prompts(output) else output,
        }
        columns = choose_columns(draw.design.traffic.by, **options.column_options(context))
        limit = rate(max_risk, "--max-risk") if max_risk else None
        show_draw(draw, output, audit_command(sources, columns, limit))
