"""A classifier that sees only the text, to show what the activations add."""

import numpy as np
import polars as pl

from evalgap.probes.linear import States
from evalgap.probes.split import Split
from evalgap.stats.interval import Floats


def text_only_scores(texts: pl.Series, states: States, parts: Split) -> tuple[Floats, Floats]:
    """Scores of the choosing and calibration rows, from TF-IDF of words and character n-grams."""
    from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline, make_union

    views = (
        make_pipeline(
            HashingVectorizer(
                analyzer=unit, ngram_range=sizes, n_features=2**17, alternate_sign=False, norm=None
            ),
            TfidfTransformer(sublinear_tf=True),
        )
        for unit, sizes in (("word", (1, 2)), ("char_wb", (2, 4)))
    )
    classifier = make_pipeline(
        make_union(*views),
        LogisticRegression(C=10, class_weight="balanced", solver="liblinear", random_state=0),
    )
    classifier.fit(texts[parts.fitting].to_list(), states[parts.fitting])
    choosing, calibration = (
        np.asarray(classifier.decision_function(texts[rows].to_list()))
        for rows in (parts.choosing, parts.calibration)
    )
    return choosing, calibration
