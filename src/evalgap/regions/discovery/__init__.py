"""Find, from text alone, the kinds of traffic that an eval missed."""

from evalgap.regions.discovery.result import Discovery, Spot
from evalgap.regions.discovery.search import discover

__all__ = ["Discovery", "Spot", "discover"]
