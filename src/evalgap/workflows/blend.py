"""Several scores as one, weighted by what an eval shows of them.

The weights come from the eval alone, so the blend is a fixed function of a traffic row, and as
valid a guide for a draw as any other score.
"""

from dataclasses import replace

import numpy as np

from evalgap.errors import InputError
from evalgap.readers.columns import Columns, ScoreTerm
from evalgap.readers.evaluation import read_evaluation
from evalgap.readers.table import Table, names_of
from evalgap.stats.score_model import FAILURES_THAT_CHECK_A_SCORE


def fit_blend(
    tables: list[Table], columns: Columns, names: tuple[str, ...]
) -> tuple[ScoreTerm, ...]:
    from sklearn.linear_model import LogisticRegression

    scores = []
    for name in names:
        for table in tables:
            table.require(name, "--score")
        records = read_evaluation(tables, replace(columns, score=name), pool=True).records
        records = records.drop_nulls("loss")
        scores.append(np.ma.masked_invalid(records["score"].to_numpy()))
    failed = records["loss"].to_numpy() >= 0.5
    if min(failed.sum(), (~failed).sum()) < FAILURES_THAT_CHECK_A_SCORE:
        raise InputError(
            f"{names_of(tables)} needs {FAILURES_THAT_CHECK_A_SCORE} failures and as many passes "
            "to weigh several scores. Give one --score."
        )
    known = np.ma.column_stack(scores)
    usual, spread = known.mean(axis=0).filled(0), known.std(axis=0).filled(0) + 1e-12
    model = LogisticRegression(C=0.1).fit(((known - usual) / spread).filled(0), failed)
    terms = zip(names, (model.coef_[0] / spread).tolist(), usual.tolist(), strict=True)
    return tuple(ScoreTerm(*term) for term in terms)
