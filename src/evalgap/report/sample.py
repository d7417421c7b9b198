"""A draw, for the terminal."""

from pathlib import Path

from evalgap.figures import counted
from evalgap.readers.design import design_path
from evalgap.report.terminal import command, headed, show
from evalgap.workflows.draw import Draw, holds_prompts


def show_draw(draw: Draw, path: Path, audit_command: str) -> None:
    design, new = draw.design, draw.new_rows.height
    how = "at random"
    if not design.is_uniform:
        favoured = ["by score"] * bool(design.cuts) + ["by blind spot"] * design.has_blind_spots
        how = " and ".join(favoured) or "by score"
    if earlier := draw.sheet.height - new:
        how += f", on top of the {earlier:,} drawn before"
    task = "Fill in `failed` on every row: 1 for a failure, 0 for a pass. Then:"
    if holds_prompts(path):
        task = f"Run and score these in Inspect, with json_dataset({str(path)!r}). Then:"
    traffic = counted(design.traffic.rows, design.traffic.unit)
    show(
        f"Wrote {path}: {new:,} of {traffic}, drawn {how}.",
        f"Keep {design_path(path)} beside it: the audit needs it.",
        *(headed("Note:", note) for note in draw.notes_for(path)),
        headed("Next:", task),
        command(audit_command),
    )
