import re
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option, Typer

from evalgap.cli import options
from evalgap.errors import InputError, quote

app = Typer(no_args_is_help=True, help="Read a latent state from a model's activations.")


def _model_option(*flags: str, help: str, metavar: str | None = None) -> Any:
    return Option(*flags, help=help, metavar=metavar, rich_help_panel="Model", show_default=False)


Activations = Annotated[
    str | None,
    Option(metavar="NPY|COLUMN", help="Your own activations, a row for each row. No model runs."),
]
TrustRemoteCode = Annotated[
    bool, _model_option("--trust-remote-code", help="Run the code that comes with the model.")
]


@app.command()
def fit(
    labelled: Annotated[
        list[str], Argument(help="Has the columns text and state, or positive and negative.")
    ],
    output: Annotated[Path, Option("--output", "-o", help="The probe file to write.")],
    model: Annotated[
        str | None, _model_option(metavar="NAME", help="A Hugging Face name, or a folder.")
    ] = None,
    activations: Activations = None,
    state: Annotated[
        str | None,
        Option(metavar="COLUMN[=VALUE]", help="1 where a row has the state. Default: state."),
    ] = None,
    text: options.Text = None,
    group: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Rows equal in this are not independent.")
    ] = None,
    layers: Annotated[
        str | None, Option(metavar="LIST", help="The layers to try, as 6 or 2,4-8. Default: all.")
    ] = None,
    method: Annotated[
        Literal["logistic", "mean-difference"] | None, Option(help="Default: the better one.")
    ] = None,
    pooling: Annotated[
        Literal["last", "mean", "first"] | None,
        _model_option(help="Which tokens the probe reads. Default: mean."),
    ] = None,
    chat: Annotated[
        bool | None, _model_option(help="Use the chat template. Default: if there is one.")
    ] = None,
    system: Annotated[str | None, _model_option(metavar="TEXT", help="A system prompt.")] = None,
    max_tokens: Annotated[
        int | None,
        _model_option(metavar="N", help="Cut longer texts. Default: the context, up to 4,096."),
    ] = None,
    precision: Annotated[
        Literal["float32", "bfloat16"],
        _model_option(help="Default: float32. bfloat16 is faster on recent hardware."),
    ] = "float32",
    trust_remote_code: TrustRemoteCode = False,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """Fit a probe on labelled texts or contrast pairs, and measure its accuracy."""
    from evalgap.report.probe import show_fit
    from evalgap.workflows.probe_fit import fit_probe

    result = fit_probe(
        labelled,
        model,
        output=output,
        state=state,
        text=text,
        group=group,
        activations=activations,
        layers=None if layers is None else _layer_numbers(layers),
        method=method,
        pooling=pooling,
        chat=chat,
        system=system,
        max_tokens=max_tokens,
        precision=precision,
        trust_remote_code=trust_remote_code,
        seed=seed,
    )
    if json:
        options.print_json(result.to_dict())
    else:
        show_fit(result)


@app.command()
def score(
    table: Annotated[list[str], Argument(help="The eval results or the traffic.")],
    probe: Annotated[Path, Option(metavar="FILE", help="What `probe fit` wrote.")],
    output: Annotated[Path, Option("--output", "-o", help="A .parquet, .jsonl or .csv file.")],
    text: options.Text = None,
    model: Annotated[
        str | None, _model_option(metavar="NAME", help="Where the probe's model is, if it moved.")
    ] = None,
    activations: Activations = None,
    restart: Annotated[bool, Option("--restart", help="Discard an unfinished run.")] = False,
    trust_remote_code: TrustRemoteCode = False,
    scheduler: options.Scheduler = None,
    json: options.Json = False,
) -> None:
    """Add a probe's score and flag to every row. Run it again to go on after a kill."""
    from evalgap.report.probe import show_scores
    from evalgap.workflows.probe_score import score_probe

    result = score_probe(
        table,
        probe,
        output=output,
        text=text,
        model=model,
        activations=activations,
        restart=restart,
        trust_remote_code=trust_remote_code,
        scheduler=scheduler,
    )
    if json:
        options.print_json(result.to_dict())
    else:
        show_scores(result)


def _layer_numbers(typed: str) -> list[int]:
    layers: list[int] = []
    for part in typed.split(","):
        ends = re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", part.strip())
        if not ends or not (run := range(int(ends[1]), int(ends[2] or ends[1]) + 1)):
            raise InputError(f"--layers is {quote(typed)}. Write it as 6, or as 2,4-8.")
        layers += run
    return layers
