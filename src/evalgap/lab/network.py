"""The lab's trained transformers, from the user's cache."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils import logging

from evalgap.errors import InputError
from evalgap.lab.inputs import Batch, as_batch
from evalgap.lab.training import train
from evalgap.probes.extractor import Extractor
from evalgap.probes.file import Pooling
from evalgap.regions.discovery.cache import cache_file
from evalgap.stats.interval import Floats

# Raise it with any change to the task or the training, so that stale weights are left behind.
_RECIPE = 1
_TEXTS_AT_ONCE = 512


@contextmanager
def _without_bars() -> Iterator[None]:
    """Weights this small are saved and loaded at once."""
    was_enabled = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        yield
    finally:
        if was_enabled:
            logging.enable_progress_bar()  # type: ignore[no-untyped-call]


@_without_bars()
def trained_folder(seed: int) -> Path:
    folder = cache_file().parent / f"lab-transformers-{_RECIPE}-seed-{seed}"
    if not folder.is_dir():
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=folder.parent) as scratch:
                train(Path(scratch, "models"), seed)
                Path(scratch, "models").rename(folder)
        except OSError as error:
            # Another run may have finished first.
            if not folder.is_dir():
                raise InputError(
                    f"Cannot write {folder}: {error.strerror}. Set EVALGAP_CACHE to another folder."
                ) from error
    return folder


class Network:
    """A classifier of texts, in a Hugging Face folder."""

    @_without_bars()
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._tokenizer = AutoTokenizer.from_pretrained(folder)
        self._classifier = AutoModelForSequenceClassification.from_pretrained(folder).eval()

    def __call__(self, texts: Any) -> Batch:
        return (self.probabilities(texts) > 0.5).astype(np.int64)

    def probabilities(self, texts: Any) -> Floats:
        """Of the label 1."""
        listed = as_batch(texts).tolist()
        found = np.empty(len(listed))
        with torch.inference_mode():
            for start in range(0, len(listed), _TEXTS_AT_ONCE):
                part = slice(start, start + _TEXTS_AT_ONCE)
                encoded = self._tokenizer(
                    listed[part], padding=True, truncation=True, return_tensors="pt"
                )
                found[part] = self._classifier(**encoded).logits.double().softmax(1)[:, 1].numpy()
        return found

    def activations(self, texts: Any, pooling: Pooling = "mean") -> Batch:
        """(texts, layers, width), without the embeddings."""
        reader = self._extractor
        layers, reading = range(1, reader.depth + 1), reader.reading(pooling=pooling)
        return reader.activations(as_batch(texts).tolist(), layers, reading).values

    @cached_property
    @_without_bars()
    def _extractor(self) -> Extractor:
        return Extractor(self.folder)
