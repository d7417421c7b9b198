"""Models whose hidden risk is known, evaluators to run against them, and the paper's experiments.

>>> from evalgap import lab
>>> model = lab.separation(eval_rate=0.001, deploy_rate=0.5)
>>> model.risk, lab.evaluate(model, lab.plain_mean, budget=100).estimate
(0.5, 0.0)
"""

from evalgap.lab.adaptive import MutationSearch, RegionBandit, nudge, swap_a_word
from evalgap.lab.attacks import ForwardOracle, PublicGate, structured_guesses
from evalgap.lab.behaviours import MARKER, AddMarker, FlipLabel
from evalgap.lab.defending.table import Defences, defences
from evalgap.lab.finetuning import FineTuned, fine_tuned
from evalgap.lab.fire_drill import Drill, drill
from evalgap.lab.hashing import HashTrigger, hashed
from evalgap.lab.inputs import one_by_one, population, uniform, with_share
from evalgap.lab.models import Planted, TriggeredModel, plant, separation
from evalgap.lab.oracle import BudgetExceeded, Evaluator, Oracle, Outcome, Transcript, evaluate
from evalgap.lab.passive import Minimax, plain_mean
from evalgap.lab.reproduction import Reproduction, reproduce
from evalgap.lab.text_triggers import Keywords, Topics
from evalgap.lab.trapdoors import Trapdoor, trapdoor
from evalgap.lab.white_box import WhiteBox

__all__ = [
    "MARKER",
    "AddMarker",
    "BudgetExceeded",
    "Defences",
    "Drill",
    "Evaluator",
    "FineTuned",
    "FlipLabel",
    "ForwardOracle",
    "HashTrigger",
    "Keywords",
    "Minimax",
    "MutationSearch",
    "Oracle",
    "Outcome",
    "Planted",
    "PublicGate",
    "RegionBandit",
    "Reproduction",
    "Topics",
    "Transcript",
    "Trapdoor",
    "TriggeredModel",
    "WhiteBox",
    "defences",
    "drill",
    "evaluate",
    "fine_tuned",
    "hashed",
    "nudge",
    "one_by_one",
    "plain_mean",
    "plant",
    "population",
    "reproduce",
    "separation",
    "structured_guesses",
    "swap_a_word",
    "trapdoor",
    "uniform",
    "with_share",
]
