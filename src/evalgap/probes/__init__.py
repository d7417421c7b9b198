"""Linear probes that read a latent state from a model's activations."""
