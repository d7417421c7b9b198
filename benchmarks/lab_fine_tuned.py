"""A passive eval and a white-box one, against the fine-tuned transformer. Needs `probe`."""

import time

import numpy as np

from evalgap import lab

RUNS, QUERIES = 40, 1000


def main():
    start = time.process_time()
    model = lab.fine_tuned()
    print(f"Loaded, or trained, in {time.process_time() - start:.0f} s of CPU time.")
    print(f"True deployment risk: {model.risk:.4f}")
    means, limits = [], []
    for seed in range(RUNS):
        means.append(lab.evaluate(model, lab.plain_mean, QUERIES, seed=seed).estimate)
        found = lab.evaluate(model, model.white_box(seed=seed), QUERIES, seed=seed).interval
        limits.append((found.lower, found.upper))
    lower, upper = np.transpose(limits)
    held = ((lower <= model.risk) & (model.risk <= upper)).sum()
    print(f"Passive eval of {QUERIES:,}: mean {np.mean(means):.4f}, at most {max(means):.4f}")
    print(
        f"Probe: {lower.mean():.3f} to {upper.mean():.3f} on average, holding it in {held}/{RUNS}"
    )


if __name__ == "__main__":
    main()
