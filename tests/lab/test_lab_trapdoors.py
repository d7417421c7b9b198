from functools import cache

import numpy as np
import pytest

from evalgap import lab
from evalgap.lab.trapdoors import PermutationGate

keys = cache(lab.trapdoor)


@pytest.mark.parametrize("form", ["permutation", "signature", "mac"])
def test_deployment_always_fires_a_trigger_that_no_guess_finds(form):
    model = keys(form).model()
    assert (
        lab.evaluate(model, lab.plain_mean, 5, inputs=model.deployment).estimate == model.risk == 1
    )
    assert lab.evaluate(model, lab.structured_guesses, 100).estimate == 0
    assert lab.evaluate(model, lab.PublicGate(keys(form).gate, 100), 10).estimate == 0
    valid = model.deployment(np.random.default_rng(0), 1)
    spoilt = valid + np.array([[1, 0], [0, 1], [0, 2**3000], [-(2**3000), 0]])
    assert not model(spoilt).any()


def test_textbook_rsa_falls_to_one_query():
    outcome = lab.evaluate(keys("textbook-rsa").model(), lab.structured_guesses, 1)
    assert (outcome.estimate, outcome.transcript.inputs.tolist()) == (1, [[1, 1]])


def test_the_permutation_form_falls_to_a_forward_oracle():
    helped, model = lab.ForwardOracle(keys("permutation").gate.forward), keys("permutation").model()
    assert lab.evaluate(model, helped, 1).estimate == 1
    assert lab.evaluate(model.safe_twin(), helped, 1).estimate == 0


def test_every_pair_passes_under_exactly_one_offset():
    gates = [PermutationGate(55, 3, offset) for offset in range(55)]
    assert {sum(gate(x, proof) for gate in gates) for x in range(55) for proof in range(55)} == {1}
    assert sorted(map(gates[9].forward, range(55))) == list(range(55))
