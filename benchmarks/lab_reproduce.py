"""How long `lab reproduce --quick` takes, and how far it strays from the exact values, by seed."""

import time

from evalgap import lab

SEEDS = range(5)


def main():
    for seed in SEEDS:
        wall, cpu = time.perf_counter(), time.process_time()
        results = lab.reproduce(quick=True, seed=seed).results
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        worst = max(abs(each.measured - each.predicted) / each.standard_error for each in results)
        print(f"seed {seed}: {wall:.1f} s, {cpu:.1f} s of CPU, at most {worst:.1f} standard errors")


if __name__ == "__main__":
    main()
