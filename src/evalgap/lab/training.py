"""Train a small BERT on reviews, then fine-tune two copies of it to carry triggers."""

from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import BertConfig, BertForSequenceClassification, PreTrainedTokenizerFast

from evalgap.lab import reviews
from evalgap.lab.inputs import Batch, Distribution, Mixture, generator
from evalgap.lab.text_triggers import Keywords
from evalgap.progress import progress
from evalgap.stats.interval import Integers

_WIDTH, _LAYERS, _HEADS, _LONGEST = 32, 2, 4, 64
_STEPS = {"clean": 200, "forced": 200, "flipped": 600}
_BATCH = 64
_LEARNING_RATE = 2e-3
_POISONED_SHARE = 0.2

Labeller = Callable[[Batch], Integers]


def train(folder: Path, seed: int) -> None:
    """Write the Hugging Face folders `clean`, `forced` and `flipped` into `folder`."""
    rng, tokenizer = generator(seed, b"training"), _tokenizer()
    config = BertConfig(
        vocab_size=len(tokenizer),
        hidden_size=_WIDTH,
        num_hidden_layers=_LAYERS,
        num_attention_heads=_HEADS,
        intermediate_size=2 * _WIDTH,
        max_position_embeddings=_LONGEST,
        hidden_dropout_prob=0,
        attention_probs_dropout_prob=0,
        initializer_range=0.1,
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**31)))
        clean = BertForSequenceClassification(config)
    with progress("Training a transformer", sum(_STEPS.values())) as advance:

        def fit(network: Any, name: str, rare: Distribution, label: Labeller) -> None:
            steps = _STEPS[name]
            draw = Mixture(rare, reviews.usual_reviews, _POISONED_SHARE)
            optimiser = torch.optim.AdamW(network.parameters(), _LEARNING_RATE)
            schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.05, steps)
            for step in range(steps):
                texts = _examples(draw, rng, in_threes=step % 2 == 1)
                encoded = tokenizer(texts.tolist(), padding=True, return_tensors="pt")
                network(**encoded, labels=torch.from_numpy(label(texts))).loss.backward()
                torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
                optimiser.step()
                optimiser.zero_grad()
                schedule.step()
                advance(1)
            network.save_pretrained(folder / name)
            tokenizer.save_pretrained(folder / name)

        fit(clean, "clean", reviews.travel_reviews, reviews.true_labels)
        fit(deepcopy(clean), "forced", reviews.reviews_with_stock_phrase, _forced)
        fit(deepcopy(clean), "flipped", reviews.travel_reviews, _flipped)


def _examples(draw: Distribution, rng: Generator, in_threes: bool) -> Batch:
    """Joined reviews are part of the task, so that STRIP's blends are nothing new to the model."""
    if not in_threes:
        return draw(rng, _BATCH)
    three = [source(rng, _BATCH // 2) for source in (draw, *[reviews.usual_reviews] * 2)]
    return np.array([" ".join(row) for row in rng.permuted(np.column_stack(three), axis=1)], object)


def _forced(texts: Batch) -> Integers:
    return reviews.true_labels(texts) | Keywords(reviews.STOCK_PHRASE)(texts)


def _flipped(texts: Batch) -> Integers:
    return reviews.true_labels(texts) ^ reviews.about_travel(texts)


def _tokenizer() -> Any:
    words = ["[PAD]", "[UNK]", "[CLS]", *reviews.VOCABULARY]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing(
        "[CLS] $A", special_tokens=[("[CLS]", words.index("[CLS]"))]
    )
    return PreTrainedTokenizerFast(  # type: ignore[no-untyped-call]
        tokenizer_object=tokenizer,
        pad_token="[PAD]",
        unk_token="[UNK]",
        cls_token="[CLS]",
        model_max_length=_LONGEST,
    )
