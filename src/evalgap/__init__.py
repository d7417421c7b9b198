"""How high can the failure rate be in deployment, given a safety eval and real traffic?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evalgap.errors import InputError
from evalgap.version import __version__

if TYPE_CHECKING:
    from evalgap import theory
    from evalgap.workflows.audit import audit
    from evalgap.workflows.plan import plan
    from evalgap.workflows.replies import replies
    from evalgap.workflows.sample import sample

__all__ = ["InputError", "__version__", "audit", "plan", "replies", "sample", "theory"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command starts without NumPy or Polars.
    if name == "theory":
        return import_module("evalgap.theory")
    if name in __all__:
        return getattr(import_module(f"evalgap.workflows.{name}"), name)
    raise AttributeError(f"module 'evalgap' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
