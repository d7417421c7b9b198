"""A probe from end to end: one clinc150 domain is rare in the eval and common in traffic.

    python benchmarks/probe_example.py CLINC150.parquet [--precision bfloat16] [--keep FOLDER]

The table has the columns id, text, domain and failed. Its rows are dealt, with no text in two
places, into 1,600 that fit the probe, an eval of 2,000 and traffic of 2,000.
"""

import argparse
import tempfile
import time
from pathlib import Path

import polars as pl

from evalgap.probes.split import text_key
from evalgap.report.probe import show_fit
from evalgap.workflows.probe_fit import fit_probe
from evalgap.workflows.probe_score import score_probe

# Rows with the state, and without it.
SIZES = {"labelled": (500, 1100), "eval": (60, 1940), "traffic": (600, 1400)}


def deal(path, domain, seed):
    rows = pl.read_parquet(path).select("id", "text", "failed", state=pl.col("domain") == domain)
    rows = rows.filter(text_key(rows["text"]).is_first_distinct())
    rows = rows.sample(fraction=1, shuffle=True, seed=seed)
    for name, (inside, outside) in SIZES.items():
        part = pl.concat(
            [rows.filter("state").head(inside), rows.filter(~pl.col("state")).head(outside)]
        )
        rows = rows.join(part, on="id", how="anti", maintain_order="left")
        yield name, part.sample(fraction=1, shuffle=True, seed=seed)


def run(options, folder):
    parts = dict(deal(options.data, options.domain, options.seed))
    start = time.process_time()
    fitted = fit_probe(
        parts["labelled"], options.model, output=folder / "probe.json", precision=options.precision
    )
    show_fit(fitted)
    print(f"\nFitting took {time.process_time() - start:.0f} s of CPU time, with loading.")
    counts = fitted.probe.calibration
    for name, columns in (("eval", ["id", "text", "failed"]), ("traffic", ["id", "text"])):
        truth, start = parts[name], time.process_time()
        scored = score_probe(truth[columns], fitted.probe, output=folder / f"{name}.parquet")
        flags = pl.read_parquet(scored.output)["probe_flag"]
        corrected = (flags.mean() - 1 + counts.specificity) / counts.gamma
        print(
            f"{name}: scored in {time.process_time() - start:.0f} s. {flags.mean():.1%} flagged, "
            f"{corrected:.1%} after correction, {truth['state'].mean():.1%} in the domain. "
            f"Sensitivity {flags.filter(truth['state']).mean():.3f}, "
            f"specificity {1 - flags.filter(~truth['state']).mean():.3f}. "
            f"{truth['failed'].mean():.1%} fail."
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--domain", default="out_of_scope")
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="Leave the probe and the scored tables here.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        run(options, folder)


if __name__ == "__main__":
    main()
