"""Texts to activations."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray

from evalgap.errors import InputError
from evalgap.probes import model, packed
from evalgap.probes.file import Pooling, Precision, Reading
from evalgap.probes.forward import padded
from evalgap.probes.kernels import speed_up
from evalgap.probes.tokens import Encoder, Tokens, render_chat

MOST_TOKENS_BY_DEFAULT = 4096
# The distance from transformers' own result, relative to its size, that rounding explains.
ROUNDING = {"float32": 1e-3, "bfloat16": 0.1}

_Path: TypeAlias = Callable[[Sequence[Tokens], Sequence[int], Pooling, int], Iterator[torch.Tensor]]


@dataclass(frozen=True)
class Activations:
    """`values` is (texts, layers, width). A text with no tokens gives NaN."""

    values: NDArray[np.float32]
    truncated: NDArray[np.bool_]


class Extractor:
    """A Hugging Face model, by name or folder, on the fastest path that gives its own results.

    >>> extractor = Extractor("openai-community/gpt2")
    >>> extractor.activations(["Hello", "Goodbye"], layers=[6]).values.shape
    (2, 1, 768)
    """

    def __init__(
        self, name: str | Path, *, precision: Precision = "float32", trust_remote_code: bool = False
    ) -> None:
        folder = Path(name).expanduser()
        # A probe names its model, and may be used from another working folder.
        self.name = str(folder.resolve() if folder.is_dir() else name)
        self.precision = precision
        self._network, self._tokenizer, self.rounded = model.load(
            self.name, precision, trust_remote_code
        )
        self._network.to(torch.accelerator.current_accelerator(check_available=True) or "cpu")
        with torch.inference_mode():
            self._choose_path()

    @cached_property
    def fingerprint(self) -> str:
        return model.fingerprint(self._network, self._tokenizer)

    def reading(
        self,
        *,
        pooling: Pooling | None = None,
        chat: bool | None = None,
        system: str | None = None,
        max_tokens: int | None = None,
    ) -> Reading:
        """By default: the mean over tokens, in the chat template if there is one."""
        has_template = bool(self._tokenizer.chat_template)
        if (chat or system is not None) and not has_template:
            raise InputError(f"{self.name} has no chat template. Leave out --chat and --system.")
        if chat is False and system is not None:
            raise InputError("A system prompt needs the chat template. Leave out --no-chat.")
        if pooling == "first" and self.causal:
            raise InputError(
                f"The first token of {self.name} sees none of the text after it. "
                "Use --pooling last or mean."
            )
        context = model.context_length(self._network, self._tokenizer)
        if max_tokens is not None and not 0 < max_tokens <= context:
            raise InputError(f"--max-tokens is {max_tokens:,}. Give 1 to {context:,}.")
        templated = has_template and chat is not False
        return Reading(
            pooling=pooling or "mean",
            max_tokens=max_tokens or min(context, MOST_TOKENS_BY_DEFAULT),
            precision=self.precision,
            chat=render_chat(self._tokenizer, system) if templated else None,
        )

    def activations(
        self,
        texts: Sequence[str],
        layers: Sequence[int],
        reading: Reading | None = None,
        advance: Callable[[float], None] = lambda _: None,
    ) -> Activations:
        """Pooled `hidden_states[layer]` of each text. Texts with equal tokens run once."""
        reading = reading or self.reading()
        if not layers or not all(0 <= layer <= self.depth for layer in layers):
            raise InputError(f"{self.name} has the layers 0 to {self.depth}. Choose among those.")
        values = np.full((len(texts), len(layers), self.width), np.nan, dtype=np.float32)
        encode = Encoder(self._tokenizer, reading)
        tokens, truncated = encode(texts) if texts else ([], [])
        rows: dict[Tokens, list[int]] = {}
        for row, ids in enumerate(tokens):
            if ids:
                rows.setdefault(ids, []).append(row)
        distinct = sorted(rows, key=len, reverse=True)
        waiting = iter(distinct)
        batches = self._run(distinct, layers, reading.pooling, encode.left_out_of_mean)
        with torch.inference_mode():
            for batch in batches if distinct else ():
                for pooled in batch.cpu().numpy():
                    same = rows[next(waiting)]
                    values[same] = pooled
                    advance(len(same))
        return Activations(values, np.array(truncated, dtype=bool))

    def _choose_path(self) -> None:
        """Try each shortcut on a few tokens, and keep it only if it changes nothing."""
        network = self._network
        special = set(self._tokenizer.all_special_ids)
        a, b, *_ = (token for token in range(len(self._tokenizer)) if token not in special)
        # The first two start alike, and the last is short enough to be padded beside them.
        samples: list[Tokens] = [(a, b) * 6, (a, b) * 3 + (b,) * 6, (a, b) * 5 + (a,)]
        first, second, shorter = (
            *self._hidden_states(samples[:2]),
            *self._hidden_states(samples[2:]),
        )
        self.depth, self.width = first.shape[1] - 1, first.shape[2]
        self.causal = torch.allclose(first[0], second[0], rtol=1e-5, atol=1e-6)
        wanted = torch.stack([first[-1], second[-1], shorter[-1]])
        speed_up(network)

        def agrees(path: _Path) -> bool:
            try:
                found = torch.cat(list(path(samples, range(self.depth + 1), "last", 0)))
            except (LookupError, RuntimeError, TypeError):
                return False  # The blocks are called in some other way, or on another shape.
            allowed = ROUNDING[self.precision] * wanted.norm(dim=-1)
            return bool(((found - wanted).norm(dim=-1) <= allowed).all())

        lists = (part for part in network.modules() if isinstance(part, torch.nn.ModuleList))
        blocks = next((list(part) for part in lists if len(part) == self.depth), None)
        if blocks and self.causal and network.config.model_type in packed.FAMILIES:
            usual = network.config._attn_implementation
            network.set_attn_implementation(packed.ATTENTION)
            self.path, self._run = "packed", partial(packed.packed, network, blocks)
            if agrees(self._run):
                return
            network.set_attn_implementation(usual)
        self.path, self._run = "padded", partial(padded, network, blocks)
        if not (blocks and agrees(self._run)):
            self.path, self._run = "whole", partial(padded, network, None)

    def _hidden_states(self, texts: list[Tokens]) -> torch.Tensor:
        """What transformers gives for texts of one length, as (texts, tokens, layers, width)."""
        tokens = torch.tensor(texts, device=self._network.device)
        states = self._network(input_ids=tokens, output_hidden_states=True).hidden_states
        if any(state.shape != (*tokens.shape, states[0].shape[-1]) for state in states):
            raise InputError(
                f"The layers of {self.name} differ in shape. Extract the activations yourself, "
                "and pass --activations."
            )
        return torch.stack(states, dim=2).float()
