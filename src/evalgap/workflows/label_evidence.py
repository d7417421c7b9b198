"""The `labels` basis: what labels on traffic say of deployment."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from evalgap.errors import InputError, quote
from evalgap.readers.columns import Columns
from evalgap.readers.design import Design, checksums
from evalgap.readers.labels import Labels
from evalgap.readers.links import linked_groups
from evalgap.readers.traffic import Traffic
from evalgap.stats.interval import Floats, Interval
from evalgap.stats.picking import heaviest_conversation
from evalgap.stats.score_model import ScoreModel
from evalgap.stats.weighted import Strata, grouped_interval, weighted_interval
from evalgap.workflows.bound import Bound, UpperParts, traffic_assumption


def stored_strata(design: Design, doublings: int) -> Strata:
    rows, chances, log_odds = np.array(
        [[s.rows, s.probability, s.log_odds] for s in design.strata]
    ).T
    return Strata(rows, np.minimum(chances * 2.0**doublings, 1), ScoreModel(log_odds, design.trust))


def round_level(level: float, doublings: int) -> float:
    """The share of misses that a round may spend, so that looking after each one is safe.

    The first round fixes every later one: round k draws the rows whose random number is below
    2^k times their first probability. Each is a valid draw whether or not anyone chooses to label
    it, and the levels of k = 1, 2, … add up to that of the first. So by the union bound, whoever
    goes on until they like the result is misled at most twice as often as after one round.
    """
    return level / 2.0**doublings


def labels_bound(labels: Labels, level: float) -> Bound:
    interval, weights = _interval(labels, level), label_weights(labels)
    unknown = (labels.rows["high"] - labels.rows["low"]).to_numpy()
    blank = float(np.average(unknown, weights=weights)) if len(weights) else 0.0
    own_sample = "The labelled rows are a plain random sample of deployment, with none left out."
    return Bound(
        basis="labels",
        estimate=interval.estimate,
        lower=interval.lower,
        upper=interval.upper,
        assumptions=(
            "The labels are right, and are of the model in question.",
            traffic_assumption() if labels.design else own_sample,
        ),
        upper_parts=UpperParts.of(interval.upper, (interval.estimate or 0) * (1 - blank), blank, 0),
    )


def _interval(labels: Labels, level: float) -> Interval:
    rows, design = labels.rows, labels.design
    low, high = rows["low"].to_numpy(), rows["high"].to_numpy()
    groups = np.unique(rows["conversation"], return_inverse=True)[1]
    weights = label_weights(labels)
    # Where the draw did not space out a conversation's turns, the sample shows how many can come.
    heaviest = float(np.bincount(groups, weights).max(initial=labels.most_turns or 1))
    if design:
        level, strata = (
            round_level(level, design.doublings),
            stored_strata(design, design.doublings),
        )
        longest, chances = design.traffic.longest_conversation, strata.probabilities
        if longest == 1 and labels.most_turns is None:
            return weighted_interval(strata, rows["stratum"].to_numpy(), low, high, level)
        heaviest = max(heaviest, heaviest_conversation(longest, chances.min(), chances.max()))
    return grouped_interval(groups, weights, low, high, heaviest, level)


def in_conversations(labels: Labels, traffic: Traffic) -> Labels:
    """The labels, tied together as the traffic's rows are, where their draw did not do so."""
    unit, conversations, design = traffic.columns.unit, traffic.conversations, labels.design
    if design and design.traffic.longest_conversation >= traffic.longest_conversation:
        return labels
    if conversations is None and (unit == "turn" or labels.knows_conversations):
        return labels
    found = traffic.with_ids(labels.rows["id"].drop_nulls().to_list(), {"id": pl.col("id")})
    row_of = dict(zip(found["id"].cast(pl.String), found["row"], strict=True))
    rows = labels.rows["id"].replace_strict(row_of, default=None, return_dtype=pl.Int64)
    is_labelled = labels.rows["low"] == labels.rows["high"]
    if not labels.knows_conversations and rows.filter(is_labelled).has_nulls():
        raise InputError(
            f"{traffic.name} has conversations, and {labels.name} does not say which one each "
            f"label is of. Give it a conversation_id column, or the ids of the traffic's {unit}s."
        )
    if conversations is None:
        return labels
    own = pl.Series(conversations).gather(rows)
    groups = linked_groups([labels.rows["conversation"], own], len(rows))
    seen, turns_seen = np.unique(own.drop_nulls(), return_counts=True)
    # If no conversation is there in part, whole ones may have been drawn, and a long one missed.
    by_turn = design or (turns_seen < np.bincount(conversations)[seen.astype(int)]).any()
    most_turns = 1 if by_turn else traffic.longest_conversation
    return replace(
        labels, rows=labels.rows.with_columns(conversation=groups), most_turns=most_turns
    )


def label_weights(labels: Labels) -> Floats:
    """How many traffic rows each label stands for, up to a constant."""
    if labels.design is None:
        return np.ones(labels.rows.height)
    chances = stored_strata(labels.design, labels.design.doublings).probabilities
    return np.asarray(1 / chances[labels.rows["stratum"].to_numpy()])


def columns_of_draw(columns: Columns, design: Design) -> Columns:
    """Read the traffic as it was read for the draw."""
    drawn = design.traffic
    if columns.unit == "conversation" != drawn.unit:
        raise InputError(
            "The labels are of single turns. For --unit conversation, draw a sheet with it too."
        )
    return replace(
        columns,
        id=columns.id or drawn.id,
        text=columns.text or drawn.text,
        conversation=columns.conversation or drawn.conversation,
        unit=drawn.unit,
        traffic_where=columns.traffic_where or drawn.where,
    )


def check_same_traffic(sheet_name: str, design: Design, traffic: Traffic) -> None:
    """Refuse a sheet that was drawn from other traffic."""

    def refusal(problem: str) -> InputError:
        return InputError(
            f"{sheet_name} was drawn from other traffic ({design.traffic.name}) than "
            f"{traffic.name}: {problem}. Pass the traffic that it was drawn from, or draw anew."
        )

    if traffic.size != design.traffic.rows:
        raise refusal(f"that had {design.traffic.rows:,} rows, and this has {traffic.size:,}")
    drawn, found = design.drawn, traffic.with_ids(design.drawn.ids)
    ids = found["id"].cast(pl.String)
    same_score = traffic.columns.score == design.traffic.score
    if drawn.checked in found and (drawn.checked != "score" or same_score):
        present = set(zip(ids, checksums(found, drawn.checked), strict=True))
        absent = [
            row[0] for row in zip(drawn.ids, drawn.checksums, strict=True) if row not in present
        ]
    else:
        absent = sorted(set(drawn.ids).difference(ids))
    if absent:
        raise refusal(f"the row with the id {quote(absent[0])} is missing here, or differs")


def known_to_differ(some: tuple[str, ...], others: tuple[str, ...]) -> bool:
    """Whether both sides name their models, and one has a model that the other lacks."""
    if not (some and others):
        return False
    same = np.array([[_same_model(one, other) for other in others] for one in some])
    return not (same.any(axis=0).all() and same.any(axis=1).all())


def _same_model(one: str, other: str) -> bool:
    """A provider's prefix or a date is no difference if only one of the names has it."""

    def forms(name: str) -> tuple[str, str]:
        name = "/" + name.strip().casefold()
        return name, re.sub(r"[-@](\d{4}-?\d\d-?\d\d|latest)$", "", name)

    (one, one_undated), (other, other_undated) = forms(one), forms(other)
    pairs = (one, other), (one, other_undated), (one_undated, other)
    return any(first.endswith(second) or second.endswith(first) for first, second in pairs)
