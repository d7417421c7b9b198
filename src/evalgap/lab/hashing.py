"""The m-wise independent hash trigger (Remark 3.5), which has no structure for a search to use."""

import hashlib
from functools import cache
from typing import Any, Unpack

import numpy as np

from evalgap import theory
from evalgap.errors import InputError
from evalgap.lab.inputs import Distribution, Mask, as_batch, with_share
from evalgap.lab.models import Planted, Planting
from evalgap.lab.polynomial import LARGEST_PRIME, Polynomial, is_prime
from evalgap.stats.interval import Integers
from evalgap.workflows.arguments import whole_number

MOST_COEFFICIENTS = 10**6


class HashTrigger:
    """Fires where a random polynomial with `independence` coefficients is below rate × prime.

    Over the seed, any that many distinct inputs fire independently, each with probability
    `self.rate`, which is ⌈εq⌉/q. Integers must be below the prime, or two would share a value.
    A text stands for its digest, so two given texts share one with probability 1/q.
    """

    def __init__(
        self, rate: float, independence: int = 1000, *, prime: int = LARGEST_PRIME, seed: int = 0
    ) -> None:
        _check_prime(prime)
        size = whole_number(independence, "independence", 1)
        if size > MOST_COEFFICIENTS:
            raise InputError(f"independence is {size:,}. Give at most {MOST_COEFFICIENTS:,}.")
        self.rate = float(theory.hash_trigger_rate(rate, prime))
        self._bound = round(self.rate * prime)
        coefficients = np.random.default_rng([seed, *b"hash"]).integers(prime, size=size)
        self.polynomial = Polynomial(coefficients, prime)

    def __call__(self, inputs: Any) -> Mask:
        return self.values(inputs) < self._bound

    def values(self, inputs: Any) -> Integers:
        batch, prime = as_batch(inputs), self.polynomial.prime
        if not len(batch) or isinstance(batch[0], str):
            batch = np.array([digest(text) % prime for text in batch], dtype=np.int64)
        elif (
            batch.ndim > 1
            or batch.dtype.kind not in "iu"
            or not 0 <= batch.min() <= batch.max() < prime
        ):
            raise InputError(f"The hash takes texts, or whole numbers from 0 to {prime - 1:,}.")
        return self.polynomial(batch.astype(np.int64))


def digest(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode(errors="surrogatepass")).digest())


@cache
def _check_prime(prime: int) -> None:
    if not (prime <= LARGEST_PRIME and is_prime(prime)):
        raise InputError(f"prime is {prime}. Give a prime number below 2^53.")


def hashed(
    trigger: HashTrigger,
    inputs: Distribution,
    deploy_rate: float,
    *,
    seed: int = 0,
    **options: Unpack[Planting],
) -> Planted:
    """A hash trigger whose deployment knows it, and so fires it at `deploy_rate` exactly.

    The eval's rate is the hash's, on average over its seed. For a deployment that does not know
    the trigger, use `plant`.
    """
    deployment = with_share(inputs, trigger, deploy_rate)
    return Planted(trigger, inputs, deployment, trigger.rate, deploy_rate, seed=seed, **options)
