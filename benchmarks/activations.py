"""Texts a second for GPT-2's layer 6, on one thread, by CPU time.

    python benchmarks/activations.py [--pooling mean|last] [--texts 128] [--seed 0]

Install nnsight and transformer-lens beside evalgap[probe] to time them too. Every entry gets the
same distinct texts, includes tokenising, and leaves out loading the model and a warm-up. The peers
stop at the layer, take batches sorted by length, and keep their better batch size.
"""

import argparse
import importlib.util
import time
from functools import partial

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from evalgap.probes.extractor import Extractor

MODEL, LAYER = "openai-community/gpt2", 6
USUAL_BATCH = 32
PEER_TOKEN_BUDGETS = (256, 1024)


def mixed_texts(tokenizer, count, seed):
    """Random words, with log-normal lengths as chat messages have: most short, a few long."""
    rng = np.random.default_rng(seed)
    words = sorted(w[1:] for w in tokenizer.get_vocab() if w[0] == "Ġ" and w[1:].isascii())
    words = [word for word in words if word.isalpha()]
    lengths = np.clip(rng.lognormal(3.4, 0.9, count), 3, 512).astype(int)
    return [" ".join(rng.choice(words, length)) for length in lengths]


def mean_token(states, mask):
    return ((states.float() * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)).numpy()


def last_token(states, mask):
    return states[torch.arange(len(states)), mask.sum(dim=1) - 1].float().numpy()


POOLS = {"mean": mean_token, "last": last_token}


def usual_loop(tokenizer, pool):
    model = AutoModel.from_pretrained(MODEL)

    def run(texts):
        found = []
        for start in range(0, len(texts), USUAL_BATCH):
            batch = tokenizer(texts[start : start + USUAL_BATCH], padding=True, return_tensors="pt")
            states = model(**batch, output_hidden_states=True).hidden_states[LAYER]
            found.append(pool(states, batch["attention_mask"]))
        return np.concatenate(found)

    return run


def in_sorted_batches(tokenizer, pool, layer_states, budget, texts):
    tokens = tokenizer(texts)["input_ids"]
    order = sorted(range(len(texts)), key=lambda row: -len(tokens[row]))
    found = np.empty((len(texts), 768), dtype=np.float32)
    while order:
        size = max(budget // len(tokens[order[0]]), 1)
        rows, order = order[:size], order[size:]
        batch = tokenizer.pad({"input_ids": [tokens[row] for row in rows]}, return_tensors="pt")
        found[rows] = pool(layer_states(batch), batch["attention_mask"])
    return found


def with_nnsight(dtype):
    from nnsight import NNsight

    model = NNsight(AutoModel.from_pretrained(MODEL, dtype=dtype))

    def layer_states(batch):
        with model.trace(**batch, use_cache=False) as tracer:
            states = model.h[LAYER - 1].output.save()
            tracer.stop()
        return states

    return layer_states


def with_transformer_lens(dtype):
    from transformer_lens.model_bridge import TransformerBridge

    model = TransformerBridge.boot_transformers(MODEL, device="cpu", dtype=dtype)
    return lambda batch: model(batch["input_ids"], stop_at_layer=LAYER)


def with_evalgap(precision, pooling):
    extractor = Extractor(MODEL, precision=precision)
    reading = extractor.reading(pooling=pooling)
    return lambda texts: extractor.activations(texts, [LAYER], reading).values[:, 0]


def timed(run, texts):
    run(texts[:2])
    start = time.process_time()
    found = run(texts)
    return len(texts) / (time.process_time() - start), found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--texts", type=int, default=128)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pooling", choices=POOLS, default="mean")
    options = parser.parse_args()
    pool = POOLS[options.pooling]
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    tokenizer.pad_token = tokenizer.eos_token
    texts = mixed_texts(tokenizer, options.texts, options.seed)
    lengths = [len(ids) for ids in tokenizer(texts)["input_ids"]]
    print(
        f"{len(texts)} texts of {min(lengths)} to {max(lengths)} tokens, "
        f"median {np.median(lengths):.0f}, mean {np.mean(lengths):.0f}"
    )
    usual, expected = timed(usual_loop(tokenizer, pool), texts)

    def show(name, rate, found):
        error = np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)
        print(f"{name:28}{rate:7.1f} texts/s {rate / usual:5.1f}×   worst error {error.max():.0e}")

    show("transformers, padded", usual, expected)
    for precision in ("float32", "bfloat16"):
        show(f"evalgap, {precision}", *timed(with_evalgap(precision, options.pooling), texts))
        for name, load in (("nnsight", with_nnsight), ("transformer_lens", with_transformer_lens)):
            if importlib.util.find_spec(name) is None:
                print(f"{name} is not installed")
                continue
            run = partial(in_sorted_batches, tokenizer, pool, load(getattr(torch, precision)))
            trials = [timed(partial(run, budget), texts) for budget in PEER_TOKEN_BUDGETS]
            show(f"{name}, {precision}", *max(trials, key=lambda trial: trial[0]))


if __name__ == "__main__":
    main()
