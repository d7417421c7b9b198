"""Regions from tags where the user names some, and otherwise from the text."""

from evalgap.readers.evaluation import Evaluation
from evalgap.readers.traffic import Traffic
from evalgap.regions.partition import Partition
from evalgap.regions.tagged import tagged_partition


def find_regions(evaluation: Evaluation, traffic: Traffic, confidence: float) -> Partition | None:
    if traffic.columns.by:
        return tagged_partition(evaluation, traffic, 1 - confidence)
    if have_text(evaluation, traffic):
        from evalgap.regions.discovered import discovered_partition

        return discovered_partition(evaluation, traffic, confidence)
    return None


def have_text(evaluation: Evaluation, traffic: Traffic) -> bool:
    return "text" in evaluation.records and traffic.has("text")
