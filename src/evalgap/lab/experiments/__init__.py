"""The paper's results, measured by running evaluators against triggered models."""
