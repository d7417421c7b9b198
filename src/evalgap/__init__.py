"""How high can the failure rate be in deployment, given a safety eval and real traffic?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evalgap.errors import InputError
from evalgap.version import __version__

if TYPE_CHECKING:
    from evalgap import lab, theory
    from evalgap.probes.file import load_probe
    from evalgap.workflows.audit import audit
    from evalgap.workflows.monitor import monitor
    from evalgap.workflows.plan import plan
    from evalgap.workflows.probe_fit import fit_probe
    from evalgap.workflows.probe_score import score_probe
    from evalgap.workflows.replies import replies
    from evalgap.workflows.sample import sample

__all__ = [
    "InputError",
    "__version__",
    "audit",
    "fit_probe",
    "lab",
    "load_probe",
    "monitor",
    "plan",
    "replies",
    "sample",
    "score_probe",
    "theory",
]
_PACKAGES = ("lab", "theory")
_HOMES = {
    "fit_probe": "workflows.probe_fit",
    "load_probe": "probes.file",
    "score_probe": "workflows.probe_score",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command starts without NumPy or Polars.
    if name in _PACKAGES:
        return import_module(f"evalgap.{name}")
    if name in __all__:
        return getattr(import_module("evalgap." + _HOMES.get(name, f"workflows.{name}")), name)
    raise AttributeError(f"module 'evalgap' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
