"""Forward passes that stop at the deepest layer wanted.

Layers are numbered as in transformers' `hidden_states`: 0 is the input of the first block, and the
last is the model's output, after any final norm.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor

from evalgap.probes.file import Pooling
from evalgap.probes.tokens import Tokens

# Small batches stay in a CPU's cache. A GPU needs large ones to be kept busy.
CPU_TOKENS, GPU_TOKENS = 512, 16384
MOST_PADDING = 0.1


class _FarEnoughError(Exception):
    """Unwinds the forward pass."""


def tapped(
    network: Any,
    blocks: Sequence[torch.nn.Module] | None,
    layers: Sequence[int],
    pool: Callable[[Tensor], Tensor],
    **inputs: Any,
) -> Tensor:
    """Pooled states as (texts, layers, width). Without `blocks` the whole model runs."""
    if blocks is None:
        states = network(**inputs, output_hidden_states=True).hidden_states
        return torch.stack([pool(states[layer]) for layer in layers], dim=1)

    pooled: dict[int, Tensor] = {}

    def tap(layer: int, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        pooled[layer] = pool(args[0] if args else kwargs["hidden_states"])
        if layer == max(layers):
            raise _FarEnoughError

    with ExitStack() as hooks, suppress(_FarEnoughError):
        for layer in set(layers) - {len(blocks)}:
            hook = blocks[layer].register_forward_pre_hook(partial(tap, layer), with_kwargs=True)
            hooks.enter_context(hook)
        pooled[len(blocks)] = pool(network(**inputs)[0])
    return torch.stack([pooled[layer] for layer in layers], dim=1)


def token_budget(network: Any) -> int:
    return CPU_TOKENS if network.device.type == "cpu" else GPU_TOKENS


def padded(
    network: Any,
    blocks: Sequence[torch.nn.Module] | None,
    texts: Sequence[Tokens],
    layers: Sequence[int],
    pooling: Pooling,
    skip: int,
) -> Iterator[Tensor]:
    """Yield activations batch by batch. Texts come longest first; a mean starts at `skip`."""
    filler = getattr(network.config, "pad_token_id", None) or 0
    start = 0
    while start < len(texts):
        longest = len(texts[start])
        room = max(token_budget(network) // longest, 1)
        # A model that takes no shortcut may also be one that padding disturbs.
        shortest = (1 - MOST_PADDING) * longest if blocks else longest
        batch = [ids for ids in texts[start : start + room] if len(ids) >= shortest]
        start += len(batch)
        # Padding on the right leaves every real token at the position that it has alone.
        rows = [ids + (filler,) * (longest - len(ids)) for ids in batch]
        lengths = torch.tensor([len(ids) for ids in batch], device=network.device)
        mask = torch.arange(longest, device=network.device) < lengths[:, None]
        yield tapped(
            network,
            blocks,
            layers,
            partial(_pool, pooling, skip, mask),
            input_ids=torch.tensor(rows, device=network.device),
            attention_mask=mask.long(),
        )


def _pool(pooling: Pooling, skip: int, mask: Tensor, states: Tensor) -> Tensor:
    lengths = mask.sum(dim=1)
    if pooling == "mean":
        # Some models add padding of their own, past the end of the mask.
        read, states = mask[:, skip:, None], states[:, skip : mask.shape[1]].float()
        return states.masked_fill(~read, 0).sum(dim=1) / read.sum(dim=1)
    position = lengths - 1 if pooling == "last" else torch.zeros_like(lengths)
    return states[torch.arange(len(states)), position].float()
