"""SymRCN (Liu et al.), reconstructed from the MFCN paper's description of it."""

from torch import Tensor, nn

from mfcn.imaging.resize import Enlarge
from mfcn.models.layers import GREY, LumaNetwork, Upsampler, conv, leaky


class SymmetricBlock(nn.Module):
    """Six convolutions; skips join the points that mirror each other about the middle."""

    def __init__(self) -> None:
        super().__init__()
        self.convs = nn.ModuleList(conv(64, 64, gain=1.0 if index < 3 else 0.3) for index in range(6))

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for index in range(3):
            skips.append(x)
            x = leaky(self.convs[index](x))
        for index in (3, 4):
            x = leaky(self.convs[index](x)) + skips.pop()
        return self.convs[5](x) + skips.pop()


class SymRCN(LumaNetwork):
    """Symmetric short skips inside the blocks, and a long skip around them."""

    receptive_radius = 20

    def __init__(self, scale: int) -> None:
        super().__init__()
        self.input = conv(1, 64)
        self.blocks = nn.Sequential(*(SymmetricBlock() for _ in range(3)))
        self.upsampler = Upsampler(64, scale)
        self.bicubic = Enlarge(scale)

    def forward(self, low: Tensor) -> Tensor:
        x = leaky(self.input(low - GREY))
        return self.bicubic(low) + self.upsampler(x + self.blocks(x))
