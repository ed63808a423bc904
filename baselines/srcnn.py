"""SRCNN (Dong, Loy, He and Tang, 2016): the 9-5-5 network."""

import torch.nn.functional as F
from torch import Tensor

from mfcn.models.layers import GREY, LumaNetwork, conv


class SRCNN(LumaNetwork):
    takes_bicubic = True
    receptive_radius = 8

    def __init__(self, scale: int) -> None:
        super().__init__()
        self.extract = conv(1, 64, 9, pad=False)
        self.map = conv(64, 32, 5, pad=False)
        self.output = conv(32, 1, 5, gain=0.1, pad=False)

    def forward(self, enlarged: Tensor) -> Tensor:
        x = F.pad(enlarged - GREY, (8, 8, 8, 8), mode="replicate")
        return self.output(self.map(self.extract(x).relu()).relu()).float() + GREY
