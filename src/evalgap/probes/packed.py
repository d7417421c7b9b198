"""Decoders without padding: texts lie end to end in one row, and attend only to themselves.

Outside attention these models treat each token alone, so the model's own code runs unchanged
around one attention function. The start that all texts share, such as a system prompt, runs once.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import accumulate, chain
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from evalgap.probes.file import Pooling
from evalgap.probes.forward import tapped, token_budget
from evalgap.probes.tokens import Tokens, shared_start

# Each is tested against `output_hidden_states`.
FAMILIES = frozenset({"gpt2", "gpt_neox", "llama", "mistral", "qwen2", "qwen3", "gemma3_text"})
ATTENTION = "evalgap_packed"
# A shared start needs an explicit mask, which costs more than a few tokens save.
FEWEST_SHARED_TOKENS = 4


@dataclass
class _Start:
    """The tokens that all texts begin with, and each block's keys and values for them."""

    length: int = 0
    memory: list[tuple[Tensor, Tensor]] = field(default_factory=list)


@dataclass
class _Row:
    lengths: list[int]
    start: _Start
    # In this block, only each text's last token has an output that anything reads.
    thin_block: int | None
    record: _Start | None
    block: int = 0


def packed(
    network: Any,
    blocks: Sequence[torch.nn.Module],
    texts: Sequence[Tokens],
    layers: Sequence[int],
    pooling: Pooling,
    skip: int,
) -> Iterator[Tensor]:
    """Yield activations batch by batch: the last token's, or the mean from `skip` on."""
    shared = min(shared_start(texts), min(map(len, texts)) - 1)
    shared = shared if shared >= FEWEST_SHARED_TOKENS else 0
    start = _Start(shared)
    thin_block = max(layers) - 1 if pooling == "last" and max(layers) else None

    def run(batch: list[Tokens], after: _Start, record: _Start | None = None) -> Tensor:
        row = _Row([len(ids) for ids in batch], after, thin_block, record)
        return _run(network, blocks, batch, layers, pooling, skip, row)

    start_sum = run([texts[0][:shared]], _Start(), record=start) if shared else 0
    for batch in _batches([ids[shared:] for ids in texts], token_budget(network)):
        pooled = run(batch, start)
        if pooling == "mean":
            read = torch.tensor([shared + len(ids) - skip for ids in batch], device=pooled.device)
            pooled = (pooled + start_sum) / read.clamp(min=0)[:, None, None]
        yield pooled


def _batches(texts: list[Tokens], budget: int) -> Iterator[list[Tokens]]:
    batch: list[Tokens] = []
    used = 0
    for ids in texts:
        if batch and used + len(ids) > budget:
            yield batch
            batch, used = [], 0
        batch.append(ids)
        used += len(ids)
    yield batch


def _run(
    network: Any,
    blocks: Sequence[torch.nn.Module],
    batch: list[Tokens],
    layers: Sequence[int],
    pooling: Pooling,
    skip: int,
    row: _Row,
) -> Tensor:
    """Each text's last state, or the sum of its states."""
    last = torch.tensor(list(accumulate(row.lengths)), device=network.device) - 1
    positions = torch.cat([torch.arange(length) for length in row.lengths]) + row.start.length

    def pool(states: Tensor) -> Tensor:
        if pooling == "last":
            return states[0, last].float()
        texts = torch.split(states[0].float(), row.lengths)
        return torch.stack([text[max(skip - row.start.length, 0) :].sum(dim=0) for text in texts])

    def spread(_: Any, __: Any, output: Tensor) -> Tensor:
        return output.new_zeros(1, len(positions), output.shape[2]).index_copy_(1, last, output)

    with ExitStack() as hooks:
        if row.thin_block is not None:
            mlp = blocks[row.thin_block].get_submodule("mlp")
            hooks.enter_context(mlp.register_forward_pre_hook(lambda _, args: args[0][:, last]))
            hooks.enter_context(mlp.register_forward_hook(spread))
        return tapped(
            network,
            blocks,
            layers,
            pool,
            input_ids=torch.tensor([list(chain(*batch))], device=network.device),
            position_ids=positions[None].to(network.device),
            packed_row=row,
        )


def _attend(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    *,
    packed_row: _Row,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Takes (1, heads, tokens, size) and gives (1, tokens, heads, size), as transformers asks."""
    row = packed_row
    if row.record is not None:
        row.record.memory.append((key, value))
    output = query.new_zeros(1, query.shape[2], query.shape[1], value.shape[3])
    for end, length in zip(accumulate(row.lengths), row.lengths, strict=True):
        asking = 1 if row.block == row.thin_block else length
        keys, values = key[:, :, end - length : end], value[:, :, end - length : end]
        if row.start.length:
            start_keys, start_values = row.start.memory[row.block]
            keys, values = torch.cat([start_keys, keys], 2), torch.cat([start_values, values], 2)
        mask = _visible(asking, keys.shape[2], sliding_window, query.device)
        output[:, end - asking : end] = scaled_dot_product_attention(
            query[:, :, end - asking : end],
            keys,
            values,
            attn_mask=mask,
            is_causal=mask is None,
            scale=scaling,
            enable_gqa=query.shape[1] != key.shape[1],
        ).transpose(1, 2)
    row.block += 1
    return output, None


def _visible(asking: int, tokens: int, window: int | None, device: torch.device) -> Tensor | None:
    """Which tokens each of the last `asking` may see. None stands for the plain causal triangle."""
    window = window or tokens
    if asking == tokens <= window:
        return None
    everything = torch.ones(asking, tokens, dtype=torch.bool, device=device)
    return everything.tril(tokens - asking).triu(tokens - asking - window + 1)


AttentionInterface.register(ATTENTION, _attend)
