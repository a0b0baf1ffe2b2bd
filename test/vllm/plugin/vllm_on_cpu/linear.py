"""Linear layers that are quick on a processor without bfloat16 instructions."""

from functools import partial

import torch
from torch.nn.functional import linear

# For fewer tokens, converting the weights costs more than it saves.
MIN_TOKENS = 8


def multiply_prompts_in_float32(model: torch.nn.Module) -> None:
    """Keep weights and results in the model's type, and widen only the product.

    With AVX2 alone, PyTorch multiplies bfloat16 matrices five times more slowly.
    """
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.forward = partial(_forward, layer)  # type: ignore[method-assign]


def _forward(layer: torch.nn.Linear, inputs: torch.Tensor) -> torch.Tensor:
    if inputs.shape[-2] < MIN_TOKENS:
        return linear(inputs, layer.weight, layer.bias)
    bias = None if layer.bias is None else layer.bias.float()
    return linear(inputs.float(), layer.weight.float(), bias).to(inputs.dtype)
