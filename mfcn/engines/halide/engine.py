"""A network made ready for the engine."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn

from mfcn.engines.eager import Eager
from mfcn.engines.folding import substitute
from mfcn.engines.halide.inference import Inference
from mfcn.engines.halide.lowering import Segment, lower
from mfcn.engines.halide.threads import lending_threads
from mfcn.engines.halide.training import Training
from mfcn.imaging.resize import Enlarge, resize
from mfcn.models.contract import Contract

OUTPUT_CHANNELS = 48  # RGB before a pixel shuffle by 4


class _Resize(Enlarge):
    """`Enlarge` as matrix products, which take a tenth of its time."""

    def forward(self, x: Tensor) -> Tensor:
        return resize(x, self.scale)


class _Lowered(nn.Module):
    """A network whose `graph` hands its `segments` to the kernels."""

    def __init__(self, graph: nn.Module, segments: list[Segment]) -> None:
        super().__init__()
        self.graph, self.segment_count = graph, len(segments)
        # Between several segments, whole feature maps are held.
        self.runs_in_strips = len(segments) == 1 and all(end.channels <= OUTPUT_CHANNELS for end in segments[0].outputs)

    def forward(self, x: Tensor) -> Tensor:
        with nullcontext() if self.training else lending_threads():
            return self.graph(x)


def prepare(network: nn.Module, dtype: torch.dtype) -> nn.Module:
    """For training if `network` is in that mode, and else for inference."""
    contract = Contract.of(network)
    network = substitute(network, lambda layer: _Resize(layer.scale) if isinstance(layer, Enlarge) else None)
    graph = lower(network, contract.probe(24, 32), Training if network.training else Inference)
    if not (segments := [part.segment for part in graph.children() if isinstance(part, Training | Inference)]):
        raise NotImplementedError("the network has no convolution for this engine")
    if not network.training:
        return _Lowered(graph, segments).eval()
    # Our own networks train with their kernels channels-last, as the gradients come.
    return Eager(graph, dtype) if contract.traceable else _Lowered(graph, segments)
