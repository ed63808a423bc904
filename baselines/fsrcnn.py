"""FSRCNN (Dong, Loy and Tang, 2016), with d = 56, s = 12 and m = 4."""

from torch import Tensor, nn

from mfcn.models.layers import GREY, LumaNetwork, conv, deconv


class FSRCNN(LumaNetwork):
    receptive_radius = 8

    def __init__(self, scale: int) -> None:
        super().__init__()
        shapes = [(1, 56, 5), (56, 12, 1), *[(12, 12, 3)] * 4, (12, 56, 1)]
        self.convs = nn.ModuleList(conv(*shape) for shape in shapes)
        self.prelus = nn.ModuleList(nn.PReLU(outputs) for _, outputs, _ in shapes)
        self.deconv = deconv(56, 1, 9, scale, (10 - scale) // 2, std=0.001)

    def forward(self, low: Tensor) -> Tensor:
        x = low - GREY
        for layer, prelu in zip(self.convs, self.prelus, strict=True):
            x = prelu(layer(x))
        return self.deconv(x).float() + GREY
