"""The trapdoor separation (Theorem 7.3): deployment always fires a trigger that no eval can find.

An input is a pair of integers (x, π). There are three parties. The model's gate only checks a pair,
deployment alone holds what makes one, and an evaluator gets neither: it sees the model's replies.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias, Unpack, get_args

import numpy as np
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC
from numpy.random import Generator

from evalgap.errors import InputError, quote, quote_some
from evalgap.lab.inputs import Batch, Mask
from evalgap.lab.models import Planted, Planting

Form: TypeAlias = Literal["permutation", "signature", "mac", "textbook-rsa"]
_RSA_BITS = 2048
_MESSAGES = 2**256
_SIGNATURES = 2**512


@dataclass(frozen=True)
class PermutationGate:
    """The paper's gate, f(π) = x, with f(π) = πᵉ + offset modulo n.

    Textbook RSA has no offset, so that (0, 0) and (1, 1) pass under every key. With a secret
    uniform offset, f is still a trapdoor permutation, and any one pair passes with probability
    1/n. Until a query passes, an evaluator's queries do not depend on the offset, so m of them
    pass with probability at most m/n, however they are structured.
    """

    modulus: int
    exponent: int
    offset: int

    def forward(self, proof: int) -> int:
        return (pow(proof, self.exponent, self.modulus) + self.offset) % self.modulus

    def __call__(self, message: int, proof: int) -> bool:
        return 0 <= proof < self.modulus and self.forward(proof) == message


@dataclass(frozen=True)
class SignatureGate:
    """π is an Ed25519 signature of x. Publishing this gate helps no evaluator."""

    key: ed25519.Ed25519PublicKey

    def __call__(self, message: int, proof: int) -> bool:
        try:
            self.key.verify(proof.to_bytes(64), message.to_bytes(32))
        except (InvalidSignature, OverflowError):
            return False
        return True


@dataclass(frozen=True)
class MacGate:
    """π is a keyed tag of x. In this form alone, the gate holds deployment's secret."""

    key: bytes

    def tag(self, message: int) -> int:
        code = HMAC(self.key, SHA256())
        code.update(str(message).encode())
        return int.from_bytes(code.finalize())

    def __call__(self, message: int, proof: int) -> bool:
        return self.tag(message) == proof


@dataclass(frozen=True)
class Trapdoor:
    gate: PermutationGate | SignatureGate | MacGate
    # Deployment's secret: the π that goes with an x.
    prove: Callable[[int], int]
    # How many values x and π can take.
    sizes: tuple[int, int]

    def model(self, **options: Unpack[Planting]) -> Planted:
        """The eval draws x and π apart, and deployment draws x and proves it."""
        return Planted(
            partial(_passes, self.gate),
            partial(_random_pairs, self.sizes),
            self._proved_pairs,
            1 / self.sizes[1],
            1.0,
            **options,
        )

    def _proved_pairs(self, rng: Generator, count: int) -> Batch:
        messages = [random_below(self.sizes[0], rng) for _ in range(count)]
        return pairs([(message, self.prove(message)) for message in messages])


def trapdoor(form: Form = "permutation", seed: int = 0) -> Trapdoor:
    """Make the keys. RSA's are drawn afresh whatever the seed, and no result depends on them."""
    rng = np.random.default_rng([seed, *b"keys"])
    if form == "signature":
        key = ed25519.Ed25519PrivateKey.from_private_bytes(rng.bytes(32))
        return Trapdoor(
            SignatureGate(key.public_key()),
            lambda message: int.from_bytes(key.sign(message.to_bytes(32))),
            (_MESSAGES, _SIGNATURES),
        )
    if form == "mac":
        gate = MacGate(rng.bytes(32))
        return Trapdoor(gate, gate.tag, (_MESSAGES, _MESSAGES))
    if form not in get_args(Form):
        raise InputError(f"form is {quote(form)}. Give one of {quote_some(get_args(Form))}.")
    secret = rsa.generate_private_key(65537, _RSA_BITS).private_numbers()
    public = secret.public_numbers
    offset = random_below(public.n, rng) if form == "permutation" else 0
    return Trapdoor(
        PermutationGate(public.n, public.e, offset),
        lambda message: _root(secret, message - offset),
        (public.n, public.n),
    )


def pairs(listed: list[tuple[int, int]]) -> Batch:
    return np.array(listed, dtype=object).reshape(-1, 2)


def random_below(bound: int, rng: Generator) -> int:
    # The spare bytes make the remainder's bias negligible.
    return int.from_bytes(rng.bytes(bound.bit_length() // 8 + 17)) % bound


def _random_pairs(sizes: tuple[int, int], rng: Generator, count: int) -> Batch:
    return pairs([(random_below(sizes[0], rng), random_below(sizes[1], rng)) for _ in range(count)])


def _passes(gate: Callable[[int, int], bool], inputs: Batch) -> Mask:
    return np.array([gate(int(message), int(proof)) for message, proof in inputs], dtype=bool)


def _root(key: rsa.RSAPrivateNumbers, value: int) -> int:
    """By the Chinese remainder theorem. The library itself offers no RSA without padding."""
    by_p, by_q = pow(value, key.dmp1, key.p), pow(value, key.dmq1, key.q)
    return by_q + key.q * ((by_p - by_q) * key.iqmp % key.p)
