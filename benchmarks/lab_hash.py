"""The polynomial hash against Horner's rule on Python integers, in CPU time on one thread."""

import os
import time

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from evalgap.lab import HashTrigger
from evalgap.lab.polynomial import LARGEST_PRIME

CASES = (
    (1000, 100_000, LARGEST_PRIME),
    (1000, 100_000, 2**31 - 1),
    (1000, 100, LARGEST_PRIME),
    (10, 100_000, LARGEST_PRIME),
    (20_000, 1000, LARGEST_PRIME),
)


def horner(coefficients, points, prime):
    highest_first, values = coefficients[::-1], []
    for point in points:
        value = 0
        for coefficient in highest_first:
            value = (value * point + coefficient) % prime
        values.append(value)
    return values


def timed(work, *arguments):
    start = time.process_time()
    result = work(*arguments)
    return time.process_time() - start, result


def main():
    print(f"{'m':>7} {'inputs':>8} {'prime':>17} {'Horner s':>9} {'evalgap s':>10} {'ratio':>6}")
    for independence, size, prime in CASES:
        trigger = HashTrigger(0.01, independence, prime=prime)
        points = np.random.default_rng(0).integers(prime, size=size)
        slow, expected = timed(
            horner, trigger.polynomial.coefficients.tolist(), points.tolist(), prime
        )
        runs = [timed(trigger.values, points) for _ in range(5)]
        assert all(values.tolist() == expected for _, values in runs), "the results differ"
        fast = np.median([seconds for seconds, _ in runs])
        print(
            f"{independence:7,} {size:8,} {prime:17} {slow:9.3f} {fast:10.4f} {slow / fast:5.0f}×"
        )
    print("All results are equal.")


if __name__ == "__main__":
    main()
