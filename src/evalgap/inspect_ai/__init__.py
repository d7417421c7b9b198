"""evalgap inside Inspect AI. Needs the `inspect` extra."""

from evalgap.inspect_ai.metrics import exact_interval

__all__ = ["exact_interval"]
