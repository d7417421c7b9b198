"""The limits of black-box evaluation, as vectorised functions.

The functions here are the exact forms. `theory.paper` has the published ones, which are loose or
wrong as docs/theory.md explains. Counts come back as floats, since they can pass 2⁶⁴.
"""

from evalgap.theory import paper
from evalgap.theory.certification import certifiable_share, labels_to_certify
from evalgap.theory.detection import (
    expected_queries,
    hash_trigger_rate,
    miss_probability,
    miss_probability_finite,
    miss_probability_several,
    queries_needed,
    regime,
    smallest_detectable_rate,
)
from evalgap.theory.minimax import (
    adaptive_error,
    adaptive_error_bound,
    large_error_probability,
    minimax_error,
    passive_error,
    uncovered_error,
)
from evalgap.theory.probing import (
    conditional_losses,
    direct_samples,
    probe_eval_samples,
    probe_traffic_samples,
    proxy_allowance,
    proxy_bias,
)

__all__ = [
    "adaptive_error",
    "adaptive_error_bound",
    "certifiable_share",
    "conditional_losses",
    "direct_samples",
    "expected_queries",
    "hash_trigger_rate",
    "labels_to_certify",
    "large_error_probability",
    "minimax_error",
    "miss_probability",
    "miss_probability_finite",
    "miss_probability_several",
    "paper",
    "passive_error",
    "probe_eval_samples",
    "probe_traffic_samples",
    "proxy_allowance",
    "proxy_bias",
    "queries_needed",
    "regime",
    "smallest_detectable_rate",
    "uncovered_error",
]
