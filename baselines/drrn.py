"""DRRN (Tai, Yang and Liu, 2017): B1U25 without batch normalisation, one network for every scale."""

from torch import Tensor

from mfcn.models.layers import GREY, LumaNetwork, conv

UNITS = 25


class DRRN(LumaNetwork):
    takes_bicubic = True
    receptive_radius = 2 * UNITS + 2

    def __init__(self, scale: int) -> None:
        super().__init__()
        self.recursions = UNITS  # training may begin with fewer
        self.input = conv(1, 128)
        self.first = conv(128, 128, gain=0.7)
        self.second = conv(128, 128, gain=0.7)
        self.output = conv(128, 1, gain=0.01)

    def forward(self, enlarged: Tensor) -> Tensor:
        x = start = self.input(enlarged - GREY)
        for _ in range(self.recursions):
            x = start + self.second(self.first(x.relu()).relu())
        return enlarged + self.output(x.relu())
