"""One graph rewrite for every network: convolution, bias, skip and activation become a single kernel call."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, fx, nn

from mfcn.imaging.resize import Enlarge
from mfcn.models.convolution import ComputedConvolution

PIXEL_CHANNELS = 3
POINTWISE_LAYERS = (nn.ReLU, nn.LeakyReLU, nn.SiLU, nn.Sigmoid)
POINTWISE_CALLS = (
    *(operator.add, operator.sub, operator.mul, operator.truediv),
    *(F.relu, F.leaky_relu, F.silu, torch.relu, torch.sigmoid, "relu", "sigmoid"),
)


@dataclass(frozen=True)
class Activation:
    """A leaky ReLU, whose slope of 1 means no activation, or else SiLU."""

    slope: float = 1.0
    is_silu: bool = False

    def apply_(self, x: Tensor) -> Tensor:
        if self.is_silu:
            return F.silu(x, inplace=True)
        return x if self.slope == 1 else F.leaky_relu_(x, self.slope)


KernelAndBias = tuple[Tensor, Tensor | None]


@dataclass
class Convolution:
    """`activation(conv2d(x, weight, bias, padding) + skip)`: the one operation that an engine replaces."""

    weight: Tensor
    bias: Tensor | None
    padding: tuple[int, int]
    activation: Activation = Activation()
    may_overwrite_skip: bool = False
    live: Callable[[], KernelAndBias] | None = None  # for training: the weight and bias as they are now, with gradients


Kernel = Callable[[Convolution], nn.Module]  # the module is called with `x` and, if there is one, `skip`


class HalfPrelu(nn.Module):
    """torch's own PReLU is ten times slower in half precision on a CPU."""

    def __init__(self, layer: nn.PReLU, dtype: torch.dtype) -> None:
        super().__init__()
        self.slopes = layer.weight.detach().to(dtype).view(-1, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.slopes.dtype)
        return x.relu().addcmul_(x.clamp(max=0), self.slopes)


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return isinstance(module, Enlarge | ComputedConvolution) or super().is_leaf_module(module, name)


def trace(network: nn.Module) -> fx.GraphModule:
    """`network` as a graph, in which each convolution is one node."""
    return fx.GraphModule(network, _Tracer().trace(network))


def plain_convolution(layer: nn.Module | None) -> nn.Conv2d | None:
    """`layer` as it is now, if it is a convolution with no stride, dilation, groups or hooks."""
    layer = layer.frozen() if isinstance(layer, ComputedConvolution) else layer
    if type(layer) is not nn.Conv2d or layer._forward_pre_hooks or layer._forward_hooks:
        return None
    geometry = (layer.stride, layer.dilation, layer.groups, layer.padding_mode)
    return layer if geometry == ((1, 1), (1, 1), 1, "zeros") and not isinstance(layer.padding, str) else None


def activation_of(node: fx.Node, layer: nn.Module | None) -> Activation | None:
    """What `node` applies, if kernels can absorb it. `layer` is the module that it calls."""
    if type(layer) is nn.ReLU or (layer is None and node.target in ("relu", F.relu, torch.relu)):
        return Activation(0)
    if type(layer) is nn.LeakyReLU:
        return Activation(layer.negative_slope)
    if type(layer) is nn.SiLU or node.target is F.silu:
        return Activation(is_silu=True)
    return Activation(cast(float, node.kwargs["negative_slope"])) if node.target is F.leaky_relu else None


def is_pointwise(node: fx.Node, layer: nn.Module | None) -> bool:
    return node.target in POINTWISE_CALLS if layer is None else type(layer) in POINTWISE_LAYERS


def _live_weights(layer: nn.Module, inputs: slice, with_bias: bool) -> KernelAndBias:
    weight, bias = layer.kernel_and_bias() if isinstance(layer, ComputedConvolution) else (layer.weight, layer.bias)
    return cast(Tensor, weight)[:, inputs], cast(Tensor, bias) if with_bias else None


def _sole_user(node: fx.Node) -> fx.Node | None:
    return next(iter(node.users)) if len(node.users) == 1 else None


