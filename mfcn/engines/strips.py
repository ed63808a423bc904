"""A fused network run over a large image a strip of rows at a time, with nothing computed twice.

Each layer keeps the few rows that its next outputs still need. Feature maps then stay in the CPU's cache, and
memory depends on the image's width alone.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, fx, nn

from mfcn.engines.fusion import Convolution, HalfPrelu, Kernel, fuse, is_pointwise

STRIP_PIXELS = 100_000
LEAST_ROWS = 16
SEAM_ROWS = 4
WHOLE_PIXELS = 70_000  # up to here one pass is as quick
ROWWISE_LAYERS = (nn.PReLU, HalfPrelu, nn.PixelShuffle)


class _Unpadded(nn.Module):
    """A kernel that leaves the padding above and below to its caller."""

    def __init__(self, convolution: Convolution, kernel: Kernel) -> None:
        super().__init__()
        self.padding, self.overlap = convolution.padding[0], convolution.weight.shape[2] - 1
        self.kernel = kernel(replace(convolution, padding=(0, convolution.padding[1])))

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.kernel(*inputs)


class _Rows:
    """A queue of image rows."""

    def __init__(self) -> None:
        self.chunks: list[Tensor] = []

    def __len__(self) -> int:
        return sum(chunk.shape[2] for chunk in self.chunks)

    def piece(self, overlap: int) -> int:
        """How many rows to take next, so that only the seams between chunks are ever copied."""
        start = 0
        for chunk in self.chunks:
            if chunk.shape[2] > SEAM_ROWS + overlap:
                return start or chunk.shape[2] - overlap
            start += chunk.shape[2]
        return start

    def take(self, count: int, overlap: int = 0) -> Tensor:
        """The first `count + overlap` rows, of which the overlap stays queued."""
        taken, kept, start = [], [], 0
        for chunk in self.chunks:
            taken.append(chunk[:, :, : max(count + overlap - start, 0)])
            kept.append(chunk[:, :, max(count - start, 0) :])
            start += chunk.shape[2]
        taken, kept = ([part for part in parts if part.shape[2]] for parts in (taken, kept))
        # A view of a few rows would keep its whole strip alive, and push the rest out of the cache.
        self.chunks = [part.clone() if part.shape[2] <= overlap else part for part in kept]
        if len(taken) == 1:
            return taken[0]
        _, channels, _, width = taken[0].shape
        rows = taken[0].new_empty(1, count + overlap, width, channels).permute(0, 3, 1, 2)
        for place, part in zip(rows.split([part.shape[2] for part in taken], 2), taken, strict=True):
            place.copy_(part)  # unlike `cat`, this uses every core
        return rows


class _Pass(fx.Interpreter):
    def __init__(self, graph: fx.GraphModule, streamed: set[fx.Node], image: Tensor) -> None:
        super().__init__(graph)
        self.streamed = [node for node in self.graph.nodes if node in streamed]
        self.queues: dict[fx.Node, dict[fx.Node, _Rows]] = defaultdict(lambda: defaultdict(_Rows))
        self.received: dict[tuple[fx.Node, fx.Node], int] = defaultdict(int)
        # What comes before the first convolution has the image's few channels, and is computed whole.
        for node in (node for node in self.graph.nodes if node not in streamed):
            self.env[node] = image if node.op == "placeholder" else self.run_node(node)
            self._send(node, self.env[node], is_last=True)
        self.env.clear()

    def _layer(self, node: fx.Node) -> _Unpadded | None:
        layer = self.fetch_attr(str(node.target)) if node.op == "call_module" else None
        return layer if isinstance(layer, _Unpadded) else None

    def _send(self, source: fx.Node, rows: Tensor, is_last: bool) -> None:
        for user in (user for user in source.users if user in self.streamed):
            layer, chunks = self._layer(user), [rows]
            if layer and layer.padding and user.args[0] is source:
                border = torch.zeros_like(rows[:, :, :1]).expand(-1, -1, layer.padding, -1)
                chunks = ([] if self.received[user, source] else [border]) + chunks + ([border] if is_last else [])
            self.received[user, source] += 1
            self.queues[user][source].chunks += chunks

    def advance(self, most: int, is_last: bool) -> None:
        """Move up to `most` more rows of the image as far through the network as they can go."""
        for node in self.streamed[:-1]:
            layer, sources = self._layer(node), node.all_input_nodes
            overlaps = [layer.overlap if layer and source is node.args[0] else 0 for source in sources]
            queues = [self.queues[node][source] for source in sources]
            count = min(len(queue) - overlap for queue, overlap in zip(queues, overlaps, strict=True))
            if not is_last and not any(source in self.streamed for source in sources):
                count = min(count, most)
            while count > 0:
                rows = min(count, *(queue.piece(overlap) for queue, overlap in zip(queues, overlaps, strict=True)))
                self.env = {s: queue.take(rows, more) for s, queue, more in zip(sources, queues, overlaps, strict=True)}
                count -= rows
                self._send(node, self.run_node(node), is_last and not count)

    def result(self) -> Tensor:
        (queue,) = self.queues[self.streamed[-1]].values()
        return torch.cat(queue.chunks, 2)


def _streamed_nodes(graph: fx.GraphModule) -> set[fx.Node] | None:
    """Every node from the first convolutions on, or None if one of them needs more than nearby rows."""
    streamed: set[fx.Node] = set()
    for node in graph.graph.nodes:
        layer: Any = graph.get_submodule(node.target) if node.op == "call_module" else None
        if isinstance(layer, _Unpadded) or streamed.intersection(node.all_input_nodes):
            is_cast = node.op == "call_method" and node.target == "float"
            is_rowwise = is_cast or is_pointwise(node, layer) or isinstance(layer, (_Unpadded, *ROWWISE_LAYERS))
            is_local = is_rowwise and not getattr(layer, "inplace", node.kwargs.get("inplace"))
            # A convolution that is its own skip would need one queue read at two paces.
            if not (is_local or node.op == "output") or (
                layer is not None and len(node.args) != len(node.all_input_nodes)
            ):
                return None
            streamed.add(node)
    # An operand that is not an image, such as a learned scale, has no rows to queue.
    has_constants = any(node.op == "get_attr" for node in graph.graph.nodes)
    return streamed if streamed and not has_constants else None


class Strips(nn.Module):
    def __init__(self, network: nn.Module, kernel: Kernel, dtype: torch.dtype) -> None:
        super().__init__()
        self.whole = fuse(network, kernel, dtype)
        self.unpadded = fuse(network, lambda convolution: _Unpadded(convolution, kernel), dtype)
        self.streamed = _streamed_nodes(self.unpadded)

    def in_strips(self, image: Tensor, rows: int) -> Tensor:
        assert self.streamed
        work = _Pass(self.unpadded, self.streamed, image)
        for _ in range((image.shape[2] - 1) // rows):
            work.advance(rows, is_last=False)
        work.advance(rows, is_last=True)
        return work.result()

    def forward(self, x: Tensor) -> Tensor:
        if not self.streamed or len(x) > 1 or x.shape[2] * x.shape[3] <= WHOLE_PIXELS:
            return self.whole(x)
        return self.in_strips(x, max(STRIP_PIXELS // x.shape[3], LEAST_ROWS))
