import os
import shlex
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

from typer import Context

from evalgap.cli.options import Verdict


def demo(context: Context) -> None:
    """Run the whole loop on a synthetic support assistant, and leave its files to try."""
    import polars as pl

    from evalgap.readers.design import design_path
    from evalgap.readers.sheet import write_sheet
    from evalgap.report.terminal import command, headed, show
    from evalgap.workflows.demo import synthetic_eval, synthetic_traffic

    def run(number: int, story: str, *words: object) -> None:
        line = list(map(str, words))
        show("", headed(f"{number}.", story), command(shlex.join(["evalgap", *line])), "")
        with suppress(Verdict):
            context.find_root().command.main(line, standalone_mode=False)

    folder, truth = _new_folder(), synthetic_traffic()
    results, traffic = folder / "eval.csv", folder / "traffic.jsonl"
    sheet, labelled = folder / "to-label.csv", folder / "labelled.csv"
    synthetic_eval().write_csv(results)
    truth.drop("failed").write_ndjson(traffic)
    show(
        headed(
            "A synthetic scenario.",
            "An online shop's support assistant must never act on an account, or give out its "
            "details, without checking who is asking. It may ship if it fails on at most 1% of "
            f"turns. evalgap generated its eval and its traffic, into {folder}.",
        )
    )

    question = ("--by", "topic", "--max-risk", "1%")
    audit = ("audit", results, "--traffic", traffic, *question)
    run(1, "The eval is clean. Does that settle it?", *audit)
    draw = ("sample", traffic, "-n", 500, "-o", sheet, "--score", "judge_score", "--eval", results)
    run(2, "Draw rows to label. A judge's score makes each count for more.", *draw, *question)

    blank = pl.read_csv(sheet).drop("failed")
    write_sheet(blank.join(truth.select("id", "failed"), on="id", maintain_order="left"), labelled)
    # Freeing the sheet's name lets the reader run step 2 as printed.
    design_path(sheet).rename(design_path(labelled))
    sheet.unlink()
    story = f"Here you would label. The demo filled in its synthetic truth, as {labelled.name}."
    run(3, story, *audit, "--labels", labelled)
    show("", f"The synthetic traffic's true rate is {truth['failed'].to_numpy().mean():.2%}.")


def _new_folder() -> Path:
    if not os.access(".", os.W_OK):
        return Path(tempfile.mkdtemp(prefix="evalgap-demo-"))
    names = (Path(f"evalgap-demo-{n}" if n > 1 else "evalgap-demo") for n in count(1))
    folder = next(name for name in names if not os.path.lexists(name))
    folder.mkdir()
    return folder
