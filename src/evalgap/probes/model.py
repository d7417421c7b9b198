"""Load a Hugging Face model, and name its weights."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from logging import ERROR
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModel, AutoTokenizer
from transformers.utils import logging

from evalgap.errors import InputError, quote_some
from evalgap.probes.file import Precision

_SAMPLE = "Café  prices rose 12.5%,\nsaid THE 北京 office."


def load(name: str, precision: Precision, trust_remote_code: bool) -> tuple[Any, Any, bool]:
    """The network, its tokenizer, and whether loading rounded its weights."""
    dtype = getattr(torch, precision)
    try:
        with _quiet():
            config = AutoConfig.from_pretrained(name, trust_remote_code=trust_remote_code)
            rounded = precision != "float32" and config.dtype != dtype
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=trust_remote_code)
            network, loading = AutoModel.from_pretrained(
                name, dtype=dtype, trust_remote_code=trust_remote_code, output_loading_info=True
            )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise _cannot_load(name, error) from error
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"{name} has no tokenizer. Save one there with save_pretrained().")
    # Missing weights are drawn at random. An encoder's pooler comes after the last layer.
    if missing := sorted(key for key in loading["missing_keys"] if not _is_pooler(key)):
        raise InputError(
            f"{name} lacks the weights {quote_some(missing, 3)}. Give a complete checkpoint."
        )
    if network.config.is_encoder_decoder:
        network = network.get_encoder()
    network.config.use_cache = False
    return network.eval(), tokenizer, rounded


def fingerprint(network: Any, tokenizer: Any) -> str:
    """A hash of every weight and of the tokenizer, wherever and however they are stored."""
    weights = sorted(
        hashlib.sha256(weight.detach().cpu().reshape(-1).view(torch.uint8).numpy()).hexdigest()
        for name, weight in network.named_parameters()
        if not _is_pooler(name)
    )
    words = sorted(tokenizer.get_vocab().items())
    sample = tokenizer(_SAMPLE, verbose=False)["input_ids"]
    return hashlib.sha256(json.dumps([weights, words, sample]).encode()).hexdigest()


def context_length(network: Any, tokenizer: Any) -> int:
    positions = getattr(network.config.get_text_config(), "max_position_embeddings", None)
    if positions is None or positions <= 0:
        return int(tokenizer.model_max_length)
    # RoBERTa and its kin count positions from just past the padding index.
    skipped = getattr(getattr(network, "embeddings", None), "padding_idx", None)
    return int(positions if skipped is None else positions - skipped - 1)


def _is_pooler(key: str) -> bool:
    return key.startswith("pooler.")


def _cannot_load(name: str, error: Exception) -> InputError:
    if "trust_remote_code" in str(error):
        return InputError(
            f"{name} comes with its own code, which was not run. "
            "Read that code, then pass --trust-remote-code."
        )
    reason = str(error).strip().partition("\n")[0].rstrip(".")
    return InputError(
        f"Cannot load the model {name}: {reason}. "
        "Give --model a Hugging Face name, or a folder with a model and its tokenizer."
    )


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the report on unused weights: leaving out the model's head is the point."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity(ERROR)
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
