"""Muon for convolutions. `torch.optim.Muon` takes only matrices, one at a time, and cannot skip a step on-device."""

from collections import defaultdict

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
ITERATIONS = 5
ADAM_UPDATE_SIZE = 0.2


def hidden_convolutions(network: nn.Module) -> list[Tensor]:
    """Those that neither read nor write pixels."""
    weights = (layer.weight for layer in network.modules() if isinstance(layer, nn.Conv2d))
    return list({id(w): w for w in weights if w.is_leaf and w.requires_grad and min(w.shape[:2]) > 3}.values())


def orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    a, b, c = NEWTON_SCHULZ
    x = (matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-12)).to(dtype)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.float()


class Muon:
    """Orthogonalised Nesterov momentum at Adam's update size, batched over weights of equal shape."""

    def __init__(self, weights: list[Tensor], decay: float, dtype: torch.dtype) -> None:
        by_shape = defaultdict(list)
        for weight in weights:
            by_shape[weight.shape].append(weight)
        self.groups, self.decay, self.dtype = list(by_shape.values()), decay, dtype
        self.momenta = [group[0].new_zeros(len(group), len(group[0]), group[0][0].numel()) for group in self.groups]

    @torch.no_grad()
    def step(self, rate: Tensor, is_finite: Tensor) -> None:
        """Move the weights at `rate`. `is_finite` is 1, or 0 to skip the step without asking the device."""
        rate = rate * is_finite
        for group, momentum in zip(self.groups, self.momenta, strict=True):
            gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in group]
            gradient = torch.stack([g.permute(0, 2, 3, 1) for g in gradients]).flatten(2).nan_to_num_(0, 0, 0)
            momentum.lerp_(gradient, (1 - MOMENTUM) * is_finite)
            update = orthogonalise(gradient.lerp_(momentum, MOMENTUM), self.dtype)
            update *= ADAM_UPDATE_SIZE * max(update.shape[1:]) ** 0.5 * rate
            outputs, inputs, height, width = group[0].shape
            torch._foreach_mul_(group, 1 - rate * self.decay)
            torch._foreach_sub_(group, update.view(-1, outputs, height, width, inputs).permute(0, 1, 4, 2, 3).unbind())
