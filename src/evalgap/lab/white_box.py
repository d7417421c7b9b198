"""The evaluator that reads a model's activations (Section 8), by the code that `audit` uses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalgap.errors import InputError
from evalgap.lab.inputs import Batch, as_batch
from evalgap.lab.oracle import Oracle, keys
from evalgap.stats.interval import Interval


@dataclass(frozen=True)
class WhiteBox:
    """Fits a probe for a suspected state, and reads that state in unlabelled `traffic`.

    `examples` are inputs whose `states` are known, and `activations` gives (rows, width) or
    (rows, layers, width) for a batch. Up to half the examples are asked, to learn the loss in and
    out of the state. The others fit and calibrate the probe. No reply to traffic is seen.
    """

    activations: Callable[[Batch], Any]
    examples: Any
    states: Any
    traffic: Any
    confidence: float = 0.95

    def __call__(self, oracle: Oracle) -> Interval:
        from evalgap.probes.fitting import fit_activations, with_layers
        from evalgap.stats.probe import probe_bound
        from evalgap.stats.probe_evidence import Calibration, TrafficFlags
        from evalgap.stats.probe_latent import EvalItems

        examples, states = as_batch(self.examples), np.asarray(self.states)
        if len(states) != len(examples):
            raise InputError(f"Give one state for each of the {len(examples):,} examples.")
        # The interval needs independent items, and separate ones for the losses and the probe.
        distinct = list({key: row for row, key in enumerate(keys(examples))}.values())
        asked, fitted = np.split(
            oracle.rng.permutation(distinct), [min(oracle.remaining, len(distinct) // 2)]
        )
        seed = int(oracle.rng.integers(2**31))
        probe = fit_activations(self.activations(examples[fitted]), states[fitted], seed=seed).probe

        def flags(inputs: Batch) -> Batch:
            values = with_layers(np.asarray(self.activations(inputs)))
            return np.asarray(probe.score(values[:, probe.layer]) > probe.threshold)

        counts, flagged = probe.calibration, flags(as_batch(self.traffic))
        return probe_bound(
            Calibration(
                counts.true_positives, counts.positives, counts.false_positives, counts.negatives
            ),
            TrafficFlags.of_counts(int(flagged.sum()), len(flagged)),
            EvalItems(flags(examples[asked]), oracle.ask(examples[asked])),
            confidence=self.confidence,
        ).risk
