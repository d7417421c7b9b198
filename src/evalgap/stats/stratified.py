"""Limits on θ = Σ δᵣμᵣ: regions' failure rates μ from an eval, their shares δ from traffic.

Both are only sampled. A region with no eval item may have any μ, and so may one that the traffic
sample happened to miss. The caller ensures that eval items are independent, that an item's mean
loss in region r is μᵣ, and that the traffic is a random sample drawn apart from the eval.

Which method is used depends on the eval's layout and on sizes, never on losses or shares.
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
    if len(present) == 1 and traffic.longest == 1:
        return _paired_upper(losses, int(traffic.counts[present[0]]), traffic.conversations, level)
    sizes = np.bincount(regions, minlength=len(traffic.counts))
    means = np.bincount(regions, losses, len(sizes)) / np.maximum(sizes, 1)
    # By Finner's form of Hölder's inequality, items that span d regions are worth 1/d in each.
    span = np.ones(len(sizes))
    np.maximum.at(span, regions, np.bincount(items)[items])
    if len(present) > FEW_REGIONS or traffic.longest > 1:
        return pooled_upper(sizes / span, means, traffic, level)
    return min(
        pooled_upper(sizes / span, means, traffic, level * (1 - SEPARATE_SHARE)),
        separate_upper(regions, losses, traffic.counts, level * SEPARATE_SHARE),
    )


def _paired_upper(losses: Floats, covered: int, rows: int, level: float) -> float:
    """The limit for an eval with a single region, in which `covered` of `rows` traffic rows lie.

    Deal the items and the rows at random into the same number of hands. A hand's value is
    1 − (share of its rows that are covered)·(1 − its items' mean loss). Hands are independent,
    lie in [0, 1], and have the mean 1 − δ(1 − μ), which is θ with everything else failing. So
    Gaffke's limit applies. If every row is covered and rows outnumber items, the values are the
    losses themselves, and this is Clopper–Pearson.
    """
    hands = min(len(losses), rows)
    rng = np.random.default_rng(0)
    hand = rng.permutation(len(losses)) % hands
    hand_losses = np.bincount(hand, np.sort(losses)) / np.bincount(hand)
    hand_rows = rows // hands + (np.arange(hands) < rows % hands)
    hand_covered = rng.multivariate_hypergeometric(hand_rows, covered)
    return mean_upper(1 - hand_covered / hand_rows * (1 - hand_losses), level)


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
    # This γ is close to the best, whatever the ratio of the sizes.
    weight = min(0.8, np.sqrt(sizes.sum() / traffic.conversations))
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
