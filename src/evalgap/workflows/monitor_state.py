"""What `monitor` keeps between runs: its settings, a few sums, and its place in the stream.

All three are replaced in one atomic write, so after a kill they still describe the same rows.
"""

import json
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

from evalgap.errors import InputError, quote
from evalgap.files import atomic
from evalgap.readers.stream import Bookmark
from evalgap.stats.sequential import TILTS, Tally

KIND = "evalgap.monitor-state"
_MOST_BYTES = 2**16


class Settings(BaseModel):
    """Named as the options are."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    max_risk: float
    confidence: float
    recent: int
    failed: tuple[str, ...]
    passed: tuple[str, ...]
    score: str | None
    threshold: float | None


class State(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    kind: Literal["evalgap.monitor-state"] = "evalgap.monitor-state"
    version: Literal[1] = 1
    settings: Settings
    bookmark: Bookmark
    tally: Tally

    def save(self, path: Path) -> None:
        with atomic(path) as scratch:
            scratch.write_text(self.model_dump_json(indent=1) + "\n", encoding="utf-8")

    def is_consistent(self) -> bool:
        tally, settings = self.tally, self.settings
        rows, loss, unscored = tally.totals
        return (
            (tally.max_risk, tally.confidence, tally.window)
            == (settings.max_risk, settings.confidence, settings.recent)
            and len(tally.growth) == len(tally.stakes) == len(TILTS)
            and bool(tally.marks)
            and 0 <= loss <= rows - unscored <= rows <= self.bookmark.read
        )


def load_state(path: Path, settings: Settings) -> State | None:
    """None if there is nothing to go on from."""
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES)
    except FileNotFoundError:
        content = b""
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give --state a file.") from error
    if not content:
        return None
    state = _parse(path, content)
    for name, value in settings:
        if (saved := getattr(state.settings, name)) != value:
            raise InputError(
                f"{path} was started with --{name.replace('_', '-')} {_shown(saved)}, and now it "
                f"is {_shown(value)}. Keep the settings, or start a new --state file."
            )
    return state


def _parse(path: Path, content: bytes) -> State:
    problem = "is not a monitor's state, or is damaged. Give --state another path to start again"
    try:
        stored = json.loads(content)
        if stored["kind"] == KIND and stored["version"] > 1:
            problem = "was written by a newer evalgap. Upgrade to go on from it"
        elif (state := State.model_validate(stored)).is_consistent():
            return state
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    raise InputError(f"{path} {problem}.")


def _shown(value: object) -> str:
    if value is None or value == ():
        return "unset"
    return quote(", ".join(value) if isinstance(value, tuple) else value)
