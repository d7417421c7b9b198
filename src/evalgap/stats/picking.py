"""The random numbers that decide which rows are drawn: a row is, if its number is below its q.

A row's number depends only on the seed and its position. So a draw is the same however the
traffic is cut into batches, and raising q keeps every row that was drawn before.
"""

import numpy as np

from evalgap.stats.interval import Floats, Integers


def row_numbers(seed: int, first_row: int, rows: int) -> Floats:
    """Independent uniforms. Raw PCG64 output, unlike Generator's, is fixed across versions."""
    # Users often make or shuffle their data with the same small seed; the salt keeps it apart.
    bits = np.random.PCG64([seed, 0x6576616C676170]).advance(first_row).random_raw(rows)
    return np.asarray((bits >> np.uint64(11)) * 2.0**-53)


def turn_numbers(seed: int, conversations: Integers) -> Floats:
    """Uniforms that are independent between conversations, and evenly spaced within one.

    The spacing keeps one conversation from taking many draws, which would be worth little more
    than one.
    """
    lengths = np.bincount(conversations)
    order = np.argsort(conversations, kind="stable")
    turn = np.empty(len(order))
    turn[order] = np.arange(len(order)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    start = row_numbers(seed, 0, len(lengths))
    return np.asarray((start[conversations] + turn / lengths[conversations]) % 1)


def heaviest_conversation(longest: int, least: float, most: float) -> float:
    """The largest Σ 1/q that a conversation's drawn turns can have, for q in [least, most].

    Its j-th smallest number, from 0, is at least j/longest, and that turn is drawn only if its q
    is larger still.
    """
    floors = np.arange(longest) / longest
    return float((1 / np.maximum(floors[floors < most], least)).sum())
