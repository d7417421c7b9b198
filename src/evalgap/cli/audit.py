from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from evalgap.cli import options
from evalgap.cli.options import file_option


def audit(
    context: Context,
    evaluation: Annotated[
        list[str], Argument(metavar="EVAL...", help="Eval results: files, folders or globs.")
    ],
    traffic: Annotated[list[str] | None, file_option("A random sample of real traffic.")] = None,
    labels: Annotated[
        list[str] | None, file_option("A filled sheet, or a log of its prompts.")
    ] = None,
    design: options.DesignFile = None,
    random_sample: Annotated[
        bool, Option("--random-sample", help="You drew the labelled rows, uniformly at random.")
    ] = False,
    same_model: Annotated[
        bool, Option("--same-model", help="The eval and the labels name one model differently.")
    ] = False,
    calibration: Annotated[
        list[str] | None, file_option("Labelled rows that measure the errors of --score.")
    ] = None,
    flag_threshold: Annotated[
        float | None, Option(metavar="NUMBER", help="--score flags a row from here up.")
    ] = None,
    probe: Annotated[Path | None, file_option("A probe that `probe fit` wrote.")] = None,
    proxy_distance: Annotated[
        str | None, options.rate_option("How far the traffic may be from deployment, τ.")
    ] = None,
    max_risk: options.MaxRisk = None,
    confidence: options.Confidence = "95%",
    accept_conditional: Annotated[
        bool, Option("--accept-conditional", help="Exit with 0 on a conditional verdict.")
    ] = False,
    regions_out: Annotated[Path | None, file_option("Write each traffic row's region.")] = None,
    html: Annotated[Path | None, file_option("Write the audit as one self-contained page.")] = None,
    no_examples: Annotated[
        bool, Option("--no-examples", help="Keep all traffic text out of every output.")
    ] = False,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
    by: options.By = None,
    score: options.Score = None,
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
    """How high the failure rate can be in deployment, and what would settle it.

    Exit status: 0 certified, 1 exceeded, 3 undetermined or conditional, 2 bad input.
    """
    from evalgap.files import atomic, check_is_no_input
    from evalgap.workflows import audit as workflow
    from evalgap.workflows.draw import check_is_no_sheet
    from evalgap.workflows.regions_file import write_row_regions

    report = workflow.audit(
        evaluation,
        traffic,
        by,
        score,
        max_risk,
        labels=labels,
        design=design,
        random_sample=random_sample,
        same_model=same_model,
        calibration=calibration,
        flag_threshold=flag_threshold,
        probe=probe,
        proxy_distance=proxy_distance,
        confidence=confidence,
        examples=not no_examples,
        **options.column_options(context),
    )
    inputs = [table.name for tables in report.evidence.tables.values() for table in tables]
    for output in filter(None, (regions_out, html)):
        check_is_no_input(output, [*inputs, *map(str, filter(None, (design, probe)))])
        check_is_no_sheet(output)
    with ExitStack() as outputs:
        if regions_out:
            scratch = outputs.enter_context(atomic(regions_out))
            write_row_regions(report.evidence, scratch, regions_out.suffix.lower())
        if html:
            outputs.enter_context(atomic(html)).write_text(report.to_html(), encoding="utf-8")
    if json:
        options.print_json(report.to_dict())
    else:
        from evalgap.report.audit import show_audit

        show_audit(report)
    raise options.Verdict(report.exit_status(accept_conditional))
