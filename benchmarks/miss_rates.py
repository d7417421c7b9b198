"""How often each limit misses in hard cases, with more runs than the tests can afford.

usage: miss_rates.py DATA [RUNS]
"""

import sys
from itertools import product

import numpy as np
import polars as pl
from label_trials import population
from labels import POPULATIONS, print_row
from scipy.stats import binom

from evalgap.stats.design import bands_of, design_strata, stratum_count
from evalgap.stats.score_model import score_cuts
from evalgap.stats.stratified import TrafficSample, separate_upper, stratified_upper
from evalgap.stats.weighted import weighted_interval

LEVEL = 0.025
FILES_AND_LABELS = ((50, 10), (50, 40), (200, 100), (2000, 300), (10_000, 5000))


def label_misses(scores, losses, rows, labels, runs, rng):
    """Of the exact upper and lower limits, and of a normal approximation's upper limit."""
    misses, truth = np.zeros(3), losses.mean()
    for _ in range(runs):
        file = rng.integers(len(scores), size=rows)
        cuts = score_cuts(scores[file])
        stratum, size = 2 * bands_of(scores[file], cuts), stratum_count(cuts)
        counts, unknown = np.bincount(stratum, minlength=size) * 1.0, np.zeros(size // 2)
        strata = design_strata(counts, labels, unknown, unknown)
        picked = rng.random(rows) < strata.probabilities[stratum]
        seen = losses[file][picked]
        found = weighted_interval(strata, stratum[picked], seen, seen, LEVEL)
        values = picked * losses[file] / strata.probabilities[stratum]
        normal = values.mean() + 1.96 * values.std() / np.sqrt(rows)
        misses += found.upper < truth, found.lower > truth, normal < truth
    return misses


def labels_table(data, runs, rng):
    populations = [tuple(population(data, name)) for name in POPULATIONS]
    for rate in (0.001, 0.5):
        losses = (np.arange(20_000) < 20_000 * rate) * 1.0
        populations.append((rng.normal(1.8 * losses), losses))
    changes = {"as it is": lambda s: s, "useless": rng.permutation, "reversed": np.negative}
    print_row("Score", "Upper too low", "worst", "Lower too high", "worst", "Normal, worst")
    for title, change in changes.items():
        cases = product(populations, FILES_AND_LABELS)
        misses = np.array(
            [label_misses(change(s), y, *sizes, runs, rng) for (s, y), sizes in cases]
        )
        mean, worst = misses.mean(axis=0) / runs, misses.max(axis=0) / runs
        print_row(
            title, *(f"{each:.1%}" for each in (mean[0], worst[0], mean[1], worst[1], worst[2]))
        )
    by_chance = binom.isf(0.05 / (6 * len(misses)), runs, LEVEL) / runs
    print(f"Limits that miss exactly 2.5% would show a worst case of up to {by_chance:.1%}.")


def regions_table(data, runs, rng):
    table = pl.read_parquet(f"{data}/clinc150.parquet")
    losses = table["failed"].to_numpy() * 1.0
    truth = losses.mean()
    print_row(
        "Regions", "Eval", "Traffic", "Mean upper", "Bonferroni's", "Too low", "Lower too high"
    )
    for column, items, rows in product(("domain", "intent"), (300, 3000), (2000, 100_000)):
        region = table[column].rank("dense").to_numpy().astype(int) - 1
        found = []
        for _ in range(runs // 4):
            seen = rng.integers(len(losses), size=items)
            counts = rng.multinomial(rows, np.bincount(region) / len(region))
            upper, rest = (
                stratified_upper(
                    region[seen], np.arange(items), each, TrafficSample(counts, rows), LEVEL
                )
                for each in (losses[seen], 1 - losses[seen])
            )
            split = separate_upper(region[seen], losses[seen], counts, LEVEL)
            found.append((upper, split, upper < truth, 1 - rest > truth))
        print_row(
            region.max() + 1, items, rows, *(f"{each:.1%}" for each in np.mean(found, axis=0))
        )


if __name__ == "__main__":
    for table in (labels_table, regions_table):
        table(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 500, np.random.default_rng(0))
