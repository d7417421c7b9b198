"""Labels saved, and how often each limit misses, for evalgap and its peers on the same inputs.

usage: labels.py DATA PEERS_PYTHON [RUNS [PART...]]   where a part is a method, "modes" or "closer"
"""

import json
import subprocess
import sys
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from label_trials import METHODS, population
from scipy.stats import binom, gmean

from evalgap.progress import progress
from evalgap.stats.interval import binomial_lower, binomial_upper

POPULATIONS = ("msts_judges", "wiki_toxicity", "clinc150", "evouna")
SIZES = (100, 300, 1000, 3000)
UNIFORM_SIZES = np.unique(np.geomspace(20, 30_000, 200).astype(int))


@cache
def uniform(rate, labels):
    """Clopper–Pearson, exactly: each outcome's chance, lower limit and upper limit."""
    failures = np.arange(binom.ppf(1e-9, labels, rate), binom.isf(1e-9, labels, rate) + 1)
    limits = (limit(failures, labels, 0.025) for limit in (binomial_lower, binomial_upper))
    return binom.pmf(failures, labels, rate), *limits


def saving(rate, labels, measure, value):
    """The uniform labels at which the mean of `measure` is `value`, over the labels used."""
    curve = [
        chance @ measure(*limits) for chance, *limits in (uniform(rate, n) for n in UNIFORM_SIZES)
    ]
    return np.exp(np.interp(-value, -np.array(curve), np.log(UNIFORM_SIZES))) / labels


def trials(data, python, method, runs, cases):
    script = Path(__file__).with_name("label_trials.py")
    names = [":".join(map(str, case)) for case in cases]
    command = [python, script, data, method, str(runs), *names]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE) as child,
        progress(method, len(cases)) as advance,
    ):
        found = [advance(1) or np.array(json.loads(line)).T for line in child.stdout]
    return dict(zip(cases, found, strict=True))


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main(data, peers_python, runs=500, *parts):
    rates = {name: list(population(data, name))[1].mean() for name in POPULATIONS}

    def report(title, found, labels, measure=lambda lower, upper: upper - lower):
        """`found` holds, for each population, the runs' weights and limits."""
        means = [weights @ measure(*limits) for weights, *limits in found]
        savings = [
            saving(r, labels, measure, m) for r, m in zip(rates.values(), means, strict=True)
        ]
        misses = np.array(
            [
                (w @ (upper < r), w @ (lower > r))
                for (w, lower, upper), r in zip(found, rates.values(), strict=True)
            ]
        )
        each = (f"{mean:.4f} ({saved:.2f}×)" for mean, saved in zip(means, savings, strict=True))
        print_row(
            title,
            labels,
            *each,
            f"{gmean(savings):.2f}×",
            *(f"{m:.1%}" for m in misses.max(axis=0)),
        )

    def report_trials(title, results, *case, **options):
        count = results[POPULATIONS[0], *case].shape[1]
        weights = np.full(count, 1 / count)
        report(
            title, [(weights, *results[name, *case]) for name in POPULATIONS], case[0], **options
        )

    print_row("Method", "n", *POPULATIONS, "Saving", "Upper too low", "Lower too high")
    print_row(*["---"] * 9)
    for labels in SIZES:
        report(
            "Clopper–Pearson, uniform", [uniform(rate, labels) for rate in rates.values()], labels
        )
    settings = {0: "score alone", 2000: "with the eval"}
    parts = parts or (*METHODS, "closer", "modes")
    for method in filter(METHODS.__contains__, parts):
        python = sys.executable if method == "evalgap" else peers_python
        results = trials(
            data, python, method, runs, list(product(POPULATIONS, SIZES, settings, ["plain"]))
        )
        for known, labels in product(settings, SIZES):
            report_trials(f"{method}, {settings[known]}", results, labels, known, "plain")

    if "closer" in parts:
        # Six times the runs, to tell a miss rate of 2.5% from one of 3%.
        cases = list(product(POPULATIONS, [1000], settings, ["plain"]))
        results = trials(data, sys.executable, "evalgap", 6 * int(runs), cases)
        for known, title in settings.items():
            report_trials(f"evalgap, {title}, closer", results, 1000, known, "plain")
    if "modes" not in parts:
        return
    measures = {
        "useless": lambda lower, upper: upper - lower,
        "certify": lambda _, upper: upper,
        "reject": lambda lower, _: -lower,
    }
    results = trials(
        data,
        sys.executable,
        "evalgap",
        runs,
        list(product(POPULATIONS, [1000], settings, measures)),
    )
    for mode, known in product(measures, settings):
        report_trials(
            f"evalgap, {mode}, {settings[known]}",
            results,
            1000,
            known,
            mode,
            measure=measures[mode],
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
