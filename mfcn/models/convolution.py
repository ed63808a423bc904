"""A convolution whose kernel is computed from other parameters. Engines replace it just as they do `nn.Conv2d`."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class ComputedConvolution(nn.Module):
    """It has stride 1, and zero padding that keeps the image's size."""

    def kernel_and_bias(self) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        kernel, bias = self.kernel_and_bias()
        return F.conv2d(x, kernel, bias, padding=kernel.shape[-1] // 2)

    @torch.no_grad()
    def frozen(self) -> nn.Conv2d:
        """The plain layer that it amounts to now."""
        kernel, bias = self.kernel_and_bias()
        outputs, inputs, side, _ = kernel.shape
        layer = nn.Conv2d(inputs, outputs, side, padding=side // 2, device="meta")
        layer.weight, layer.bias = nn.Parameter(kernel.clone()), nn.Parameter(bias.clone())
        return layer
