"""The fused convolution on a GPU: a channels-last implicit matrix product in Triton."""

import functools

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mfcn.engines.fusion import Convolution
from mfcn.support.errors import needs_extra

with needs_extra("triton"):
    import triton
    import triton.language as tl

BLOCK_PIXELS = 128
MOST_STAGES = 3
SMALLEST_BLOCK = 16  # of `tl.dot`


@triton.jit
def convolve(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    skip: tl.tensor,
    output: tl.tensor,
    pixels: int,
    height: int,
    width: int,
    slope: float,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    SIZE: tl.constexpr,
    HAS_SKIP: tl.constexpr,
    IS_SILU: tl.constexpr,
    PIXELS: tl.constexpr,
    BLOCK_INPUTS: tl.constexpr,
    BLOCK_OUTPUTS: tl.constexpr,
) -> None:
    pixel = tl.program_id(0).to(tl.int64) * PIXELS + tl.arange(0, PIXELS)
    made = tl.program_id(1) * BLOCK_OUTPUTS + tl.arange(0, BLOCK_OUTPUTS)
    row, column = pixel // width % height, pixel % width
    total = tl.zeros((PIXELS, BLOCK_OUTPUTS), tl.float32)
    for tap in range(SIZE * SIZE):
        down, across = tap // SIZE - SIZE // 2, tap % SIZE - SIZE // 2
        inside = (row + down >= 0) & (row + down < height) & (column + across >= 0) & (column + across < width)
        inside = inside & (pixel < pixels)
        source = (pixel + down * width + across) * INPUTS
        for first in tl.static_range(0, INPUTS, BLOCK_INPUTS):
            read = first + tl.arange(0, BLOCK_INPUTS)
            values = tl.load(x + source[:, None] + read[None, :], inside[:, None] & (read < INPUTS)[None, :], 0.0)
            places = (tap * INPUTS + read[:, None]) * OUTPUTS + made[None, :]
            factors = tl.load(weight + places, (read < INPUTS)[:, None] & (made < OUTPUTS)[None, :], 0.0)
            total = tl.dot(values, factors, total, input_precision="ieee")
    target = pixel[:, None] * OUTPUTS + made[None, :]
    exists = (pixel < pixels)[:, None] & (made < OUTPUTS)[None, :]
    total += tl.load(bias + made, made < OUTPUTS, 0.0)[None, :]
    if HAS_SKIP:
        total += tl.load(skip + target, exists, 0.0).to(tl.float32)
    total = total * tl.sigmoid(total) if IS_SILU else tl.where(total > 0, total, total * slope)
    tl.store(output + target, total.to(output.dtype.element_ty), exists)


@functools.cache
def _shared_bytes(device: int) -> int:
    return triton.runtime.driver.active.utils.get_device_properties(device)["max_shared_mem"]


class TorchConvolution(nn.Module):
    """The same operation in separate steps, for layers that the kernel does not fit."""

    def __init__(self, convolution: Convolution) -> None:
        super().__init__()
        self.convolution = convolution

    def forward(self, x: Tensor, skip: Tensor | None = None) -> Tensor:
        layer = self.convolution
        with torch.autocast(x.device.type, enabled=False):
            output = F.conv2d(x.to(layer.weight.dtype), layer.weight, layer.bias, padding=layer.padding)
        return layer.activation.apply_(output if skip is None else output.add_(skip))


class TritonConvolution(nn.Module):
    def __init__(self, convolution: Convolution) -> None:
        super().__init__()
        weight, bias = convolution.weight, convolution.bias
        outputs, inputs, size, _ = weight.shape
        self.weight, self.slope = weight.permute(2, 3, 1, 0).contiguous(), convolution.activation.slope
        self.bias = (weight.new_zeros(outputs) if bias is None else bias).float()
        self.constants = {
            "IS_SILU": convolution.activation.is_silu,
            "INPUTS": inputs,
            "OUTPUTS": outputs,
            "SIZE": size,
            "PIXELS": BLOCK_PIXELS,
            "BLOCK_INPUTS": 32 if inputs % 32 == 0 else SMALLEST_BLOCK,
            "BLOCK_OUTPUTS": min(max(triton.next_power_of_2(outputs), SMALLEST_BLOCK), 64),
        }

    def stages(self, shared_bytes: int) -> int:
        """How many taps to have in flight, so that they fit the `shared_bytes` that the device gives a block."""
        constants = self.constants
        inputs = triton.cdiv(constants["INPUTS"], constants["BLOCK_INPUTS"]) * constants["BLOCK_INPUTS"]
        each = inputs * (constants["PIXELS"] + constants["BLOCK_OUTPUTS"]) * self.weight.itemsize
        return max(min(shared_bytes // each, MOST_STAGES), 1)

    def _laid_out(self, x: Tensor) -> Tensor:
        return x.to(self.weight.dtype).permute(0, 2, 3, 1).contiguous()

    def forward(self, x: Tensor, skip: Tensor | None = None) -> Tensor:
        x, outputs = self._laid_out(x), len(self.bias)
        count, height, width, _ = x.shape
        output, pixels = x.new_empty(count, height, width, outputs), count * height * width
        grid = (triton.cdiv(pixels, BLOCK_PIXELS), triton.cdiv(outputs, self.constants["BLOCK_OUTPUTS"]))
        tensors = (x, self.weight, self.bias, output if skip is None else self._laid_out(skip), output)
        room = _shared_bytes(x.device.index) if x.is_cuda else 0  # the interpreter has no such memory
        options = self.constants | {"HAS_SKIP": skip is not None, "num_stages": self.stages(room)}
        convolve[grid](*tensors, pixels, height, width, self.slope, **options)
        return output.permute(0, 3, 1, 2)


def triton_kernel(convolution: Convolution) -> nn.Module:
    outputs, inputs, height, width = convolution.weight.shape
    keeps_size = height == width and height % 2 and convolution.padding == (height // 2, height // 2)
    return (TritonConvolution if keeps_size and min(inputs, outputs) >= 8 else TorchConvolution)(convolution)
