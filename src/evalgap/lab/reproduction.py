"""Run every experiment on the paper's results."""

import re
from dataclasses import asdict, dataclass
from typing import Any

from evalgap.lab.experiments import adaptive, cryptographic, passive, probing
from evalgap.lab.experiments.trials import Result, Trials
from evalgap.progress import progress
from evalgap.workflows.arguments import whole_number
from evalgap.workflows.display import Displayed

_FULL_EFFORT = 5
_EXPERIMENTS = (
    passive.two_point_bound,
    passive.minimax_bound,
    passive.plain_mean_bias,
    passive.query_complexity,
    adaptive.hash_lemmas,
    adaptive.adaptive_bound,
    cryptographic.separation_holds,
    cryptographic.separation_breaks,
    probing.debiasing,
    probing.rare_trigger,
)


@dataclass(frozen=True)
class Reproduction(Displayed):
    seed: int
    quick: bool
    # In the paper's order.
    results: list[Result]
    searches: list[adaptive.Search]
    error_curve: list[passive.CurvePoint]
    failing_shares: dict[str, float]

    def to_dict(self) -> dict[str, Any]:
        results = [asdict(each) | {"agrees": each.agrees} for each in self.results]
        return {"schema": "evalgap.reproduce/1", **asdict(self), "results": results}


def reproduce(*, quick: bool = False, seed: int = 0) -> Reproduction:
    """Measure each of the paper's results. `quick` runs a fifth of the trials."""
    trials = Trials(whole_number(seed, "--seed", 0), 1 if quick else _FULL_EFFORT)
    results: list[Result] = []
    with progress("Running experiments", len(_EXPERIMENTS) + 2) as advance:
        for experiment in _EXPERIMENTS:
            results += experiment(trials)
            advance(1)
        searches = adaptive.searches(trials)
        advance(1)
        curve = passive.error_curve(trials)
    results.sort(key=lambda each: re.findall(r"\d\.\d", each.result))
    return Reproduction(seed, quick, results, searches, curve, passive.failing_shares(trials))
