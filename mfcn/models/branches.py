"""Forms of a 3×3 convolution that train better than the plain one, and fold into it afterwards."""

import functools
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mfcn.models.convolution import ComputedConvolution

WIDENING = 2
ORIENTATIONS = 8

# Channels as (sets, 2 or 1, rows, columns). Flipping the image reverses the rows or the columns; transposing it
# swaps those two, and reverses the second axis.
Layout = tuple[int, int, int, int]


def pixels(side: int, colours: int = 1) -> Layout:
    """Channels that a pixel shuffle lays out as a square for each colour."""
    return colours, 1, side, side


def features(channels: int) -> Layout:
    """Sets of channels that each hold one feature in all its orientations."""
    return channels // ORIENTATIONS, 2, 2, 2


def plain(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


class Branches(ComputedConvolution):
    """A 1×1, a wide 3×3 and a 1×1 convolution in a chain, beside a 1×1 shortcut, as SPAN trains (Wan et al. 2024).

    The kernels are multiplied out at each step, so the image passes through one convolution only.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.widen = nn.Conv2d(inputs, WIDENING * inputs, 1, bias=False)
        self.spatial = nn.Conv2d(WIDENING * inputs, WIDENING * outputs, 3, bias=False)
        self.narrow = nn.Conv2d(WIDENING * outputs, outputs, 1, bias=False)
        self.shortcut = nn.Conv2d(inputs, outputs, 1, bias=False)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def kernel_and_bias(self) -> tuple[Tensor, Tensor]:
        with torch.autocast(self.bias.device.type, enabled=False):
            widened = self.spatial.weight.permute(0, 2, 3, 1) @ self.widen.weight.flatten(1)
            chain = (self.narrow.weight.flatten(1) @ widened.flatten(1)).unflatten(1, widened.shape[1:])
        shortcut = F.pad(self.shortcut.weight.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
        return (chain + shortcut).permute(0, 3, 1, 2), self.bias

    @torch.no_grad()
    def start_from(self, kernel: Tensor, bias: Tensor) -> None:
        """Choose the 3×3 convolution so that the branches amount to `kernel` and `bias`."""
        chain = kernel.double() - F.pad(self.shortcut.weight, (1, 1, 1, 1))
        narrow, widen = (torch.linalg.pinv(layer.weight.flatten(1).double()) for layer in (self.narrow, self.widen))
        self.spatial.weight.copy_(torch.einsum("ao,oiyx,ib->abyx", narrow, chain, widen))
        self.bias.copy_(bias)


class SymmetricBranches(Branches):
    """Branches whose kernel commutes with flips and turns, so that each patch teaches all eight orientations."""

    def __init__(self, inputs: Layout, outputs: Layout) -> None:
        super().__init__(math.prod(inputs), math.prod(outputs))
        self.inputs, self.outputs = inputs, outputs

    def kernel_and_bias(self) -> tuple[Tensor, Tensor]:
        kernel, bias = super().kernel_and_bias()
        kernel = symmetric_kernel(kernel, self.inputs, self.outputs)
        return kernel, _summed_over_orientations(bias, self.outputs, gain=1 / ORIENTATIONS)

    def start_from(self, kernel: Tensor, bias: Tensor) -> None:
        """Only a symmetric `kernel` is kept exactly."""
        super().start_from(kernel * ORIENTATIONS**-0.5, bias)


def symmetric_or_plain(inputs: Layout, outputs: Layout, branched: bool) -> nn.Module:
    """A symmetric convolution in the form that trains if `branched`, and else in the one that is stored."""
    return SymmetricBranches(inputs, outputs) if branched else plain(math.prod(inputs), math.prod(outputs))


def symmetric_kernel(kernel: Tensor, inputs: Layout, outputs: Layout) -> Tensor:
    """The sum of a 3×3 `kernel` in all orientations, at the size that a random one has."""
    layouts = (outputs, pixels(3), inputs)  # as the kernel lies in memory
    return _summed_over_orientations(kernel.permute(0, 2, 3, 1), *layouts, gain=ORIENTATIONS**-0.5).permute(0, 3, 1, 2)


def split_into_branches(stored: nn.Module, branched: nn.Module) -> bool:
    """Give `branched` the weights of `stored`, its plain form. False if it cannot hold them, as they lack symmetry."""
    weights = stored.state_dict()
    branched.load_state_dict(weights, strict=False)
    for name, layer in branched.named_modules():
        if isinstance(layer, Branches):
            wanted = weights[f"{name}.weight"], weights[f"{name}.bias"]
            layer.start_from(*wanted)
            pairs = zip(layer.kernel_and_bias(), wanted, strict=True)
            if not all((found - due).norm() <= 2e-3 * due.norm() + 1e-5 for found, due in pairs):
                return False
    return True


@functools.cache
def _orbits(layouts: tuple[Layout, ...], device: torch.device) -> tuple[Tensor, Tensor]:
    """For each element, the number of its orbit under flips and turns; and 8 over each orbit's size."""
    with torch.inference_mode(False):
        names = torch.arange(math.prod(map(math.prod, layouts))).reshape([size for each in layouts for size in each])
        sets, halves, rows, columns = (range(axis, names.dim(), 4) for axis in range(4))
        names = names.minimum(names.flip(list(rows)))
        names = names.minimum(names.flip(list(columns)))
        swapped = [axis for axes in zip(sets, halves, columns, rows, strict=True) for axis in axes]
        names = names.minimum(names.flip(list(halves)).permute(swapped))
        _, orbits, sizes = names.flatten().unique(return_inverse=True, return_counts=True)
        return orbits.to(device), (ORIENTATIONS / sizes).to(device)


def _summed_over_orientations(tensor: Tensor, *layouts: Layout, gain: float) -> Tensor:
    orbits, repeats = _orbits(layouts, tensor.device)
    sums = tensor.new_zeros(len(repeats)).scatter_add(0, orbits, tensor.flatten())
    return (sums * (gain * repeats)).gather(0, orbits).view(tensor.shape)
