"""MATLAB's bicubic interpolation."""

from torch import Tensor, nn

from mfcn.imaging.resize import resize
from mfcn.models.encodings import AS_STORED


class Bicubic(nn.Module):
    encoding = AS_STORED
    receptive_radius = 2

    def __init__(self, scale: int) -> None:
        super().__init__()
        self.scale = scale

    def forward(self, low: Tensor) -> Tensor:
        return resize(low, self.scale)
