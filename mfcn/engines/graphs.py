"""CUDA graphs, which launch a whole pass at the cost of one kernel."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor, nn

WARM_UP_CALLS = 3
KEPT_SHAPES = 4
Result = TypeVar("Result")


def capture(work: Callable[[], Result]) -> tuple[torch.cuda.CUDAGraph, Result]:
    """A graph of `work`, and the result that each replay overwrites."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(WARM_UP_CALLS):
            work()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), capture_error_mode="thread_local"):
        result = work()
    return graph, result


class Graphed(nn.Module):
    """Replays a network for each of the last few input shapes."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.graphs: dict[torch.Size, tuple[Tensor, torch.cuda.CUDAGraph, Tensor]] = {}

    def forward(self, x: Tensor) -> Tensor:
        with torch.cuda.device(x.device):
            if x.shape not in self.graphs:
                if len(self.graphs) == KEPT_SHAPES:
                    del self.graphs[next(iter(self.graphs))]
                fixed = x.clone()
                self.graphs[x.shape] = (fixed, *capture(lambda: self.network(fixed)))
            fixed, graph, output = self.graphs[x.shape]
            fixed.copy_(x)
            graph.replay()
            return output.clone()
