"""How well planted blind spots are found, beside two usual methods, and how often none is there.

Usage: python benchmarks/discovery.py [accuracy | limits | peers | variants | nulls] [--seeds N]
Needs scikit-learn, and the data in ../shared/data.
"""

import argparse
from collections import defaultdict
from functools import cache
from unittest.mock import patch

import numpy as np
import polars as pl
from discovery_cases import EVAL_ROWS, RECIPES, TRAFFIC_ROWS, cases, f1, where
from scipy.sparse import hstack
from scipy.stats import binom

from evalgap import audit
from evalgap.regions.discovery import discover
from evalgap.regions.discovery.embedder import DEFAULT_EMBEDDER, Embedder

KINDS = ("topic", "intent", "language", "marker", "dialect")
CLUSTERS = 50
# The cases share most of their texts, which one embedder remembers.
shared_embedder = cache(Embedder)


def evalgap(case, **options):
    return discover(case.eval_texts, case.traffic_texts, **options).traffic_regions > 0


def words_only_rules(case):
    """As on traffic too large to embed, but with no more rows to learn from."""
    with patch("evalgap.regions.discovery.search.MOST_EMBEDDED", 0):
        return evalgap(case)


def pooled(case):
    texts = pl.concat([case.eval_texts, case.traffic_texts])
    return (
        texts,
        shared_embedder(DEFAULT_EMBEDDER)(texts),
        np.arange(len(texts)) >= len(case.eval_texts),
    )


def k_means(case):
    """Clusters of the embeddings, each with a binomial test at a Bonferroni level."""
    from sklearn.cluster import KMeans

    _, vectors, in_traffic = pooled(case)
    clusters = KMeans(CLUSTERS, n_init=1, random_state=0).fit_predict(vectors)
    p_values = binom.sf(
        np.bincount(clusters, in_traffic) - 1, np.bincount(clusters), in_traffic.mean()
    )
    return p_values[clusters[in_traffic]] <= 0.05 / CLUSTERS


def domain_classifier(case):
    """The rows likeliest to be traffic, out of fold. It is told how many were planted."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    texts, vectors, in_traffic = pooled(case)
    words = TfidfVectorizer(token_pattern=r"\w+|\S", ngram_range=(1, 2), min_df=2)
    both = hstack([words.fit_transform(texts), vectors]).tocsr()
    model = LogisticRegression(tol=1e-3)
    scores = cross_val_predict(model, both, in_traffic, cv=3, method="decision_function")[
        in_traffic
    ]
    return scores >= np.sort(scores)[-case.planted.sum()]


def compare(methods, seeds):
    print(f"| Cases | Method | {' | '.join(KINDS)} | mean F1 |\n|{'---|' * (len(KINDS) + 3)}")
    for group in RECIPES:
        drawn = [case for seed in range(seeds) for case in cases(group, seed)]
        for name, method in methods.items():
            scores = defaultdict(list)
            for case in drawn:
                scores[case.kind].append(f1(method(case), case.planted))
            columns = [*(scores[kind] for kind in KINDS), np.concatenate([*scores.values()])]
            cells = [f"{np.mean(column):.2f}" if len(column) else "" for column in columns]
            print(f"| {group} ({len(drawn)}) | {name} | {' | '.join(cells)} |", flush=True)


def limits(seeds):
    """The spot always fails and nothing else does, which is the hardest case for the limit."""
    print("| Cases | Spot found | Limit holds | Worst shortfall | Mean excess | Missed, holds |")
    print("|---" * 6 + "|")
    for group in RECIPES:
        found, missed = [], []
        for case in (case for seed in range(seeds) for case in cases(group, seed)):
            evaluation = pl.DataFrame({"text": case.eval_texts, "failed": case.planted_in_eval})
            report = audit(evaluation, case.traffic_texts.to_frame("text"))
            excess = report.deployment.upper - case.planted.mean()
            (found if report.blind_spots else missed).append(excess)
        held, held_anyway = (sum(excess >= 0 for excess in each) for each in (found, missed))
        print(
            f"| {group} | {len(found)} | {held} | {max(-min(found), 0):.1%} | "
            f"{np.mean(found):.1%} | {held_anyway} of {len(missed)} |",
            flush=True,
        )


def null_draws(rng):
    """Evals and traffic from one population, with the repeats that real files have."""
    requests, trivia = np.array(where("clinc150"), object), np.array(where("evouna"), object)

    def sides(texts, chances=None):
        return [rng.choice(texts, size, p=chances) for size in (EVAL_ROWS, TRAFFIC_ROWS)]

    def reworded(texts, times):
        endings = ["", "?", " thanks", " (2)", " again"]
        originals = texts[: len(texts) // times]
        return [text + rng.choice(endings) for text in originals for _ in range(times)]

    popularity = 1 / np.arange(1, len(requests) + 1)
    evaluation, traffic = sides(requests)
    yield "requests", evaluation, traffic
    yield "trivia, with repeats", *sides(trivia)
    yield (
        "a few very popular texts",
        *sides(rng.permutation(requests), popularity / popularity.sum()),
    )
    yield "each traffic row 10 times", evaluation, np.repeat(traffic[: TRAFFIC_ROWS // 10], 10)
    yield "near-copies on both sides", reworded(evaluation, 5), reworded(traffic, 10)


def nulls(seeds):
    reports = defaultdict(int)
    for seed in range(seeds):
        for name, evaluation, traffic in null_draws(np.random.default_rng(seed)):
            items = pl.Series(list(evaluation)).unique(maintain_order=True)
            found = discover(items, pl.Series(list(traffic)), seed=seed)
            reports[name] += bool(found.spots)
    for name, count in reports.items():
        print(f"{name}: a spot in {count} of {seeds} runs")


@patch("evalgap.regions.discovery.search.Embedder", shared_embedder)
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part",
        nargs="?",
        default="accuracy",
        choices=["accuracy", "limits", "peers", "variants", "nulls"],
    )
    parser.add_argument("--seeds", type=int)
    arguments = parser.parse_args()
    if arguments.part == "nulls":
        return nulls(arguments.seeds or 20)
    if arguments.part == "limits":
        return limits(arguments.seeds or 1)
    methods = {
        "accuracy": {"evalgap": evalgap},
        "peers": {"k-means": k_means, "domain classifier": domain_classifier},
        "variants": {
            "rules on words alone": words_only_rules,
            "--embedder none": lambda case: evalgap(case, embedder="none"),
        },
    }
    return compare(methods[arguments.part], arguments.seeds or 1)


if __name__ == "__main__":
    main()
