"""The jobs that the commands and the library share, and their results."""
