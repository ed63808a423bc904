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

OUTPUT_CHANNELS = 48  # RGB before a pixel shuffle by 4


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
    # Our own networks train with their kernels channels-last, as the gradients come.
    is_ours = network.training and Contract.of(network).traceable
    module = (Eager(graph, dtype) if is_ours else graph).train(network.training)
    # Between several segments, whole feature maps would be held.
    is_whole = len(segments) == 1 and all(value.channels <= OUTPUT_CHANNELS for value in segments[0].segment.outputs)
    vars(module)["runs_in_strips"] = is_whole
    return module
