"""Algebraic shortcuts: layers that give the same result as those drawn in the papers, for less work."""

import copy
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mfcn.models.branches import Branches
from mfcn.models.convolution import ComputedConvolution
from mfcn.models.layers import Upsampler


class Subpixel(ComputedConvolution):
    """A transposed convolution to one channel, or an `Upsampler`, as one convolution before a pixel shuffle.

    It shares the original's parameters, so training through it trains the original.
    """

    def __init__(self, original: Upsampler | nn.ConvTranspose2d) -> None:
        super().__init__()
        self.deconv = original.deconv if isinstance(original, Upsampler) else original
        self.output = original.output if isinstance(original, Upsampler) else None
        self.scale = self.deconv.stride[0]

    def _merged(self) -> tuple[Tensor, Tensor, int]:
        """Kernel, bias and padding of the one transposed convolution that does it all."""
        kernel, bias, padding = self.deconv.weight, self.deconv.bias, int(self.deconv.padding[0])
        assert bias is not None
        if self.output is None:
            return kernel, bias, padding
        assert self.output.bias is not None
        with torch.autocast(kernel.device.type, enabled=False):
            merged = F.conv2d(kernel, self.output.weight, padding=2)
        return merged, self.output.bias + (self.output.weight[0].sum((1, 2)) * bias).sum(), padding + 2

    def kernel_and_bias(self) -> tuple[Tensor, Tensor]:
        kernel, bias, padding = self._merged()
        scale, (channels, _, size, _) = self.scale, kernel.shape
        reach = max(-(-padding // scale), -(-(size - padding) // scale) - 1)
        taps, before = 2 * reach + 1, reach * scale - padding
        after = taps * scale - size - before
        kernel = F.pad(kernel[:, 0], (before, after, before, after)).reshape(channels, taps, scale, taps, scale)
        kernel = kernel.flip(1, 3).permute(2, 4, 0, 1, 3).reshape(scale**2, channels, taps, taps)
        return kernel, bias.repeat(len(kernel))


def _foldable(layer: nn.Module) -> bool:
    if type(layer) is not nn.ConvTranspose2d:
        return isinstance(layer, Upsampler)
    geometry = (layer.kernel_size, layer.stride, layer.padding, layer.output_padding)
    kernel, scale, padding, extra = (int(pair[0]) for pair in geometry)
    is_plain = layer.out_channels == 1 and layer.bias is not None and layer.dilation == (1, 1)
    return is_plain and all(len(set(pair)) == 1 for pair in geometry) and kernel - 2 * padding + extra == scale


def substitute(network: nn.Module, replacement: Callable[[nn.Module], nn.Module | None]) -> nn.Module:
    """A copy of `network` that shares its parameters, with each layer that has a `replacement` replaced."""
    if (found := replacement(network)) is not None:
        return found
    changed = copy.copy(network)
    changed._modules = {name: child and substitute(child, replacement) for name, child in network._modules.items()}
    return changed


def fold(network: nn.Module, *, frozen: bool) -> nn.Module:
    """A copy of `network` that takes the shortcuts. Only an unfrozen one trains."""

    def shortcut(layer: nn.Module) -> nn.Module | None:
        if frozen and isinstance(layer, ComputedConvolution):
            return layer.frozen()
        if not _foldable(layer):
            return None
        assert isinstance(layer, Upsampler | nn.ConvTranspose2d)
        folded = Subpixel(layer)
        return nn.Sequential(folded.frozen() if frozen else folded, nn.PixelShuffle(folded.scale))

    return substitute(network, shortcut)


def merge_branches(network: nn.Module) -> nn.Module:
    """`network` as checkpoints store it: with a plain convolution for each set of branches."""
    if not any(isinstance(layer, Branches) for layer in network.modules()):
        return network
    return substitute(network, lambda layer: layer.frozen() if isinstance(layer, Branches) else None)
