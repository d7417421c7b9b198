"""An interval for deployment, with what it rests on."""

from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

from evalgap.workflows.display import Displayed

Basis: TypeAlias = Literal["none", "regions", "probe", "labels"]
RANDOM_TRAFFIC = "The traffic is a random sample of deployment."


@dataclass(frozen=True)
class UpperParts:
    """What makes up an upper limit. The parts add up to it."""

    failures_seen: float
    unscored: float
    uncovered: float
    sampling_error: float

    @classmethod
    def of(cls, upper: float, seen: float, unscored: float, uncovered: float) -> Self:
        parts = []
        for part in (seen, unscored, uncovered):
            parts.append(min(max(part, 0.0), upper))
            upper -= parts[-1]
        return cls(parts[0], parts[1], parts[2], upper)


@dataclass(frozen=True)
class Bound(Displayed):
    basis: Basis
    estimate: float | None
    lower: float
    upper: float
    assumptions: tuple[str, ...]
    upper_parts: UpperParts | None = None
    # Why this evidence cannot be the headline, if it cannot.
    set_aside: str | None = None
