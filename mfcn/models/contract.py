"""The model contract.

A network is a `torch.nn.Module` from N×3×h×w RGB in [0, 1] to the same at `scale` times the size. It departs
from that by setting the attributes that `Contract` lists.
"""

import re
from dataclasses import dataclass, fields
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mfcn.imaging.resize import resize
from mfcn.models.encodings import LUMA, RGB, Encoding
from mfcn.support.errors import ModelError, describe


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has a class for it. Linux, Windows, MPS, cuDNN and onnxruntime each have their own words."""
    words = "can't allocate memory|not enough memory|out of memory|alloc_failed|failed to allocate|bad.alloc"
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or bool(re.search(words, str(error).lower()))


@dataclass(frozen=True)
class Contract:
    encoding: Encoding = RGB  # `takes_luma = True` is short for LUMA
    takes_bicubic: bool = False  # the bicubic enlargement instead of the small image
    value_range: float = 1  # white, in what it takes and gives
    size_multiple: int = 1  # the input is padded to a multiple of this, and the output cut back
    receptive_radius: int | None = None  # how far an output pixel looks, in pixels of the tensor it takes
    traceable: bool = False  # `torch.fx` captures all that `forward` does, so engines may rewrite it

    @classmethod
    def of(cls, network: nn.Module) -> Self:
        """What `network` declares."""
        stated = {field.name: getattr(network, field.name) for field in fields(cls) if hasattr(network, field.name)}
        if not isinstance(stated.get("encoding"), Encoding):  # a user's network may have a layer of that name
            stated["encoding"] = LUMA if getattr(network, "takes_luma", False) else RGB
        return cls(**stated)

    @property
    def channels(self) -> int:
        return self.encoding.channels or 3

    def probe(self, height: int, width: int) -> Tensor:
        """Fixed noise of about that size, as the network takes it."""
        sides = (-(-side // self.size_multiple) * self.size_multiple for side in (height, width))
        return torch.rand(1, self.channels, *sides, generator=torch.Generator().manual_seed(0)) * self.value_range

    def apply(self, network: nn.Module, low: Tensor, scale: int) -> Tensor:
        """Enlarge `low`, which is encoded already, by `scale`."""
        image, growth = (resize(low, scale), 1) if self.takes_bicubic else (low, scale)
        return self.call(network, image, growth)

    def call(self, network: nn.Module, image: Tensor, growth: int) -> Tensor:
        """Run `network` on `image`, and require an output `growth` times its size."""
        height, width = image.shape[-2:]
        below, right = -height % self.size_multiple, -width % self.size_multiple
        if below or right:
            image = F.pad(image, (0, right, 0, below), "reflect" if below < height and right < width else "replicate")
        try:
            output = network(image if self.value_range == 1 else image * self.value_range)
        except Exception as error:  # a user's network may raise anything
            if is_out_of_memory(error):
                raise
            raise ModelError(f"The network raised {describe(error)}") from error
        expected = (*image.shape[:2], image.shape[2] * growth, image.shape[3] * growth)
        if not isinstance(output, torch.Tensor):
            raise ModelError(f"The network returned a {type(output).__name__}, not a tensor")
        if output.shape != expected:
            raise ModelError(f"The network returned {_size(output.shape)} where {_size(expected)} was due")
        output = output[..., : height * growth, : width * growth].float()
        return output if self.value_range == 1 else output / self.value_range


def _size(shape: tuple[int, ...]) -> str:
    return f"{shape[3]}×{shape[2]} pixels in shape {tuple(shape)}" if len(shape) == 4 else f"shape {tuple(shape)}"
