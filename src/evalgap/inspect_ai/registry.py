"""Inspect's entry point: importing a component registers it under `evalgap/`."""

from evalgap.inspect_ai.metrics import exact_interval
from evalgap.inspect_ai.provider import Triggered

__all__ = ["Triggered", "exact_interval"]
