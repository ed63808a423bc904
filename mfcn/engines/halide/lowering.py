"""From a traced network to segments that the engine runs, with torch doing whatever lies between them."""

import operator
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn

from mfcn.engines.fusion import activation_of, plain_convolution, trace
from mfcn.engines.halide.values import FEW_CHANNELS, LANES, Filter, Value, pointwise
from mfcn.models.convolution import ComputedConvolution

ARITHMETIC: dict[object, str] = dict.fromkeys([operator.add, torch.add, "add"], "add")
ARITHMETIC |= dict.fromkeys([operator.sub, torch.sub, "sub"], "subtract")
ARITHMETIC |= dict.fromkeys([operator.mul, operator.truediv, torch.mul, "mul"], "multiply")
SIGMOIDS = (torch.sigmoid, F.sigmoid, "sigmoid")
LARGEST_SIDE = 9


@dataclass
class Segment:
    """A stretch of a network from maps to maps."""

    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    layers: list[nn.Module] = field(default_factory=list)  # each supplies two of the tensors
    needs_gradient: list[bool] = field(default_factory=list)  # for each input

    def tensors(self) -> list[Any]:
        """Each layer's weight and bias as they are now, with None for a bias that is absent."""
        pairs = (
            layer.kernel_and_bias()
            if isinstance(layer, ComputedConvolution)
            else (layer.weight, getattr(layer, "bias", None))
            for layer in self.layers
        )
        return [tensor for pair in pairs for tensor in pair]

    def tensor_of(self, layer: nn.Module) -> int:
        if layer not in self.layers:
            self.layers.append(layer)
        return 2 * self.layers.index(layer)


class _Shapes(fx.Interpreter):
    """Notes on each node the shape of the map that it gives for a small image."""

    def run_node(self, node: fx.Node) -> Any:
        result = super().run_node(node)
        if isinstance(result, Tensor) and result.dim() == 4 and result.dtype == torch.float32:
            node.meta |= {"shape": tuple(result.shape[1:]), "has_gradient": result.requires_grad}
        return result


def _shape(node: object) -> Any:
    return node.meta.get("shape") if isinstance(node, fx.Node) else None


