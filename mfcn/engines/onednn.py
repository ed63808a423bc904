"""The fused convolution on a CPU, through the oneDNN operators that torch's own compiler uses."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mfcn.engines.eager import Eager
from mfcn.engines.fusion import Activation, Convolution
from mfcn.engines.strips import Strips

LANES = 16  # output channels that one vector instruction computes
PLAIN = {Activation(): "none", Activation(0): "relu", Activation(is_silu=True): "swish"}


def is_available(device: torch.device, dtype: torch.dtype) -> bool:
    is_x86 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not (is_x86 and torch.backends.mkldnn.is_available()):
        return False
    if dtype == torch.float16:
        return bool(torch.ops.mkldnn._is_mkldnn_fp16_supported())
    return dtype == torch.float32 or bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())


def has_native_bfloat16(device: torch.device) -> bool:
    """Elsewhere oneDNN emulates it, more slowly than float32."""
    return is_available(device, torch.bfloat16) and torch.cpu._is_avx512_bf16_supported()


def has_bfloat16_matrix_unit() -> bool:
    """Intel's AMX."""
    return bool(torch.cpu.get_capabilities().get("amx_bf16"))


class OneDnnConvolution(nn.Module):
    def __init__(self, convolution: Convolution, stride: int = 1) -> None:
        super().__init__()
        self.dtype, self.bias = convolution.weight.dtype, convolution.bias
        self.in_place = convolution.may_overwrite_skip
        self.geometry = (list(convolution.padding), [stride, stride], [1, 1], 1)
        self.activation = activation = convolution.activation
        self.fused = (PLAIN[activation], []) if activation in PLAIN else ("leaky_relu", [activation.slope])
        typical_input = [1, convolution.weight.shape[1], 128, 128]
        weight = convolution.weight.contiguous(memory_format=torch.channels_last)
        self.weight = torch.ops.mkldnn._reorder_convolution_weight(weight, *self.geometry, typical_input)

    def _laid_out(self, x: Tensor) -> Tensor:
        if x.shape[1] == 1:  # one channel fits both layouts, and oneDNN would choose the slow one
            count, _, height, width = x.shape
            return x.to(self.dtype).contiguous().view(count, height, width, 1).permute(0, 3, 1, 2)
        return x.to(self.dtype).contiguous(memory_format=torch.channels_last)

    def forward(self, x: Tensor, skip: Tensor | None = None) -> Tensor:
        operators, (name, scalars) = torch.ops.mkldnn, self.fused
        shared = (self.weight, self.bias, *self.geometry)
        if skip is None:
            return operators._convolution_pointwise(self._laid_out(x), *shared, name, scalars, "")
        x, skip = self._laid_out(x), self._laid_out(skip)
        after: tuple[object, ...] = ("add", None, "relu" if name == "relu" else None, [], None)
        if self.in_place:
            output = operators._convolution_pointwise_.binary(skip, x, *shared, *after)
        else:
            output = operators._convolution_pointwise.binary(x, skip, *shared, *after)
        return output if name == "relu" else self.activation.apply_(output)  # only ReLU fuses after a sum


class BlockConvolution(nn.Module):
    """A convolution to few channels fills the lanes by computing a block of neighbouring pixels at once."""

    def __init__(self, convolution: Convolution) -> None:
        super().__init__()
        weight, bias = convolution.weight, convolution.bias
        self.side = side = math.isqrt(LANES // len(weight))
        self.growth = [2 * pad + 1 - size for pad, size in zip(convolution.padding, weight.shape[2:], strict=True)]
        shifted = [F.pad(weight, (x, side - 1 - x, y, side - 1 - y)) for y in range(side) for x in range(side)]
        blocked = Convolution(
            torch.stack(shifted, 1).flatten(0, 1),
            None if bias is None else bias.repeat_interleave(side**2),
            (convolution.padding[0] + side, convolution.padding[1] + side),  # a spare block covers any remainder
        )
        self.blocked, self.activation = OneDnnConvolution(blocked, side), convolution.activation

    def forward(self, x: Tensor, skip: Tensor | None = None) -> Tensor:
        side, height, width = self.side, x.shape[2] + self.growth[0], x.shape[3] + self.growth[1]
        output = F.pixel_shuffle(self.blocked(x), side)[..., side : side + height, side : side + width]
        return self.activation.apply_(output if skip is None else output + skip)


def onednn_kernel(convolution: Convolution) -> nn.Module:
    outputs, _, height, _ = convolution.weight.shape
    return (BlockConvolution if outputs <= LANES // 4 and height > 1 else OneDnnConvolution)(convolution)


def prepare(network: nn.Module, dtype: torch.dtype) -> nn.Module:
    return Eager(Strips(network, onednn_kernel, dtype), dtype)
