"""MFCN (Zhang, Lu, Liu, Liu and Sun), reconstructed from the paper's text."""

import torch
from torch import Tensor, nn

from mfcn.imaging.resize import Enlarge
from mfcn.models.layers import GREY, LumaNetwork, Upsampler, conv, leaky

PATHS = {"a": (1, 3), "b": (1, 2, 3), "c": (0, 1, 2, 3)}  # 0: the block's input; k: the output of unit k


class MultiPathFusion(nn.Module):
    """Three units of 48 and 64 channels in a chain; a 1×1 convolution distils the chosen paths."""

    def __init__(self, paths: tuple[int, ...]) -> None:
        super().__init__()
        self.paths = paths
        self.narrow = nn.ModuleList(conv(64, 48) for _ in range(3))
        self.widen = nn.ModuleList(conv(48, 64) for _ in range(3))
        self.distil = conv(64 * len(paths), 64, 1)

    def forward(self, x: Tensor) -> Tensor:
        features = [x]
        for narrow, widen in zip(self.narrow, self.widen, strict=True):
            features.append(leaky(widen(leaky(narrow(features[-1])))))
        return leaky(self.distil(torch.cat([features[path] for path in self.paths], 1)))


class MFCN(LumaNetwork):
    """`structure` is the ablation's a or b, or c, the full network."""

    receptive_radius = 27

    def __init__(self, scale: int, structure: str = "c") -> None:
        super().__init__()
        self.shallow = nn.ModuleList([conv(1, 64), conv(64, 64)])
        self.blocks = nn.ModuleList(MultiPathFusion(PATHS[structure]) for _ in range(4))
        self.reduce = conv(4 * 64, 32, 1)
        self.upsampler = Upsampler(32, scale)
        self.bicubic = Enlarge(scale)

    def forward(self, low: Tensor) -> Tensor:
        x = low - GREY
        for layer in self.shallow:
            x = leaky(layer(x))
        levels = []
        for block in self.blocks:
            x = block(x)
            levels.append(x)
        return self.bicubic(low) + self.upsampler(leaky(self.reduce(torch.cat(levels, 1))))
