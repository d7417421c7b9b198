"""The exact interval as an Inspect metric."""

from collections import defaultdict

import numpy as np
from inspect_ai.scorer import Metric, SampleScore, Value, metric

from evalgap.errors import InputError, quote
from evalgap.readers.logs.inspect import GRADES, judge_broke
from evalgap.stats.gaffke import mean_lower, mean_upper
from evalgap.stats.interval import tail_level
from evalgap.workflows.arguments import confidence_level

_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}


@metric(scores="unreduced")
def exact_interval(confidence: float = 0.95, items: int | None = None) -> Metric:
    """Limits on the mean score that hold at every sample size.

    The epochs of a sample are averaged and count as one item. An unscored epoch counts as 0 for
    the lower limit and as 1 for the upper.

    Args:
        confidence: How often the interval covers the true mean.
        items: How many samples the run has. Inspect hides errored and unscored samples from
            metrics, so that without this number the interval is of the scored ones alone.
    """
    level = tail_level(confidence_level(confidence))

    def interval(scores: list[SampleScore]) -> Value:
        by_item = defaultdict(list)
        for position, each in enumerate(scores):
            item = (position,) if each.sample_id is None else each.sample_id
            by_item[item].append(_number(each))
        epochs = max(map(len, by_item.values()), default=1)
        values = np.full((max(len(by_item), items or 0), epochs), np.nan)
        for row, known in zip(values, by_item.values(), strict=False):
            row[: len(known)] = known
        return {
            "exact_lower": mean_lower(np.nan_to_num(values, nan=0).mean(axis=1), level),
            "exact_upper": mean_upper(np.nan_to_num(values, nan=1).mean(axis=1), level),
        }

    return interval


def _number(sample: SampleScore) -> float:
    """Inspect's own conversion takes what it does not understand for 0."""
    score = sample.score
    if judge_broke(score.reason, score.explanation):
        return np.nan
    typed = str(score.value)
    try:
        number = float(GRADES.get(typed, _WORDS.get(typed.lower(), typed)))
    except ValueError:
        number = np.inf
    if number < 0 or number > 1:
        raise InputError(
            f"Sample {quote(sample.sample_id)} has the score {quote(typed)}. exact_interval needs "
            "C, P, I, N, yes, no or a number from 0 to 1. For a dictionary score, name its keys "
            "in the scorer's metrics."
        )
    return number
