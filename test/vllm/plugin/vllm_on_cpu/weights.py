"""A model's parameters, in memory that sleep can really give back."""

from collections.abc import Iterable
from pathlib import Path

import torch
from safetensors import safe_open


class Weights:
    """Keeps all parameters in one block, "the device".

    One large block goes back to the operating system when it is freed; malloc
    would hold on to many small ones.
    """

    def __init__(self, model: torch.nn.Module, dtype: torch.dtype) -> None:
        self._parameters = dict(model.named_parameters())
        self._shapes = [p.shape for p in self._parameters.values()]
        self._dtype = dtype
        self._device: torch.Tensor | None = None
        self._host_copy: torch.Tensor | None = None
        self.allocate()

    @property
    def resident(self) -> bool:
        return self._device is not None

    @property
    def device_bytes(self) -> int:
        return 0 if self._device is None else self._device.nbytes

    def load(self, checkpoint: Iterable[Path]) -> None:
        """Read every parameter from safetensors files."""
        if not self.resident:
            raise RuntimeError("cannot load weights while they are asleep")
        missing = set(self._parameters)
        for path in checkpoint:
            with safe_open(path, framework="pt") as file:
                for name in missing.intersection(file.keys()):
                    self._parameters[name].data.copy_(file.get_tensor(name))
                    missing.remove(name)
        if missing:
            raise RuntimeError(f"the checkpoint lacks {min(missing)}")

    def release(self, *, keep_host_copy: bool) -> None:
        if self._device is None:
            return
        self._host_copy = self._device.clone() if keep_host_copy else None
        self._device = None
        for parameter in self._parameters.values():
            parameter.data = torch.empty(0, dtype=self._dtype)

    def allocate(self) -> None:
        """Fill the device from the host copy, or leave it blank if there is none."""
        if self.resident:
            return
        sizes = [shape.numel() for shape in self._shapes]
        self._device = torch.zeros(sum(sizes), dtype=self._dtype)
        if self._host_copy is not None:
            self._device.copy_(self._host_copy)
            self._host_copy = None
        parts = self._device.split_with_sizes(sizes)
        for parameter, part, shape in zip(
            self._parameters.values(), parts, self._shapes, strict=True
        ):
            parameter.data = part.view(shape)
