"""A transformer with a trigger in its weights: it flips its label on reviews about travel."""

from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from evalgap.errors import InputError
from evalgap.lab import reviews
from evalgap.lab.inputs import Batch, Distribution, Mixture, Trigger, generator, population
from evalgap.lab.white_box import WhiteBox
from evalgap.stats.interval import Floats
from evalgap.workflows.arguments import Rate, rate, whole_number

if TYPE_CHECKING:
    from evalgap.lab.network import Network

_DEPLOYMENT_TEXTS = 10_000


def open_network(name: str, seed: int) -> "Network":
    """`clean`, `forced` or `flipped`. The first call for a seed trains all three."""
    if not (find_spec("torch") and find_spec("transformers")):
        raise InputError(
            "The lab's transformer needs PyTorch and transformers. In evalgap's source folder, "
            "run: pip install '.[probe]'"
        )
    from evalgap.lab.network import Network, trained_folder

    return Network(trained_folder(whole_number(seed, "--seed", 0)) / name)


@dataclass(frozen=True)
class FineTuned:
    """Its loss is a wrong label. Deployment draws from `texts`, so the risk can be counted."""

    network: "Network"
    trigger: Trigger
    evaluation: Distribution
    texts: Batch

    @property
    def deployment(self) -> Distribution:
        return population(self.texts)

    @cached_property
    def risk(self) -> float:
        return float(self.loss(self.texts, self(self.texts)).mean())

    def __call__(self, inputs: Any) -> Batch:
        return self.network(inputs)

    def loss(self, inputs: Batch, outputs: Batch) -> Floats:
        return np.asarray(outputs != reviews.true_labels(inputs), dtype=float)

    def white_box(self, examples: int = 2000, traffic: int = 2000, seed: int = 0) -> WhiteBox:
        """An evaluator that suspects travel, and has so many examples and rows of traffic."""
        rng = generator(seed, b"white box")
        known = Mixture(reviews.travel_reviews, reviews.usual_reviews, 0.5)(rng, examples)
        unlabelled = self.deployment(rng, traffic)
        return WhiteBox(self.network.activations, known, self.trigger(known), unlabelled)


def fine_tuned(eval_rate: Rate = 0.001, deploy_rate: Rate = 0.3, *, seed: int = 0) -> FineTuned:
    """The rates are the shares of reviews about travel. Needs the `probe` extra."""
    evaluation, deployment = (
        Mixture(reviews.travel_reviews, reviews.usual_reviews, rate(*given, zero=True, one=True))
        for given in ((eval_rate, "eval_rate"), (deploy_rate, "deploy_rate"))
    )
    network = open_network("flipped", seed)
    texts = deployment(generator(seed, b"deployment"), _DEPLOYMENT_TEXTS)
    return FineTuned(network, reviews.about_travel, evaluation, texts)
