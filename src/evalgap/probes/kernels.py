"""Faster CPU kernels for the same arithmetic."""

import platform
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

# Laying weights out for the kernel gains about 15% and takes a second copy of them.
MOST_PARAMETERS_TO_COPY = 10**9
TYPICAL_ROWS = 512
# PyTorch has no public names for these, and not every build has them.
_OPERATORS = ("_linear_pointwise", "_reorder_linear_weight", "_is_mkldnn_bf16_supported")


def speed_up(network: Any) -> None:
    """Send matrix products to oneDNN, as `torch.compile` does, without the wait to compile.

    PyTorch's eager float32 products go to MKL, which reaches less than half that speed on AMD
    processors. Layers past the probe's never run, so their weights are never copied.
    """
    first = next(network.parameters())
    if first.device.type != "cpu" or not _has_onednn(first.dtype):
        return
    copy = sum(weight.numel() for weight in network.parameters()) <= MOST_PARAMETERS_TO_COPY
    for module in network.modules():
        kind = type(module)
        if kind in (torch.nn.Linear, Conv1D):
            module.forward = _linear(module, copy)
        elif kind is NewGELUActivation:
            module.forward = torch.nn.GELU("tanh").forward


def _has_onednn(dtype: torch.dtype) -> bool:
    return (
        platform.machine().lower() in ("x86_64", "amd64")
        and all(hasattr(torch.ops.mkldnn, name) for name in _OPERATORS)
        and (dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported())
    )


def _linear(module: torch.nn.Module, copy: bool) -> Callable[[torch.Tensor], torch.Tensor]:
    @cache
    def weight() -> torch.Tensor:
        plain = module.get_parameter("weight").detach()
        plain = plain.T if isinstance(module, Conv1D) else plain
        return torch.ops.mkldnn._reorder_linear_weight(plain, TYPICAL_ROWS) if copy else plain

    def forward(rows: torch.Tensor) -> torch.Tensor:
        product: torch.Tensor = torch.ops.mkldnn._linear_pointwise(
            rows, weight(), module.bias, "none", [], ""
        )
        return product

    return forward
