from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalgap.cli import options


def replies(
    log: Annotated[
        list[str], Argument(metavar="LOG...", help="A run on the prompts that `sample` wrote.")
    ],
    output: Annotated[Path, Option("-o", "--output", metavar="FILE", help="The sheet (.csv).")],
    design: options.DesignFile = None,
) -> None:
    """Turn a candidate model's replies to drawn prompts into a sheet to label."""
    from evalgap.readers.columns import Columns
    from evalgap.report.sample import show_draw
    from evalgap.workflows import replies as workflow
    from evalgap.workflows.commands import audit_command

    draw = workflow.replies(log, design)
    draw.write(output)
    show_draw(draw, output, audit_command({"labels": output}, Columns(), None))
