"""Coverage, width and time of the probe basis's intervals.

Usage: python benchmarks/probe_interval.py [RUNS] [JUDGES.parquet]
The optional table has the truth in `failed`, and 0/1 verdicts in columns named judge_*.
"""

import sys
import time
from itertools import product

import numpy as np
import polars as pl

from evalgap.stats.probe import probe_bound
from evalgap.stats.probe_evidence import Calibration, TrafficFlags
from evalgap.stats.probe_latent import EvalItems

RUNS = int(sys.argv[1]) if len(sys.argv) > 1 else 200
rng = np.random.default_rng(0)


def draw(s, f, rows, labelled_rate, traffic_rows, rate):
    positives = rng.binomial(rows, labelled_rate)
    negatives = rows - positives
    return (
        Calibration(rng.binomial(positives, s), positives, rng.binomial(negatives, f), negatives),
        TrafficFlags.of_counts(rng.binomial(traffic_rows, f + rate * (s - f)), traffic_rows),
    )


def draw_items(s, f, rows, share, l0, l1):
    state = rng.random(rows) < share
    flags, losses = (rng.random(rows) < np.where(state, *each) for each in ((s, f), (l1, l0)))
    return EvalItems(flags, losses)


def limits(evidence):
    risks = [probe_bound(*each).risk for each in evidence]
    return np.array([(risk.lower, risk.upper) for risk in risks])


def bonferroni(calibration, traffic):
    q, s, f = (
        rate.interval(0.025 / 3)
        for rate in (traffic.flag_rate, calibration.sensitivity, calibration.false_positive_rate)
    )
    return (q.lower - f.upper) / (s.upper - f.upper), (q.upper - f.lower) / (s.lower - f.lower)


def summary(found, truth):
    lower, upper = np.clip(found, 0, 1).T
    return (
        f"mean width {np.mean(upper - lower):.4f}, upper limit too low {np.mean(upper < truth):.1%}"
        f", lower too high {np.mean(lower > truth):.1%}"
    )


def widths():
    print("Sensitivity 0.77, specificity 0.99, 3,000 rows at 3.4%, 10,000 traffic rows at 14%")
    evidence = [draw(0.77, 0.01, 3000, 0.034, 10_000, 0.14) for _ in range(2 * RUNS)]
    print("  evalgap:   ", summary(limits(evidence), 0.14))
    print("  Bonferroni:", summary([bonferroni(*each) for each in evidence], 0.14))


def misses(gamma, rate, rows, runs):
    f = (1 - gamma) / 4
    lower, upper = limits(draw(f + gamma, f, rows, 0.3, 5000, rate) for _ in range(runs)).T
    return np.mean(upper < rate), np.mean(lower > rate)


def coverage():
    grid = list(product((0.2, 0.5, 0.8, 1), (0, 0.01, 0.1, 0.5, 0.9), (20, 200, 5000)))
    missed = np.array([misses(*setting, RUNS // 4) for setting in grid])
    print(f"{len(grid)} settings of γ, prevalence and calibration size, {RUNS // 4} runs each")
    print("  upper limit too low {:.2%}, lower too high {:.2%}".format(*missed.mean(axis=0)))
    # The worst of many noisy figures is too low, so it is measured again.
    for worst in np.argsort(-missed.sum(axis=1), kind="stable")[:2]:
        first, again = missed[worst].sum(), sum(misses(*grid[worst], 5 * RUNS))
        print(f"  {grid[worst]}: covered {1 - first:.1%}, in {5 * RUNS} new runs {1 - again:.1%}")


def real_judges(path):
    table = pl.read_parquet(path)
    failed = table["failed"].to_numpy().astype(float)
    # Weighting by the truth alone changes the failure rate and keeps each judge's errors.
    weights = np.where(failed, 0.15 / failed.sum(), 0.85 / (1 - failed).sum())
    print(f"Real judges: 2,000 rows at {failed.mean():.1%}, 5,000 traffic rows at 15%")
    for judge in table.select("^judge_.*$").cast(pl.Float64):
        flags, evidence = judge.to_numpy(), []
        for _ in range(RUNS):
            rows, traffic = rng.integers(len(table), size=2000), rng.choice(flags, 5000, p=weights)
            counted = TrafficFlags.of_counts(np.nansum(traffic), 5000, np.isnan(traffic).sum())
            evidence.append((Calibration.of_rows(flags[rows], failed[rows]), counted))
        print(f"  {judge.name}:", summary(limits(evidence), 0.15))


def latent_states():
    print("Latent state: 2,000 calibration rows, 3,000 eval items, 10,000 traffic rows")
    for s, f, in_eval, rate, l0, l1 in (
        (0.9, 0.1, 0.1, 0.5, 0, 1),
        (0.8, 0.05, 0.3, 0.5, 0.1, 0.7),
        (0.95, 0.01, 0.05, 0.3, 0.005, 0.4),
        (0.95, 0.01, 0, 0.3, 0.005, 0.4),
    ):
        found = limits(
            (*draw(s, f, 2000, 0.5, 10_000, rate), draw_items(s, f, 3000, in_eval, l0, l1))
            for _ in range(RUNS // 2)
        )
        print(f"  s={s} f={f} ε={in_eval} δ={rate} ℓ=({l0}, {l1}):", end=" ")
        print(summary(found, rate * l1 + (1 - rate) * l0))


def times():
    calibration, traffic = draw(0.9, 0.05, 2000, 0.5, 10_000, 0.3)
    items, turns = draw_items(0.9, 0.05, 3000, 0.2, 0.05, 0.5), rng.geometric(1 / 3, 3000)
    for name, evidence in {
        "judge": (traffic,),
        "judge, conversations": (TrafficFlags(rng.binomial(turns, 0.3), turns),),
        "latent state": (traffic, items),
        "latent state, fractional losses": (traffic, EvalItems(items.flags, rng.random(3000))),
    }.items():
        start = time.process_time()
        for _ in range(5):
            probe_bound(calibration, *evidence)
        print(f"CPU time, {name}: {(time.process_time() - start) * 200:.0f} ms")


if __name__ == "__main__":
    widths()
    coverage()
    if len(sys.argv) > 2:
        real_judges(sys.argv[2])
    latent_states()
    times()