class _Rewrite:
    def __init__(self, network: nn.Module, kernel: Kernel, dtype: torch.dtype) -> None:
        self.traced = trace(network)
        self.graph, self.kernel, self.dtype = self.traced.graph, kernel, dtype
        self.kernels: dict[tuple[object, ...], str] = {}

    def layer(self, node: fx.Node) -> nn.Module | None:
        return self.traced.get_submodule(str(node.target)) if node.op == "call_module" else None

    def is_features(self, node: object, channels: int) -> bool:
        """Whether `node` is a map of `channels` made by convolutions, and so needs no broadcasting."""
        return isinstance(node, fx.Node) and node.meta.get("channels") == channels

    def emit(self, name: object, convolution: Convolution, x: fx.Node, skip: fx.Node | None) -> fx.Node:
        key = (name, convolution.activation, convolution.may_overwrite_skip, convolution.weight.dtype)
        if key not in self.kernels:  # a recursive network packs its weights once
            self.kernels[key] = f"kernel_{len(self.kernels)}"
            self.traced.add_submodule(self.kernels[key], self.kernel(convolution))
        node = self.graph.call_module(self.kernels[key], (x,) if skip is None else (x, skip))
        node.meta["channels"] = len(convolution.weight)
        return node

    def concatenated(self, source: fx.Node, layer: nn.Conv2d) -> list[fx.Node]:
        """The parts of a concatenation that only this 1×1 convolution reads, or else its input whole."""
        if source.target is torch.cat and len(source.users) == 1 and layer.kernel_size == (1, 1):
            parts = cast(list[fx.Node], source.args[0])
            axis = source.args[1] if len(source.args) > 1 else source.kwargs.get("dim")
            if axis == 1 and isinstance(parts, list | tuple) and all("channels" in part.meta for part in parts):
                return list(parts)
        return [source]

    def fuse(self, node: fx.Node, layer: nn.Conv2d, is_last: bool) -> None:
        absorbed, skip, activation = [node], None, Activation()
        if (user := _sole_user(node)) and user.target is operator.add:
            other = user.args[1] if user.args[0] is node else user.args[0]
            if other is not node and self.is_features(other, layer.out_channels):
                assert isinstance(other, fx.Node)
                absorbed, skip = [node, user], other
        if (user := _sole_user(absorbed[-1])) and (found := activation_of(user, self.layer(user))):
            absorbed, activation = [*absorbed, user], found

        # Layers that read or write pixels stay in float32: half precision would round the picture itself.
        dtype = torch.float32 if is_last or layer.in_channels <= PIXEL_CHANNELS else self.dtype
        source = node.all_input_nodes[0]
        parts = [source] if skip else self.concatenated(source, layer)
        widths = [part.meta["channels"] for part in parts] if len(parts) > 1 else [layer.in_channels]
        padding = (int(layer.padding[0]), int(layer.padding[1]))
        result, original, start = skip, self.traced.get_submodule(str(node.target)), 0
        for index, (part, weight) in enumerate(zip(parts, layer.weight.detach().split(widths, 1), strict=True)):
            is_final = index == len(parts) - 1
            bias = layer.bias.detach().to(dtype) if is_final and layer.bias is not None else None
            live = functools.partial(_live_weights, original, slice(start, start := start + widths[index]), is_final)
            last_step = activation if is_final else Activation()
            convolution = Convolution(weight.to(dtype), bias, padding, last_step, index > 0, live)
            # Each part is added in as soon as it exists, so that it need not be kept.
            ready = absorbed[-1] if is_final else max(part, result or part)
            with self.graph.inserting_after(ready):
                result = self.emit((node.target, index, len(parts)), convolution, part, result)
        assert result is not None
        absorbed[-1].replace_all_uses_with(result)
        for stale in [*reversed(absorbed), *([source] if len(parts) > 1 else [])]:
            self.graph.erase_node(stale)

    def run(self) -> fx.GraphModule:
        nodes = list(self.graph.nodes)
        convolutions = [node for node in nodes if plain_convolution(self.layer(node))]
        for node in nodes:
            inputs = node.all_input_nodes
            if node._erased:
                continue
            if layer := plain_convolution(self.layer(node)):
                self.fuse(node, layer, node is convolutions[-1])
            elif type(prelu := self.layer(node)) is nn.PReLU and self.dtype != torch.float32:
                if "channels" in inputs[0].meta:
                    self.traced.add_submodule(f"half_{node.name}", HalfPrelu(prelu, self.dtype))
                    node.target = f"half_{node.name}"
            elif is_pointwise(node, self.layer(node)):
                channels = inputs[0].meta.get("channels")
                if channels and all(self.is_features(other, channels) for other in inputs):
                    node.meta["channels"] = channels
        self.traced.delete_all_unused_submodules()
        self.traced.recompile()
        return self.traced


def fuse(network: nn.Module, kernel: Kernel, dtype: torch.dtype) -> fx.GraphModule:
    """A traceable `network` with each convolution done by `kernel`, and its hidden layers computing in `dtype`."""
    return _Rewrite(network, kernel, dtype).run()
