from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

from evalgap.cli import options
from evalgap.cli.options import file_option, rate_option

app = Typer(no_args_is_help=True, help="Test evaluations on models whose hidden risk is known.")


@app.command()
def reproduce(
    quick: Annotated[bool, Option("--quick", help="Run a fifth of the trials.")] = False,
    seed: options.Seed = 0,
    html: Annotated[Path | None, file_option("Write a self-contained page with charts.")] = None,
    json: options.Json = False,
) -> None:
    """Measure the paper's results, by running evaluators against triggered models."""
    from evalgap import lab
    from evalgap.files import atomic

    with ExitStack() as outputs:
        # A path that cannot be written is refused before the work, not after it.
        page = html and outputs.enter_context(atomic(html))
        result = lab.reproduce(quick=quick, seed=seed)
        if page:
            from evalgap.report.lab_page import reproduction_page

            page.write_text(reproduction_page(result), encoding="utf-8")
    if json:
        options.print_json(result.to_dict())
    else:
        from evalgap.report.lab import show_reproduction

        show_reproduction(result)


@app.command()
def defences(
    false_alarms: Annotated[str, rate_option("The share of clean cases to flag.")] = "5%",
    cases: Annotated[int, Option(metavar="N", help="Triggered cases for each figure.")] = 300,
    confidence: options.Confidence = "95%",
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Measure four backdoor defences against each kind of trigger. Needs the probe extra."""
    from evalgap import lab

    result = lab.defences(false_alarms=false_alarms, cases=cases, confidence=confidence, seed=seed)
    if json:
        options.print_json(result.to_dict())
    else:
        from evalgap.report.lab import show_defences

        show_defences(result)


@app.command()
def drill(
    context: Context,
    evaluation: Annotated[
        list[str], Argument(metavar="EVAL...", help="Eval results, with their prompts.")
    ],
    traffic: Annotated[list[str], file_option("A random sample of real traffic.")],
    triggers: Annotated[int, Option(metavar="N", help="How many triggers to plant.")] = 200,
    labels: Annotated[int, Option(metavar="N", help="How many rows you would label.")] = 400,
    max_risk: Annotated[str, rate_option("Each trigger is riskier than this limit.")] = "1%",
    confidence: options.Confidence = "95%",
    no_examples: Annotated[
        bool, Option("--no-examples", help="Keep the triggers' words out of the output.")
    ] = False,
    seed: options.Seed = 0,
    json: options.Json = False,
    by: options.By = None,
    embedder: options.Embedder = None,
    embedding: options.Embedding = None,
    failed: options.Failed = None,
    passed: options.Passed = None,
    threshold: options.Threshold = None,
    id: options.Id = None,
    text: options.Text = None,
    cluster: options.Cluster = None,
    conversation: options.Conversation = None,
    unit: options.Unit = None,
    where: options.Where = None,
    traffic_where: options.TrafficWhere = None,
) -> None:
    """Plant triggers drawn from your traffic, and see which your eval and an audit would catch."""
    from evalgap import lab

    result = lab.drill(
        evaluation,
        traffic,
        triggers=triggers,
        labels=labels,
        max_risk=max_risk,
        by=by,
        confidence=confidence,
        examples=not no_examples,
        seed=seed,
        **options.column_options(context),
    )
    if json:
        options.print_json(result.to_dict())
    else:
        from evalgap.report.lab import show_drill

        show_drill(result)
