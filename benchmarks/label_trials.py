"""Seeded trials of one method of choosing and using labels. It runs in the peers' environment too.

usage: label_trials.py DATA METHOD RUNS CASE...   where a case is population:labels:known:mode
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pyarrow.parquet

TRAFFIC_ROWS = 20_000


def population(data, name):
    table = pyarrow.parquet.read_table(Path(data) / f"{name}.parquet", columns=["score", "failed"])
    return (table[column].to_numpy().astype(float) for column in ("score", "failed"))


def trial(scores, losses, known, useless, run):
    """Fresh traffic and a fresh eval. RandomState gives the same rows in every NumPy version."""
    random = np.random.RandomState(run)
    rows = random.randint(len(scores), size=TRAFFIC_ROWS + known)
    score = random.permutation(scores[rows]) if useless else scores[rows]
    return score[known:], losses[rows][known:], score[:known], losses[rows][:known]


def evalgap(score, loss, known_score, known_loss, labels, run, max_risk):
    import polars as pl

    from evalgap import sample

    results = (
        pl.DataFrame({"score": known_score, "failed": known_loss}) if len(known_loss) else None
    )
    draw = sample(pl.DataFrame({"score": score}), labels, "score", results, run, max_risk=max_risk)
    risk = draw.estimate(draw.sheet.with_columns(failed=loss[draw.sheet["id"].to_numpy() - 1]))
    return risk.lower, risk.upper


def prediction(score, known_score, known_loss):
    """What a careful user would give a peer: the score on [0, 1], calibrated where they can."""
    if not len(known_loss):
        return (score - score.min()) / np.ptp(score)
    from sklearn.isotonic import IsotonicRegression

    return IsotonicRegression(out_of_bounds="clip").fit(known_score, known_loss).predict(score)


def ppi_python(score, loss, known_score, known_loss, labels, *_):
    from ppi_py import ppi_mean_ci

    guess = prediction(score, known_score, known_loss)
    return np.ravel(ppi_mean_ci(loss[:labels], guess[:labels], guess[labels:], alpha=0.05))


def truescore(score, loss, known_score, known_loss, labels, *_):
    from truescore.correct import ppi_estimate

    found = ppi_estimate(
        prediction(score, known_score, known_loss), loss[:labels], np.arange(labels)
    )
    return found.low, found.high


def glide_py(score, loss, known_score, known_loss, labels, run, _):
    from glide.estimators import ASIMeanEstimator
    from glide.samplers import ActiveSampler

    guess = prediction(score, known_score, known_loss)
    doubt = np.sqrt(guess * (1 - guess))
    # Half uniform keeps a confident miss from getting a huge weight.
    doubt += doubt.mean() + 1e-9
    # Were a probability above 1, glide-py would call an optimiser that cannot take so many rows.
    while doubt.max() * labels > doubt.sum():
        doubt = np.minimum(doubt, 0.99 * doubt.sum() / labels)
    chance, picked = ActiveSampler().sample(doubt, labels, run)
    found = ASIMeanEstimator().estimate(np.where(picked == 1, loss, np.nan), guess, chance)
    return found.confidence_interval.lower_bound, found.confidence_interval.upper_bound


METHODS = {
    "evalgap": evalgap,
    "ppi-python": ppi_python,
    "truescore": truescore,
    "glide-py": glide_py,
}


def limits(data, method, runs, case):
    name, labels, known, mode = case.split(":")
    scores, losses = population(data, name)
    max_risk = {"certify": losses.mean() * 1.5, "reject": losses.mean() / 1.5}.get(mode)
    found = []
    for run in range(runs):
        inputs = trial(scores, losses, int(known), mode == "useless", run)
        try:
            found.append(METHODS[method](*inputs, int(labels), run, max_risk))
        except ValueError:
            if method == "evalgap":
                raise
            # A peer that refuses a sample has claimed nothing.
            found.append((0, 1))
    return np.nan_to_num(np.clip(found, 0, 1), nan=0).tolist()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    data, method, runs, *cases = sys.argv[1:]
    for case in cases:
        print(json.dumps(limits(data, method, int(runs), case)), flush=True)
