"""Files and frames to two tables: eval results and traffic."""
