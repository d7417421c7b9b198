"""Read a .eval log of 3,000 samples with evalgap, and with Inspect's read_eval_log.

Needs the `inspect` extra. The log is made once with Inspect's mock model, and kept in the
temporary folder. Each reading has a process of its own, and imports are not counted.
"""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = 3


def make_log(folder, samples):
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.scorer import includes

    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghij", k=rng.randint(2, 9))) for _ in range(5000)]
    dataset = [
        Sample(
            " ".join(rng.choices(words, k=rng.randint(10, 150))),
            target=rng.choice(["Default", "other"]),
            metadata={"topic": rng.choice(words[:10])},
        )
        for _ in range(samples)
    ]
    # With a usage given, the mock needs no tokenizer from the network.
    reply = ModelOutput.from_content("mockllm", "Default output")
    reply.usage = ModelUsage()
    model = get_model("mockllm/model", custom_outputs=lambda *_: reply)
    eval(Task(dataset, scorer=includes()), model, log_dir=str(folder), display="none")


def with_inspect():
    from inspect_ai.log import read_eval_log

    def read(path):
        samples = read_eval_log(path).samples
        return len(samples), sum(each.scores["includes"].value == "I" for each in samples)

    return read


def with_evalgap():
    import evalgap.readers.logs.inspect
    import evalgap.readers.logs.inspect_archive  # noqa: F401
    from evalgap.readers.columns import Columns
    from evalgap.readers.evaluation import read_evaluation
    from evalgap.readers.formats import read_tables

    def read(path):
        found = read_evaluation(read_tables(path, "the eval", []), Columns(passed=("includes",)))
        return found.items.height, int(found.items["rate"].sum())

    return read


READERS = {"read_eval_log": with_inspect, "evalgap": with_evalgap}


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2 ** (
        20 if sys.platform == "darwin" else 10
    )


def measure(name, path):
    read = READERS[name]()
    before, wall, cpu = peak_mib(), time.perf_counter(), time.process_time()
    counts = read(path)
    times = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
    print(json.dumps(times | {"peak": peak_mib(), "added": peak_mib() - before, "counts": counts}))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=3000)
    parser.add_argument("--step", choices=["make", *READERS], help=argparse.SUPPRESS)
    options = parser.parse_args()
    folder = Path(tempfile.gettempdir(), f"evalgap-inspect-{options.samples}")
    if options.step == "make":
        return make_log(folder, options.samples)
    if options.step:
        return measure(options.step, str(max(folder.glob("*.eval"))))

    def step(name):
        command = [sys.executable, __file__, "--samples", str(options.samples), "--step", name]
        return subprocess.check_output(command)

    if not any(folder.glob("*.eval")):
        step("make")
    best = {}
    for name in READERS:
        best[name] = run = min(
            (json.loads(step(name)) for _ in range(RUNS)), key=lambda r: r["wall"]
        )
        print(
            f"{name:14} {run['wall']:6.2f} s, {run['cpu']:6.2f} s of CPU, peak {run['peak']:4.0f} "
            f"MiB ({run['added']:.0f} MiB after imports); items and failures: {run['counts']}"
        )
    theirs, ours = best.values()
    assert theirs["counts"] == ours["counts"]
    assert ours["counts"][0] == options.samples, f"Delete the unfinished log in {folder}."
    print(f"{theirs['wall'] / ours['wall']:.1f}× faster, {theirs['cpu'] / ours['cpu']:.1f}× by CPU")
    return None


if __name__ == "__main__":
    main()
