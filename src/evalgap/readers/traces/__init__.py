"""Logs of deployed models, each read into a table with one row for each user turn."""
