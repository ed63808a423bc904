"""MATLAB's bicubic `imresize`, and separable filters in general, as banded matrix products."""

import functools
import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mfcn.imaging.degradations import keys
from mfcn.support.allocator import return_freed_memory

LARGE_VALUES = 1 << 23
BLOCK = 64  # outputs per dense block: keeps the work linear in the image and the products efficient


class Block(NamedTuple):
    start: int
    stop: int
    matrix: Tensor


def banded(taps: Tensor, weights: Tensor, dtype: torch.dtype, device: torch.device) -> list[Block]:
    """The filter whose output `i` is the sum over `k` of `weights[i, k] * input[taps[i, k]]`."""
    blocks = []
    with torch.inference_mode(False):  # cached blocks also serve training
        for some_taps, some_weights in zip(taps.split(BLOCK), weights.split(BLOCK), strict=True):
            start, stop = int(some_taps.min()), int(some_taps.max()) + 1
            matrix = torch.zeros(len(some_taps), stop - start, dtype=torch.float64)
            blocks.append(Block(start, stop, matrix.scatter_add_(1, some_taps - start, some_weights).to(device, dtype)))
    return blocks


def mirrored(taps: Tensor, size: int) -> Tensor:
    """`taps`, with those outside an axis of `size` reflected at its ends."""
    taps = taps % (2 * size)
    return torch.where(taps < size, taps, 2 * size - 1 - taps)


def filter_height(image: Tensor, blocks: list[Block]) -> Tensor:
    planes = image.reshape(-1, *image.shape[-2:])
    parts = [torch.bmm(m.expand(len(planes), -1, -1), planes[:, start:stop]) for start, stop, m in blocks]
    return torch.cat(parts, 1).view(*image.shape[:-2], -1, image.shape[-1])


def filter_width(image: Tensor, blocks: list[Block]) -> Tensor:
    rows = image.reshape(-1, image.shape[-1])
    return torch.cat([rows[:, start:stop] @ m.T for start, stop, m in blocks], 1).view(*image.shape[:-1], -1)


@functools.lru_cache(maxsize=256)
def _bicubic(size: int, factor: float, dtype: torch.dtype, device: torch.device) -> list[Block]:
    antialias = min(factor, 1.0)
    centres = (torch.arange(math.ceil(size * factor - 1e-9), dtype=torch.float64) + 0.5) / factor - 0.5
    reach = math.ceil(2 / antialias)
    taps = centres.floor().long()[:, None] + torch.arange(1 - reach, reach + 1)
    weights = keys((centres[:, None] - taps) * antialias)
    return banded(mirrored(taps, size), weights / weights.sum(1, keepdim=True), dtype, device)


class Enlarge(nn.Module):
    """`resize` by a whole factor, as a convolution, which exports with free height and width."""

    kernel: Tensor

    def __init__(self, scale: int, channels: int = 1) -> None:
        super().__init__()
        self.channels = channels
        self.scale = scale
        centres = (torch.arange(scale, dtype=torch.float64) + 0.5) / scale - 0.5
        phases = keys(centres[:, None] - torch.arange(-2, 3))
        kernel = torch.einsum("ay,bx->abyx", phases, phases).reshape(scale**2, 1, 5, 5)
        self.register_buffer("kernel", kernel.float().repeat(channels, 1, 1, 1), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        # Mirrors two pixels, one at a time. With `F.pad` for the first, torch 2.11 fails to compile it for a GPU.
        for near, far in ((slice(0, 1), slice(-1, None)), (slice(2, 3), slice(-3, -2))):
            x = torch.cat([x[:, :, near], x, x[:, :, far]], 2)
            x = torch.cat([x[..., near], x, x[..., far]], 3)
        with nullcontext() if x.is_meta else torch.autocast(x.device.type, enabled=False):  # stays in float32
            return F.pixel_shuffle(F.conv2d(x, self.kernel, groups=self.channels), self.scale)


def _filters(image: Tensor, factor: float) -> list[list[Block]]:
    return [_bicubic(size, factor, image.dtype, image.device) for size in image.shape[-2:]]


def _by_channel(function: Callable[[Tensor, float], Tensor], image: Tensor, factor: float) -> Tensor:
    """So that the copies on the way are of one channel only."""
    return_freed_memory()
    sides = (math.ceil(side * factor - 1e-9) for side in image.shape[2:])
    output = image.new_empty(*image.shape[:2], *sides, dtype=torch.promote_types(image.dtype, torch.float32))
    for channel in range(image.shape[1]):
        output[:, channel] = function(image[:, channel : channel + 1], factor)[:, 0]
    return output


def resize(image: Tensor, factor: float) -> Tensor:
    """Resize the last two axes of a float tensor by `factor`, with no rounding."""
    if torch.compiler.is_exporting():
        return torch.cat([Enlarge(int(factor))(channel) for channel in image.split(1, 1)], 1)
    if image[0].numel() * max(factor, 1) ** 2 > LARGE_VALUES and image.dim() == 4 and image.shape[1] > 1:
        return _by_channel(resize, image, factor)
    down, across = _filters(image, factor)
    if factor > 1:  # the cheaper order, and the same result
        return filter_height(filter_width(image, across), down)
    return filter_width(filter_height(image, down), across)


def quantise(image: Tensor) -> Tensor:
    """Round half up to 8-bit levels."""
    return (image + 0.5).floor_().clamp_(0, 255)


def resize_8bit(image: Tensor, factor: float) -> Tensor:
    """`imresize` on 8-bit data, which rounds after each pass, height first.

    float32 is exact here at ×2, ×4 and ×8, whose weights are short binary fractions, and ×3 has no ties.
    """
    if image[0].numel() > LARGE_VALUES and image.dim() == 4 and image.shape[1] > 1:
        return _by_channel(resize_8bit, image, factor)
    image = image.float()
    down, across = _filters(image, factor)
    return quantise(filter_width(quantise(filter_height(image, down)), across))
