"""Regions of traffic, and the blind spots among them."""
