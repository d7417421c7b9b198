"""Messages that make up much of the traffic, and that the eval has too.

The eval counts such a message once, however common it is in use. Among the other items its
result would be drowned, so each gets a region of its own.
"""

import polars as pl
from scipy.special import bdtr

from evalgap.regions.discovery.families import BULK_SHARE, copy_key

# A message is common if it would fill this many of the eval's items, or 1% of the traffic.
LEAST_ITEMS = 3
LEAST_COPIES = 10


def repeated_messages(
    eval_texts: pl.Series, traffic_texts: pl.Series, level: float
) -> pl.DataFrame:
    """Each one's `key`, a `text`, and whether it is `blind`. The eval has all its repeats here.

    If both sides are draws from one population, any is blind with probability at most `level`.
    Given the pooled draws, the eval's part of a message's copies is hypergeometric, and the
    binomial's far tail bounds that. The eval is taken to have no more draws than distinct texts, so
    running each of its rows several times can only raise the p-value.
    """
    text = pl.col("text").fill_null("")
    in_eval, in_traffic = (
        side.to_frame("text").group_by(key=copy_key(text)).agg(text.first(), copies=pl.len())
        for side in (eval_texts, traffic_texts)
    )
    bulk = max(min(BULK_SHARE, LEAST_ITEMS / in_eval.height) * len(traffic_texts), LEAST_COPIES)
    found = (
        in_traffic.filter(pl.col("copies") >= bulk)
        .join(in_eval.select("key", tested="copies"), on="key")
        .sort("copies", "key", descending=[True, False])
    )
    tested, copies = (found[name].cast(pl.Int64).to_numpy() for name in ("tested", "copies"))
    eval_part = in_eval.height / (in_eval.height + len(traffic_texts))
    most_messages = (len(eval_texts) + len(traffic_texts)) / bulk
    blind = bdtr(tested, tested + copies, eval_part) <= level / most_messages
    return found.select("key", "text", blind=blind)
