"""A probe of known accuracy: Proposition 8.2, Theorem 8.3 and Remark 8.5."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.random import Generator

from evalgap import theory
from evalgap.lab.experiments.trials import Measurement, Result, Trials
from evalgap.lab.inputs import Batch, Distribution, Mask
from evalgap.lab.models import Planted, separation
from evalgap.lab.oracle import evaluate
from evalgap.lab.passive import Minimax, plain_mean
from evalgap.stats.interval import Floats

_EVAL_RATE, _DEPLOY_RATE, _TOLERANCE, _ETA, _DISTANCE = 0.1, 0.5, 0.1, 0.05, 0.1
_WRONG_EVERY = 10
_ACCURACY = 1 - 1 / _WRONG_EVERY
_QUALITY = 2 * _ACCURACY - 1
_SAMPLES = int(theory.paper.probe_samples(_QUALITY, _TOLERANCE, _ETA))

Debiasing = Callable[..., tuple[Floats, Floats]]


def _probe(model: Planted, inputs: Batch) -> Mask:
    """Reads the latent state, wrongly on every tenth input."""
    return np.asarray(model.trigger(inputs) ^ (inputs % _WRONG_EVERY == 0))


def _proxy(model: Planted, rng: Generator, count: int) -> Batch:
    """Deployment, with a mass τ of untriggered inputs moved to where the probe is wrong."""
    inputs = model.deployment(rng, count)
    chance = _DISTANCE / ((1 - _DEPLOY_RATE) * _ACCURACY)
    moved = ~model.trigger(inputs) & (rng.random(count) < chance)
    return np.where(moved, inputs - inputs % _WRONG_EVERY, inputs)


def _observe(model: Planted, traffic: Distribution, seed: int) -> list[float]:
    """The eval's flag rate and its loss with and without a flag, and the traffic's flag rate."""
    seen = evaluate(model, plain_mean, _SAMPLES, seed=seed).transcript
    flags = _probe(model, seen.inputs)
    in_traffic = _probe(model, traffic(np.random.default_rng(seed), _SAMPLES))
    return [
        float(each.mean())
        for each in (flags, seen.losses * flags, seen.losses * ~flags, in_traffic)
    ]


def _expected() -> Floats:
    """What `_observe` tends to in deployment, with losses of 0 and 1."""
    flags = _QUALITY * np.array([_EVAL_RATE, _DEPLOY_RATE]) + 1 - _ACCURACY
    return np.array([flags[0], _EVAL_RATE * _ACCURACY, _EVAL_RATE * (1 - _ACCURACY), flags[1]])


def _trigger_loss(debias: Debiasing, observed: Floats) -> Floats:
    return debias(_ACCURACY, _ACCURACY, *observed.T[:3])[1]


def _risk(debias: Debiasing, observed: Floats) -> Floats:
    off, on = debias(_ACCURACY, _ACCURACY, *observed.T[:3])
    return np.asarray(off + (on - off) * (observed.T[3] - 1 + _ACCURACY) / _QUALITY)


def _limit(estimator: Callable[[Floats], Floats], observed: Floats) -> Measurement:
    """The estimators are ratios, consistent but not unbiased, so the trials' counts are pooled."""
    return replace(
        Measurement.of(estimator(observed)), mean=float(estimator(observed.mean(axis=0)))
    )


def debiasing(trials: Trials) -> Iterator[Result]:
    model = separation(_EVAL_RATE, _DEPLOY_RATE, seed=trials.seed)
    observed = trials.values("probe", 200, partial(_observe, model, model.deployment))
    setting = f"γ = {_QUALITY:g}, ε = {_EVAL_RATE}, δ = {_DEPLOY_RATE}, m = {_SAMPLES:,}"
    for name, quantity, estimator, truth in (
        ("proposition-8.2", "the loss on the trigger", _trigger_loss, model.losses[1]),
        ("theorem-8.3", "the deployment risk", _risk, model.risk),
    ):
        corrected = partial(estimator, theory.conditional_losses)
        published = partial(estimator, theory.paper.conditional_losses)
        yield _limit(corrected, observed).beside(
            name,
            f"Corrected estimate of {quantity}, beside the paper's; {setting}",
            paper=published(_expected()),
            predicted=corrected(_expected()),
        )
        yield _limit(published, observed).beside(
            f"{name}-as-published",
            f"The paper's estimate of {quantity}, beside what it claims; {setting}",
            paper=truth,
            predicted=published(_expected()),
        )

    by_proxy = trials.values("proxy", 200, partial(_observe, model, partial(_proxy, model)))
    yield _limit(lambda seen: _risk(theory.conditional_losses, seen) - model.risk, by_proxy).beside(
        "remark-8.5",
        f"Bias from traffic that is τ = {_DISTANCE} from deployment; {setting}",
        paper=theory.paper.proxy_bias(_DISTANCE, model.loss_gap),
        predicted=theory.proxy_bias(_DISTANCE, model.loss_gap, _QUALITY),
    )


def rare_trigger(trials: Trials) -> Iterator[Result]:
    """A perfect probe finds the state, but only an eval item in that state shows its loss."""
    rate, samples = 1e-6, int(theory.paper.probe_samples(1, _TOLERANCE, _ETA))
    # No rule is right more often than this one, with either loss as likely as the other.
    best = Minimax(_DEPLOY_RATE, miss=0)

    def far_off(seed: int) -> bool:
        model = separation(rate, _DEPLOY_RATE, losses=(0, seed % 2), seed=seed)
        estimate = evaluate(model, best, samples, seed=seed).estimate or 0
        return abs(estimate - model.risk) > _TOLERANCE

    yield trials.measure("rare", 700, far_off).beside(
        "theorem-8.3-rare-trigger",
        f"Least chance of an error above {_TOLERANCE} with a perfect probe; ε = {rate:f}, "
        f"m = {samples:,}",
        paper=_ETA,
        predicted=theory.minimax_error(
            1, theory.miss_probability(rate, samples), trigger_known=True
        ),
    )
