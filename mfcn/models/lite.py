"""MFCN-lite, this project's own network: a short chain of narrow convolutions, sized by measured latency."""

from functools import partial

from torch import Tensor, nn

from mfcn.imaging.resize import Enlarge
from mfcn.models.branches import Layout, features, pixels, symmetric_or_plain
from mfcn.models.layers import DETAIL_GAIN, GREY, LumaNetwork

WIDTH, BLOCKS = 32, 7


class MFCNLite(LumaNetwork):
    """`branched` is the form that trains."""

    receptive_radius = 2 * BLOCKS + 2

    def __init__(self, scale: int, branched: bool = False) -> None:
        super().__init__()
        conv = partial(self.convolution, branched=branched)
        hidden = features(WIDTH)
        self.input = conv(pixels(1), hidden)
        self.blocks = nn.ModuleList(
            nn.Sequential(conv(hidden, hidden), nn.ReLU(), conv(hidden, hidden)) for _ in range(BLOCKS)
        )
        self.output = conv(hidden, pixels(scale))
        self.shuffle = nn.PixelShuffle(scale)
        self.bicubic = Enlarge(scale)

    def convolution(self, inputs: Layout, outputs: Layout, branched: bool) -> nn.Module:
        return symmetric_or_plain(inputs, outputs, branched)

    def forward(self, low: Tensor) -> Tensor:
        x = self.input((low - GREY) * DETAIL_GAIN)
        for block in self.blocks:
            x = x + block(x)
        return self.bicubic(low) + self.shuffle(self.output(x).float() / DETAIL_GAIN)
