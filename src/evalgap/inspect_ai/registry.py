"""Inspect's entry point: importing a component registers it under `evalgap/`."""

from evalgap.inspect_ai.metrics import exact_interval

__all__ = ["exact_interval"]
