"""The semantic view: sentence embeddings from an ONNX model, computed on this machine."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from evalgap.errors import InputError, quote
from evalgap.progress import progress
from evalgap.regions.discovery import cache
from evalgap.regions.discovery.lexical import Matrix, clip

DEFAULT_EMBEDDER = "Xenova/all-MiniLM-L6-v2"
MODEL_FILES = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
TOKENIZER_FILES = ("tokenizer.json",)
MOST_TOKENS = 64
MOST_THREADS = 8
_WAY_OUT = "or pass --embedder none to look for blind spots by wording alone."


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
        self._known: dict[bytes, bytes] = {}

    def __call__(self, texts: pl.Series) -> Matrix:
        clipped = clip(texts, 16 * MOST_TOKENS).to_list()
        keys = [self._key(text) for text in clipped]
        distinct = dict(zip(keys, clipped, strict=True))
        known = self._known
        known |= cache.recall([key for key in distinct if key not in known])
        missing = {key: text for key, text in distinct.items() if key not in known}
        if missing:
            fresh = dict(zip(missing, self._embed(list(missing.values())), strict=True))
            cache.remember(fresh)
            known |= fresh
        stored = np.frombuffer(b"".join(known[key] for key in keys), "<f2")
        return stored.reshape(len(keys), -1).astype(np.float32)

    def _key(self, text: str) -> bytes:
        digest = self._identity.copy()
        digest.update(text.encode())
        return digest.digest()[:16]

    def _embed(self, texts: list[str]) -> list[bytes]:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        pool = ThreadPoolExecutor(min(cores or 1, MOST_THREADS))
        vectors = []
        try:
            self._embed_one("")  # Loads the model once, before the threads need it.
            with progress("Embedding texts", len(texts)) as advance:
                for vector in pool.map(self._embed_one, texts):
                    vectors.append(vector)
                    advance(1)
        except Exception as error:  # Neither library has a base class for its errors.
            raise InputError(
                f"Cannot run the embedder {quote(self.name)}: {quote(error, 200)}. "
                f"Name a sentence model in ONNX format, {_WAY_OUT}"
            ) from error
        finally:
            pool.shutdown(cancel_futures=True)
        return vectors

    def _embed_one(self, text: str) -> bytes:
        # A quantised model scales each batch as a whole, so only a batch of one gives a vector
        # that depends on its text alone, whatever the cache already holds.
        session, encode, input_names = self._model
        ids = encode(text).ids
        if len(ids) > MOST_TOKENS:
            ids = ids[: MOST_TOKENS // 2] + ids[-MOST_TOKENS // 2 :]
        row = np.array([ids], np.int64)
        inputs = {"input_ids": row, "attention_mask": row * 0 + 1, "token_type_ids": row * 0}
        states = session.run(None, {name: inputs[name] for name in input_names})[0]
        mean = states.reshape(-1, states.shape[-1]).mean(axis=0)
        return bytes((mean / (np.linalg.norm(mean) or 1)).astype("<f2").tobytes())

    @cached_property
    def _model(self) -> tuple[Any, Any, list[str]]:
        # ONNX Runtime reports to its maker unless told not to before it loads.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(
            self._model_file, options, providers=["CPUExecutionProvider"]
        )
        names = [given.name for given in session.get_inputs()]
        return session, _encoder(self._tokenizer_file), names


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
