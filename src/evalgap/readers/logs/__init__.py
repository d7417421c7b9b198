"""The logs of eval tools, each read into a table with one row for each scored record."""
