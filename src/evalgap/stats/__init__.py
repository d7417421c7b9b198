"""Intervals and sampling designs, as pure functions of numbers."""
