"""Layers that several networks share."""

import math

import torch.nn.functional as F
from torch import Tensor, nn

from mfcn.support.errors import InputError

GREY = 0.5  # subtracted on the way in, so that zero padding means mid-grey
DETAIL_GAIN = 16  # brings an image's detail to about unit size
SLOPE = 0.05
DECONV_KERNEL = {2: 4, 3: 5, 4: 8}


class LumaNetwork(nn.Module):
    takes_luma = True
    traceable = True


def leaky(x: Tensor) -> Tensor:
    return F.leaky_relu(x, SLOPE)


def conv(inputs: int, outputs: int, kernel: int = 3, *, gain: float = 1.0, pad: bool = True) -> nn.Conv2d:
    """A convolution with He's initialisation, times `gain`."""
    layer = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2 if pad else 0)
    _initialise(layer, gain * math.sqrt(2 / (inputs * kernel**2)))
    return layer


def deconv(inputs: int, outputs: int, kernel: int, scale: int, padding: int, std: float) -> nn.ConvTranspose2d:
    layer = nn.ConvTranspose2d(inputs, outputs, kernel, scale, padding, output_padding=(kernel - scale) % 2)
    _initialise(layer, std)
    return layer


def _initialise(layer: nn.Conv2d | nn.ConvTranspose2d, std: float) -> None:
    assert layer.bias is not None
    nn.init.normal_(layer.weight, std=std)
    nn.init.zeros_(layer.bias)


class Upsampler(nn.Module):
    """A transposed convolution that leaves a one-pixel rim, then a 3×3 convolution that consumes it."""

    def __init__(self, channels: int, scale: int) -> None:
        super().__init__()
        if scale not in DECONV_KERNEL:
            raise InputError(f"The paper defines this network at ×2, ×3 and ×4, not ×{scale}.")
        kernel = DECONV_KERNEL[scale]
        self.deconv = deconv(channels, 32, kernel, scale, (kernel - scale) // 2 - 1, (4 * channels) ** -0.5)
        self.output = conv(32, 1, gain=0.02, pad=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.deconv(x))
