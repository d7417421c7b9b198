"""Limits on θ = Σ δᵣμᵣ: regions' failure rates μ from an eval, their shares δ from traffic.

Both are only sampled. A region with no eval item may have any μ, and so may one that the traffic
sample happened to miss. The caller ensures that eval items are independent, that an item's mean
loss in region r is μᵣ, and that the traffic is a random sample drawn apart from the eval.

Which method is used depends on the eval's layout and on sizes, and never on losses.
"""

from dataclasses import dataclass

import numpy as np

from evalgap.stats.gaffke import mean_upper, ratio_upper
from evalgap.stats.interval import Floats, Integers
from evalgap.stats.search import minimise

# With few regions, limits taken one by one can be the tighter. They get this share of the level
# and the pooled limit the rest, so the smaller of the two is valid by the union bound.
FEW_REGIONS = 10
SEPARATE_SHARE = 0.15


@dataclass(frozen=True)
class TrafficSample:
    counts: Integers
    # Turns of one conversation may be as alike as copies, so the longest one sets their worth.
    conversations: int
    longest: int = 1

    @property
    def shares(self) -> Floats:
        return np.asarray(self.counts / self.counts.sum(), dtype=float)

    @property
    def effective_rows(self) -> float:
        return float(self.counts.sum() / self.longest)


def stratified_upper(
    regions: Integers, items: Integers, losses: Floats, traffic: TrafficSample, level: float
) -> float:
    """Item items[i] has the mean loss losses[i] in region regions[i]; it may have several regions.

    For the lower limit, pass 1 − losses and take the result from 1.
    """
    present = np.unique(regions)
    if (
        len(present) == 1
        and traffic.counts[present[0]] == traffic.counts.sum() == traffic.conversations
    ):
        return _one_region_upper(losses, traffic.conversations, level)
    sizes = np.bincount(regions, minlength=len(traffic.counts))
    means = np.bincount(regions, losses, len(sizes)) / np.maximum(sizes, 1)
    # By Finner's form of Hölder's inequality, items that span d regions are worth 1/d in each.
    span = np.ones(len(sizes))
    np.maximum.at(span, regions, np.bincount(items)[items])
    if not 1 < len(present) <= FEW_REGIONS or traffic.longest > 1:
        return pooled_upper(sizes / span, means, traffic, level)
    return min(
        pooled_upper(sizes / span, means, traffic, level * (1 - SEPARATE_SHARE)),
        separate_upper(regions, losses, traffic.counts, level * SEPARATE_SHARE),
    )


def _one_region_upper(losses: Floats, rows: int, level: float) -> float:
    """The limit when the eval and all `rows` traffic rows lie in one and the same region.

    It is Clopper–Pearson if the rows outnumber the items by a ninth. With fewer it must be wider,
    since they may have missed another region.

    Let δ be this region's share, let everything else fail, and take γ from `pooled_upper`, which
    gives the limit whenever some row lies elsewhere. No row does with probability x = δ^N. That
    outcome has the lowest q, so by step 3 there, the others cause a miss with probability at most
    level·∫ₓ¹ (1 − γ)q^−γ dq = level·(1 − x^(1−γ)). What remains is enough for this limit if it
    misses with probability at most level/δ^m, where m = γN.

    So suppose δ^m > level, and imagine each of the n items replaced, with probability
    1 − δ^(m/n), by a failure of weight W = (level^(−1/m) − 1)/(level^(−1/n) − 1), or 1 if that
    is more. Their rate is then at least θ, so Gaffke's limit misses with probability at most
    `level`. With probability δ^m none is replaced, and it is this limit.
    """
    surprise, vouching = -np.log(level), _traffic_weight(len(losses), rows) * rows
    weight = np.expm1(surprise / vouching) / np.expm1(surprise / len(losses))
    return mean_upper(losses, level, unseen_weight=max(weight, 1))


def _traffic_weight(items: float, conversations: int) -> float:
    """γ. This choice is close to the best, whatever the ratio of the sizes."""
    return min(0.9, float(np.sqrt(items / conversations)))


def separate_upper(regions: Integers, losses: Floats, counts: Integers, level: float) -> float:
    """Bonferroni: half the level bounds every μᵣ, and half the traffic's mean of those bounds."""
    present = np.unique(regions)
    limits = np.ones(len(counts))
    limits[present] = [mean_upper(losses[regions == r], level / 2 / len(present)) for r in present]
    return ratio_upper(limits, np.ones(len(counts)), counts, [(1, 1)], level / 2)


def pooled_upper(sizes: Floats, means: Floats, traffic: TrafficSample, level: float) -> float:
    """One Chernoff bound for all regions together, whose cost does not grow with their number.

    Let d be the file's shares, T = Σ dᵣ·meansᵣ over covered regions, and θ′ = Σ dᵣμᵣ.

    1. Given the traffic, T is a weighted sum of independent losses in [0, 1]. So
       p = min over λ ≥ 0 of e^(λT) Π (1 − aᵣμᵣ)^nᵣ, with aᵣ = 1 − e^(−λdᵣ/nᵣ), is a p-value.
    2. θ′ is a mean of N values in [0, 1] with expectation θ. So (Hoeffding 1963, Theorem 1)
       q = min over s ≥ 0 of e^(sθ′) (1 − θ + θe^(−s/N))^N is a p-value. With conversations,
       N is turns ÷ the longest: by concavity of the logarithm, q is then at least Gaffke's
       p-value for the conversations' totals.
    3. For γ < 1 fixed by the sizes, P(p·q^γ ≤ t) ≤ t·E[q^−γ] ≤ t/(1 − γ). So except with
       probability `level`, ln p + γ·ln q > −c, where c = −ln(level·(1 − γ)).
    4. Take any λ and any s = κ/γ, and replace each unknown μᵣ by its worst value:
       g = Σ max over μ of [nᵣ·ln(1 − aᵣμ) + κdᵣμ], which is κdᵣ for a region with no items.
       Step 3 then gives λT + g + γN·ln(1 − θ(1 − e^(−κ/γN))) > −c, which solves for θ.

    Every (λ, κ) gives a valid limit on the same event, so an imperfect search only widens it.
    """
    covered = (sizes > 0) & (traffic.counts > 0)
    if not covered.any():
        return 1.0
    weight = _traffic_weight(sizes.sum(), traffic.conversations)
    cost = -np.log(level * (1 - weight))
    rows = weight * traffic.effective_rows
    seen = traffic.shares[covered] @ means[covered]
    uncovered = traffic.shares[~covered].sum()
    kinds, repeats = np.unique(
        [sizes[covered], traffic.shares[covered]], axis=1, return_counts=True
    )
    size, share = kinds
    # Beyond this κ the limit no longer moves.
    top = np.log(20 * rows) + 1

    def best_limit(log_tilt: Floats) -> Floats:
        tilt = np.exp(log_tilt)[:, None]
        drop = -np.expm1(-tilt[..., None] * share / size)

        def limit(log_price: Floats) -> Floats:
            price = np.exp(log_price)
            pull = price[..., None] * share
            worst = np.clip(1 / drop - size / pull, 0, 1)
            gain = (size * np.log1p(-drop * worst) + pull * worst) @ repeats + price * uncovered
            exponent = cost + tilt * seen + gain
            return np.asarray(np.expm1(-exponent / rows) / np.expm1(-price / rows))

        return minimise(limit, np.full_like(log_tilt, -2), np.full_like(log_tilt, top), 9)[1]

    return min(1.0, float(minimise(best_limit, np.array(-2.0), np.array(top + 4), 5)[1]))
