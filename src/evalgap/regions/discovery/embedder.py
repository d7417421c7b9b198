"""The semantic view: sentence embeddings from an ONNX model, computed on this machine."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evalgap.errors import InputError, quote
from evalgap.progress import progress
from evalgap.regions.discovery import cache
from evalgap.regions.discovery.lexical import Matrix, clip
from evalgap.regions.discovery.rules import unit_length

DEFAULT_EMBEDDER = "Xenova/all-MiniLM-L6-v2"
MODEL_FILES = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
TOKENIZER_FILES = ("tokenizer.json",)
MOST_TOKENS = 64
TOKENS_PER_BATCH = 160
MOST_THREADS = 8
_WAY_OUT = "or pass --embedder none to look for blind spots by wording alone."


class _Text(NamedTuple):
    length: int
    digest: bytes
    text: str
    ids: list[int]


class Embedder:
    """A model named by its folder or by its name on the Hugging Face Hub."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._model_file = _locate(name, MODEL_FILES)
        self._tokenizer_file = _locate(name, TOKENIZER_FILES)
        self._identity = hashlib.sha256(str(MOST_TOKENS).encode())
        for path in (self._model_file, self._tokenizer_file):
            with path.open("rb") as file:
                self._identity.update(hashlib.file_digest(file, "sha256").digest())
        self._known: dict[str, bytes] = {}

    def __call__(self, texts: pl.Series) -> Matrix:
        """A text keeps the vector that it first got."""
        clipped, known = clip(texts, 16 * MOST_TOKENS).to_list(), self._known
        try:
            self._learn([text for text in dict.fromkeys(clipped) if text not in known])
        except Exception as error:  # Neither library has a base class for its errors.
            raise InputError(
                f"Cannot run the embedder {quote(self.name)}: {quote(error, 200)}. "
                f"Name a sentence model in ONNX format, {_WAY_OUT}"
            ) from error
        stored = np.frombuffer(b"".join(known[text] for text in clipped), "<f2")
        return stored.reshape(len(clipped), -1).astype(np.float32)

    def _learn(self, texts: list[str]) -> None:
        # A quantised model scales each batch as a whole, so a vector depends a little on its
        # batch. Caching whole batches keeps results the same whatever the cache holds.
        batches = {self._key(batch): batch for batch in _batches(map(self._tokenized, texts))}
        vectors = cache.recall(list(batches))
        if missing := {key: batch for key, batch in batches.items() if key not in vectors}:
            fresh = dict(zip(missing, self._embed(list(missing.values())), strict=True))
            cache.remember(fresh)
            vectors |= fresh
        for key, batch in batches.items():
            rows = np.frombuffer(vectors[key], "<f2").reshape(len(batch), -1)
            self._known |= {each.text: row.tobytes() for each, row in zip(batch, rows, strict=True)}

    def _tokenized(self, text: str) -> _Text:
        ids = self._encode(text).ids
        if len(ids) > MOST_TOKENS:
            ids = ids[: MOST_TOKENS // 2] + ids[-MOST_TOKENS // 2 :]
        return _Text(len(ids), hashlib.sha256(text.encode()).digest(), text, ids)

    def _key(self, batch: list[_Text]) -> bytes:
        digest = self._identity.copy()
        digest.update(b"".join(each.digest for each in batch))
        return digest.digest()[:16]

    def _embed(self, batches: list[list[_Text]]) -> list[bytes]:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        pool = ThreadPoolExecutor(min(cores or 1, MOST_THREADS))
        run, vectors = partial(_run, self._session), []
        try:
            with progress("Embedding texts", sum(map(len, batches))) as advance:
                for batch, found in zip(batches, pool.map(run, batches), strict=True):
                    vectors.append(found)
                    advance(len(batch))
        finally:
            pool.shutdown(cancel_futures=True)
        return vectors

    @cached_property
    def _encode(self) -> Any:
        return _encoder(self._tokenizer_file)

    @cached_property
    def _session(self) -> Any:
        # ONNX Runtime reports to its maker unless told not to before it loads.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        return onnxruntime.InferenceSession(
            self._model_file, options, providers=["CPUExecutionProvider"]
        )


def _batches(texts: Iterable[_Text]) -> Iterator[list[_Text]]:
    """Texts of one length, cut by their own hashes so that a new text changes only its batch."""
    for length, alike in groupby(sorted(texts), key=attrgetter("length")):
        batch = []
        for each in alike:
            batch.append(each)
            if each.digest[-1] < 256 * length / TOKENS_PER_BATCH:
                yield batch
                batch = []
        if batch:
            yield batch


def _run(session: Any, batch: list[_Text]) -> bytes:
    ids = np.array([each.ids for each in batch], np.int64)
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    states = session.run(None, {each.name: inputs[each.name] for each in session.get_inputs()})[0]
    means = states.reshape(len(batch), -1, states.shape[-1]).mean(axis=1)
    return unit_length(means).astype("<f2").tobytes()


def _encoder(path: Path) -> Any:
    """Text to tokens, neither padded nor cut. transformers still pins tokenizers below 1.0."""
    from tokenizers import Tokenizer

    tokenizer: Any = Tokenizer.from_file(str(path))
    if hasattr(tokenizer, "compile"):
        return partial(tokenizer.compile().encode, padding=None, truncation=None)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer.encode


def _locate(name: str, choices: tuple[str, ...]) -> Path:
    """The first of `choices` that the model has. The network is used only if none is on disk."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        paths = [folder / choice for choice in choices if (folder / choice).is_file()]
    else:
        paths = _from_hub(name, choices)
    if not paths:
        raise InputError(
            f"The embedder {quote(name)} has no {' or '.join(choices)}. "
            f"Name a sentence model in ONNX format, {_WAY_OUT}"
        )
    return paths[0]


def _from_hub(name: str, choices: tuple[str, ...]) -> list[Path]:
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    # Its environment variable would come too late if the library were already loaded.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        for choice in choices:
            if isinstance(path := try_to_load_from_cache(name, choice), str):
                return [Path(path)]
        for choice in choices:
            try:
                return [Path(hf_hub_download(name, choice))]
            except RemoteEntryNotFoundError:
                continue
    except Exception as error:  # The Hub's, its HTTP client's and the disk's.
        raise InputError(
            f"Cannot download the embedder {quote(name)}: {quote(error, 200)}. "
            f"Check the name and the connection, name a folder that holds the model, {_WAY_OUT}"
        ) from error
    return []
