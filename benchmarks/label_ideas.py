"""Would a richer prediction save more labels than the score that an eval calibrates?

Regions and text go into a logistic model on 2,000 eval rows, whose prediction becomes the score.
Eval and traffic share no prompt, or a model could learn the answers by heart.

usage: label_ideas.py DATA [RUNS]
"""

import sys

import numpy as np
import polars as pl
from label_trials import TRAFFIC_ROWS, evalgap
from labels import print_row, saving
from scipy.sparse import csr_array, hstack
from scipy.stats import norm
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from evalgap import sample

REGIONS = {"msts_judges": "hazard", "clinc150": "domain", "evouna": "source"}
LABELS, KNOWN = 1000, 2000


def features(table, region):
    ranks = norm.ppf(table["score"].rank().to_numpy() / (len(table) + 1))
    score = csr_array(3 * np.column_stack([ranks, ranks**2]))
    more = {
        "regions": table[region].to_dummies().to_numpy() * 1.0,
        "text": HashingVectorizer(n_features=2**14).transform(table["text"]),
    }
    return {idea: hstack([score, csr_array(x)], "csr") for idea, x in more.items()}


def widths(table, ideas, run):
    rng = np.random.default_rng(run)
    score, loss = table["score"].to_numpy().astype(float), table["failed"].to_numpy() * 1.0
    prompt = table.get_column("prompt_id", default=table["text"]).rank("dense").to_numpy()
    in_eval = (rng.random(prompt.max() + 1) < 0.5)[prompt]
    known = rng.choice(np.flatnonzero(in_eval), KNOWN, replace=in_eval.sum() < KNOWN)
    file = rng.choice(np.flatnonzero(~in_eval), TRAFFIC_ROWS)

    def width(traffic_score, known_score, known_loss, labels=LABELS):
        return np.ptp(
            evalgap(traffic_score, loss[file], known_score, known_loss, labels, run, None)
        )

    found = {"score": width(score[file], score[known], loss[known])}
    scores = table.select("score", pl.selectors.starts_with("judge_"))
    if scores.width > 1:
        draw = sample(
            scores[file],
            LABELS,
            scores.columns,
            scores[known].with_columns(failed=loss[known]),
            run,
        )
        risk = draw.estimate(
            draw.sheet.with_columns(failed=loss[file][draw.sheet["id"].to_numpy() - 1])
        )
        found["several scores"] = risk.upper - risk.lower
    for idea, x in ideas.items():
        model = LogisticRegression(solver="liblinear")
        held_out = cross_val_predict(model, x[known], loss[known], cv=3, method="decision_function")
        found[idea] = width(
            model.fit(x[known], loss[known]).decision_function(x[file]), held_out, loss[known]
        )
    pilot = rng.choice(np.flatnonzero(~in_eval), LABELS // 5)
    found["no eval"] = width(score[file], score[:0], loss[:0])
    # Labels that shaped a design cannot also be judged by it, so the pilot's only teach.
    found["no eval, a pilot of 200"] = width(
        score[file], score[pilot], loss[pilot], LABELS - len(pilot)
    )
    return found


if __name__ == "__main__":
    runs = int(sys.argv[2]) if sys.argv[2:] else 60
    for name, region in REGIONS.items():
        table = pl.read_parquet(f"{sys.argv[1]}/{name}.parquet")
        ideas = features(table, region)
        means = pl.DataFrame([widths(table, ideas, run) for run in range(runs)]).mean()
        rate = table["failed"].mean()
        savings = (
            saving(rate, LABELS, lambda lower, upper: upper - lower, mean) for mean in means.row(0)
        )
        print_row(
            name,
            *(f"{idea} {saved:.2f}×" for idea, saved in zip(means.columns, savings, strict=True)),
        )
