"""Exact evaluation of one polynomial at many points of a prime field.

Horner's rule takes one modular product per coefficient. Here the coefficients are cut into about
√m blocks of √m. One matrix product evaluates every block, and Horner's rule only joins them.
"""

import math

import numpy as np

from evalgap.stats.interval import Floats, Integers

# The largest prime below 2⁵³, so that a float holds any element exactly.
LARGEST_PRIME = 2**53 - 111

# A block's value is a sum of 3 × 64 products of an 18-bit and a 27-bit number. That stays below
# 2⁵³, so the matrix product is exact in floats, in whichever order it adds.
_LONGEST_BLOCK = 64
_POWER_BITS, _COEFFICIENT_BITS = 18, 27
_POWER_SHIFTS = _POWER_BITS * np.arange(3)[:, None, None]
_POINTS_AT_ONCE = 4096
# No composite number below 2⁶⁴ passes Miller and Rabin's test to all of these bases.
_WITNESSES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37)


def is_prime(number: int) -> bool:
    if number <= _WITNESSES[-1]:
        return number in _WITNESSES
    twos = ((number - 1) & (1 - number)).bit_length() - 1
    odd = (number - 1) >> twos
    return all(
        pow(base, odd, number) == 1
        or any(pow(base, odd << step, number) == number - 1 for step in range(twos))
        for base in _WITNESSES
    )


class Polynomial:
    """`coefficients[i]` multiplies xⁱ. They and the points lie in [0, prime)."""

    def __init__(self, coefficients: Integers, prime: int) -> None:
        self.coefficients, self.prime = coefficients, prime
        self._length = min(math.isqrt(len(coefficients) - 1) + 1, _LONGEST_BLOCK)
        blocks = np.append(coefficients, np.zeros(-len(coefficients) % self._length, np.int64))
        # Each piece of a power meets its coefficient already scaled to that piece's place.
        scaled = np.hstack(
            list(self._product(blocks.reshape(-1, self._length), 1 << _POWER_SHIFTS))
        )
        high, low = np.divmod(scaled[::-1], 1 << _COEFFICIENT_BITS)
        self._halves: Floats = np.vstack([high, low]).astype(float)

    def __call__(self, points: Integers) -> Integers:
        values = np.empty(len(points), np.int64)
        # Fresh memory for each batch of points would cost as much as the arithmetic.
        width = min(len(points), _POINTS_AT_ONCE)
        pieces, sums = np.empty((3, self._length, width)), np.empty((len(self._halves), width))
        for start in range(0, len(points), _POINTS_AT_ONCE):
            part = points[start : start + width]
            values[start : start + width] = self._evaluate(
                part, pieces[..., : len(part)], sums[:, : len(part)]
            )
        return values

    def _evaluate(self, points: Integers, pieces: Floats, sums: Floats) -> Integers:
        power = np.ones_like(points)
        for degree in range(self._length):
            pieces[:, degree] = (power >> _POWER_SHIFTS[:, 0]) & ((1 << _POWER_BITS) - 1)
            power = self._product(power, points)
        np.matmul(self._halves, pieces.reshape(-1, len(points)), out=sums)
        value = np.zeros_like(points)
        for high, low in zip(*sums.reshape(2, -1, len(points)), strict=True):
            # Reducing `high` first keeps its product's quotient small, however small the prime.
            upper = self._reduced(high.astype(np.int64))
            block = self._product(upper, np.int64(1 << _COEFFICIENT_BITS), low.astype(np.int64))
            value = self._product(value, power, block)
        return value

    def _product(
        self, left: Integers, right: Integers | np.int64, plus: Integers | int = 0
    ) -> Integers:
        """left·right + plus modulo the prime, for left below the prime and the others below 2⁵³.

        The quotient is below 2⁵³ and two roundings away from the truth, so it is off by at most 3.
        The remainder is then below 2⁵⁶ in size, and arithmetic modulo 2⁶⁴ gives it exactly.
        """
        quotient = (left * (right / self.prime)).astype(np.int64)
        return self._reduced(np.asarray(left * right - quotient * self.prime + plus))

    def _reduced(self, numbers: Integers) -> Integers:
        # NumPy vectorises division by a constant, but not the remainder.
        return numbers - numbers // self.prime * self.prime
