"""VDSR (Kim, Lee and Lee, 2016): 20 layers, one network for every scale."""

from torch import Tensor, nn

from mfcn.models.layers import GREY, LumaNetwork, conv


class VDSR(LumaNetwork):
    takes_bicubic = True
    receptive_radius = 20

    def __init__(self, scale: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList([conv(1, 64), *(conv(64, 64) for _ in range(18))])
        self.output = conv(64, 1, gain=0.01)

    def forward(self, enlarged: Tensor) -> Tensor:
        x = enlarged - GREY
        for layer in self.convs:
            x = layer(x).relu()
        return enlarged + self.output(x)
