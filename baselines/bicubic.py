"""MATLAB's bicubic interpolation."""

from torch import Tensor, nn

from mfcn.imaging.resize import resize


class Bicubic(nn.Module):
    takes_any_channels = True
    receptive_radius = 2

    def __init__(self, scale: int) -> None:
        super().__init__()
        self.scale = scale

    def forward(self, low: Tensor) -> Tensor:
        return resize(low, self.scale)