class _Lowering:
    def __init__(self, network: nn.Module, probe: Tensor) -> None:
        self.traced, self.is_training = trace(network), network.training
        with torch.inference_mode(False), torch.set_grad_enabled(self.is_training):
            _Shapes(self.traced).run(probe.clone())
        self.levels: dict[fx.Node, int] = {}  # a segment runs after all of a lower level
        self.homes: dict[fx.Node, tuple[int, int, int]] = {}  # a segment's level and starting size
        self.segments: dict[tuple[int, int, int], Segment] = defaultdict(Segment)
        self.values: dict[tuple[int, int, int], dict[fx.Node, Value]] = defaultdict(dict)

    def layer(self, node: fx.Node) -> nn.Module | None:
        return self.traced.get_submodule(str(node.target)) if node.op == "call_module" else None

    def convolution(self, node: fx.Node) -> nn.Conv2d | None:
        """The layer, if it is one that the kernels take."""
        if (layer := plain_convolution(self.layer(node))) is None or not _shape(node):
            return None
        side = layer.kernel_size[0]
        keeps_size = layer.kernel_size == (side, side) and layer.padding == (side // 2, side // 2) and side % 2
        has_features = max(layer.in_channels, layer.out_channels) >= FEW_CHANNELS
        return layer if keeps_size and has_features and side <= LARGEST_SIDE else None

    def parts(self, node: fx.Node) -> list[fx.Node]:
        """The maps that a convolution reads: those of a concatenation that only convolutions read, or its input."""
        source = node.all_input_nodes[0]
        axis = source.args[1] if len(source.args) > 1 else source.kwargs.get("dim")
        parts: Any = source.args[0] if source.target in (torch.cat, torch.concat) and axis in (1, -3) else None
        is_split = isinstance(parts, list | tuple) and all(map(self.convolution, source.users))
        return list(parts) if is_split else [source]

    def formula(self, node: fx.Node, segment: Segment) -> Callable[..., Value] | None:
        """How to make a pointwise node from the values of its arguments, if the kernels know it."""
        layer, operands = self.layer(node), node.all_input_nodes
        if not _shape(node) or any(_shape(each) != _shape(node) for each in operands):
            return None
        if (node.op == "call_method" and node.target in ("float", "contiguous")) or type(layer) is nn.Identity:
            return lambda x: x
        if type(layer) in (nn.Dropout, nn.Dropout2d) and not self.is_training:
            return lambda x: x
        if _shape(node)[0] < FEW_CHANNELS:
            return None
        if (activation := activation_of(node, layer)) and activation.is_silu:
            return lambda x, *_: pointwise("multiply", x, pointwise("sigmoid", x))
        if activation and activation.slope >= 0:
            return lambda x, *_: pointwise("leaky", x, activation.slope)
        if type(layer) is nn.PReLU and not self.is_training:
            return lambda x: pointwise("leaky", x, Value("vector", tensor=segment.tensor_of(layer)))
        if type(layer) is nn.Sigmoid or (layer is None and node.target in SIGMOIDS):
            return lambda x: pointwise("sigmoid", x)
        if layer is not None or node.target not in ARITHMETIC or node.kwargs:
            return None
        if node.target is operator.truediv:
            is_by_number = isinstance(node.args[1], int | float)
            return (lambda x, divisor: pointwise("multiply", x, 1 / divisor)) if is_by_number else None
        return lambda first, second: pointwise(ARITHMETIC[node.target], first, second)

    def shuffle(self, node: fx.Node) -> int:
        """The factor of a convolution's pixel shuffle, if more features are computed from it; else 1."""
        layer = self.layer(node)
        if type(layer) is not nn.PixelShuffle or self.is_training or not self.convolution(node.all_input_nodes[0]):
            return 1
        return layer.upscale_factor if _shape(node)[0] % LANES == 0 and len(node.all_input_nodes[0].users) == 1 else 1

    def place(self, node: fx.Node) -> None:
        """Give `node` its level and, if the engine computes it, its segment."""
        is_convolution = self.convolution(node) is not None
        sources = self.parts(node) if is_convolution else node.all_input_nodes
        level = max((self.levels[source] for source in sources), default=0)
        follows = any(source in self.homes for source in sources)
        if is_convolution or (follows and (self.formula(node, Segment()) or self.shuffle(node) > 1)):
            latest = {self.homes.get(source) for source in sources if self.levels[source] == level}
            home = latest.pop() if len(latest) == 1 else None
            self.homes[node] = home or (level + 1, _shape(node)[1], _shape(node)[2])
        self.levels[node] = self.homes[node][0] if node in self.homes else level

    def lower(self, node: fx.Node) -> None:
        home = self.homes[node]
        segment, values = self.segments[home], self.values[home]

        def value_of(source: Any) -> Any:
            if isinstance(source, fx.Node) and source not in values:
                values[source] = Value("input", (), _shape(source)[0], _shape(source)[1] // home[1])
                segment.inputs.append(values[source])
                segment.needs_gradient.append(source.meta["has_gradient"])
            return values[source] if isinstance(source, fx.Node) else source

        if (plain := self.convolution(node)) and (layer := self.layer(node)):
            kernel, start, total = segment.tensor_of(layer), 0, None
            parts, side = tuple(map(value_of, self.parts(node))), plain.kernel_size[0]
            # A 1×1 kernel reads all parts at once, and so writes no sums on the way.
            is_joined = side == 1 and not self.is_training and all(part.channels % LANES == 0 for part in parts)
            for group in [parts] if is_joined else [(part,) for part in parts]:
                bias = kernel + 1 if plain.bias is not None and not start else None
                inputs = range(start, start := start + sum(part.channels for part in group))
                used = Filter(kernel, bias, side, inputs, shuffle=max(map(self.shuffle, node.users)))
                term = Value("convolution", group, plain.out_channels, group[0].zoom, used)
                total = pointwise("add", total, term) if total else term
            assert total
            values[node] = total
        elif formula := self.formula(node, segment):
            values[node] = formula(*map(value_of, node.args))
        else:
            source = value_of(node.args[0])
            values[node] = Value("shuffle", (source,), _shape(node)[0], source.zoom * self.shuffle(node))

    def rebuild(self, runner: Callable[[Segment], nn.Module]) -> fx.GraphModule:
        nodes = list(self.traced.graph.nodes)
        for node in nodes:
            self.place(node)
        for node in self.homes:
            self.lower(node)
        split = {node.all_input_nodes[0] for node in nodes if self.convolution(node) and len(self.parts(node)) > 1}
        in_torch = [node for node in nodes if node not in self.homes and node not in split]
        needed = {source for node in in_torch for source in node.all_input_nodes}
        needed |= {node for values in self.values.values() for node, v in values.items() if v.operation == "input"}
        graph, made = fx.Graph(), dict[fx.Node, fx.Node]()
        for level in range(max(self.levels.values()) + 1):
            for home in (home for home in self.segments if home[0] == level):
                segment, values = self.segments[home], self.values[home]
                sources = [next(node for node in values if values[node] is value) for value in segment.inputs]
                results = [node for node in values if self.homes.get(node) == home and node in needed]
                segment.outputs = [values[node] for node in results]
                self.traced.add_submodule(name := "segment_{}_{}_{}".format(*home), runner(segment))
                call = graph.call_module(name, tuple(made[source] for source in sources))
                made |= {node: graph.call_function(operator.getitem, (call, at)) for at, node in enumerate(results)}
            for node in (node for node in in_torch if self.levels[node] == level and node.op != "output"):
                made[node] = graph.node_copy(node, made.__getitem__)
        graph.node_copy(nodes[-1], made.__getitem__)
        return fx.GraphModule(self.traced, graph)


def lower(network: nn.Module, probe: Tensor, runner: Callable[[Segment], nn.Module]) -> fx.GraphModule:
    """`network`, with each segment run by the module that `runner` makes. `probe` is a small input that it takes."""
    return _Lowering(network, probe).rebuild(runner)
