"""MFCN-max, this project's most accurate network: MFCN-lite's chain, but wider, deeper, gated, and in colour."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mfcn.imaging.resize import Enlarge
from mfcn.models.branches import features, pixels, symmetric_or_plain
from mfcn.models.layers import DETAIL_GAIN, GREY

WIDTH, BLOCKS = 64, 12
COLOURS = 3


class GatedBlock(nn.Module):
    """A residual block whose input also weighs its hidden maps: a product of features, for no further convolution."""

    def __init__(self, convolution: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.first, self.second = convolution(), convolution()

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(F.silu(self.first(x)) * torch.sigmoid(x))


class MFCNMax(nn.Module):
    """`branched` is the form that trains."""

    traceable = True
    receptive_radius = 2 * BLOCKS + 2

    def __init__(self, scale: int, branched: bool = False) -> None:
        super().__init__()
        conv = partial(symmetric_or_plain, branched=branched)
        hidden = features(WIDTH)
        self.input = conv(pixels(1, COLOURS), hidden)
        self.blocks = nn.Sequential(*(GatedBlock(partial(conv, hidden, hidden)) for _ in range(BLOCKS)))
        self.output = conv(hidden, pixels(scale, COLOURS))
        self.shuffle = nn.PixelShuffle(scale)
        self.bicubic = Enlarge(scale, COLOURS)

    def forward(self, low: Tensor) -> Tensor:
        x = self.blocks(self.input((low - GREY) * DETAIL_GAIN))
        return self.bicubic(low) + self.shuffle(self.output(x).float() / DETAIL_GAIN)
