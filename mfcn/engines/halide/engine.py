"""A network made ready for the engine."""

import torch
from torch import Tensor, nn

from mfcn.engines.eager import Eager
from mfcn.engines.folding import substitute
from mfcn.engines.halide.inference import Inference
from mfcn.engines.halide.lowering import lower
from mfcn.engines.halide.training import Training
from mfcn.imaging.resize import Enlarge, resize
from mfcn.models.contract import Contract


class _Resize(Enlarge):
    """`Enlarge` as matrix products, which take a tenth of its time."""

    def forward(self, x: Tensor) -> Tensor:
        return resize(x, self.scale)


def prepare(network: nn.Module, dtype: torch.dtype) -> nn.Module:
    """For training if `network` is in that mode, and else for inference."""
    probe = Contract.of(network).probe(24, 32)
    network = substitute(network, lambda layer: _Resize(layer.scale) if isinstance(layer, Enlarge) else None)
    graph = lower(network, probe, Training if network.training else Inference)
    if not (segments := [part for part in graph.children() if isinstance(part, Training | Inference)]):
        raise NotImplementedError("the network has no convolution for this engine")
    module = Eager(graph, dtype).train(network.training)
    # Between several segments, whole feature maps would be held.
    is_whole = len(segments) == 1 and all(value.channels <= 48 for value in segments[0].segment.outputs)
    vars(module)["runs_in_strips"] = is_whole
    return module
