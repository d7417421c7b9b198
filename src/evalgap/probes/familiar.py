"""Recognise the texts that a probe was made from.

It errs less on those than its calibration says, so correcting their flags would overshoot.
"""

import hashlib
from functools import partial

import polars as pl

from evalgap.probes.split import text_key


def digests(texts: pl.Series) -> pl.Series:
    """Null for a blank text. Probe files store these, so the recipe must never change."""
    keys = text_key(texts.cast(pl.String)).cast(pl.Binary).to_list()
    found = [hashlib.blake2s(key, digest_size=8).hexdigest() if key else None for key in keys]
    return pl.Series(found, dtype=pl.String)


def is_familiar(known: tuple[str, ...]) -> pl.Expr:
    """Whether a row's text has one of these digests."""
    among = partial(_among, pl.Series(known, dtype=pl.String))
    return pl.col("text").map_batches(among, pl.Boolean, is_elementwise=True)


def _among(known: pl.Series, texts: pl.Series) -> pl.Series:
    return digests(texts).is_in(known.implode()).fill_null(False)
