"""An interval for deployment, with what it rests on."""

from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

from evalgap.workflows.display import Displayed

Basis: TypeAlias = Literal["none", "regions", "probe", "labels"]


def traffic_assumption(proxy_distance: float | None = None) -> str:
    if proxy_distance:
        return f"The traffic is within {proxy_distance:g} of deployment, in total variation."
    return "The traffic is a random sample of deployment."


@dataclass(frozen=True)
class UpperParts:
    """What makes up an upper limit. The parts add up to it."""

    failures_seen: float
    unscored: float
    uncovered: float
    sampling_error: float
    proxy_distance: float = 0.0

    @classmethod
    def of(
        cls, upper: float, seen: float, unscored: float, uncovered: float, distance: float = 0
    ) -> Self:
        parts = []
        for part in (seen, unscored, uncovered, distance):
            parts.append(float(min(max(part, 0), upper)))
            upper -= parts[-1]
        return cls(parts[0], parts[1], parts[2], upper, parts[3])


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
