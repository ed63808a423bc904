"""CUDA graphs, which launch a whole pass at the cost of one kernel."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

WARM_UP_CALLS = 3
KEPT_GRAPHS = 16  # over all networks and shapes


def capture[Result](work: Callable[[], Result], pool: Any = None) -> tuple[torch.cuda.CUDAGraph, Result]:
    """A graph of `work`, and the result that each replay overwrites. It takes its memory from `pool`, if given."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(WARM_UP_CALLS):
            work()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), pool, capture_error_mode="thread_local"):
        result = work()
    return graph, result


class _Replay(NamedTuple):
    input: Tensor
    graph: torch.cuda.CUDAGraph
    output: Tensor


_replays: dict[torch.device, dict[tuple[nn.Module, torch.Size], _Replay]] = defaultdict(dict)


class Graphed(nn.Module):
    """Replays a network for recent input shapes.

    All graphs on a device share one pool, so they hold the memory of the largest and not the sum of all. That is safe
    because they run one at a time, and each output is copied at once.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor) -> Tensor:
        replays, key = _replays[x.device], (self, x.shape)
        with torch.cuda.device(x.device):
            if key not in replays:
                fixed, pool = x.clone(), next((replay.graph.pool() for replay in replays.values()), None)
                replays[key] = _Replay(fixed, *capture(lambda: self.network(fixed), pool))
            replay = replays[key] = replays.pop(key)  # the most recent stands last
            if len(replays) > KEPT_GRAPHS:
                del replays[next(iter(replays))]
            replay.input.copy_(x)
            replay.graph.replay()
            return replay.output.clone()
