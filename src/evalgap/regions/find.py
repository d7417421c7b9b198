"""Regions from tags where the user names some."""

from evalgap.readers.evaluation import Evaluation
from evalgap.readers.traffic import Traffic
from evalgap.regions.partition import Partition
from evalgap.regions.tagged import tagged_partition


def find_regions(evaluation: Evaluation, traffic: Traffic, confidence: float) -> Partition | None:
    if traffic.columns.by:
        return tagged_partition(evaluation, traffic, 1 - confidence)
    return None
