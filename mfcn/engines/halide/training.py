"""A segment as one differentiable operation, whose maps stay in the engine's layout in both passes."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mfcn.engines.halide import calls
from mfcn.engines.halide.gradient_kernels import (
    define_direct_gradient,
    define_kernel_gradient,
    define_winograd_gradient,
)
from mfcn.engines.halide.gradients import differentiate
from mfcn.engines.halide.kernels import uses_winograd
from mfcn.engines.halide.lowering import Segment
from mfcn.engines.halide.maps import Grid, Maps, aligned_zeros
from mfcn.engines.halide.steps import Step, assign_buffers, plan_steps
from mfcn.engines.halide.values import Value

scratch = functools.cache(aligned_zeros)  # weights pass through the same memory, which so stays in cache


class _Pass:
    """One batch, forward and then backward."""

    def __init__(self, owner: "Training", maps: Maps, tensors: Sequence[Any]) -> None:
        self.buffers, self.maps, self.grid = owner.buffers_of, maps, maps.grids[1]
        self.tensors = calls.as_arrays(tensors)
        self.gradients: list[Any] = [None] * len(tensors)

    def pixels(self, value: Value) -> np.ndarray:
        return self.maps.pixels[self.buffers[value]][:, : self.grid.height, :, : value.channels]

    def taken(self, value: Value) -> Tensor:
        return torch.from_numpy(self.pixels(value).copy()).permute(0, 3, 1, 2)

    def _map(self, value: Value) -> Any:
        return self.maps.for_kernels[self.buffers[value]]

    def _compute(self, step: Step, threads: int) -> None:
        arguments = []
        if source := step.convolution:
            calls.lay_out_weights(source, self.tensors, weights := scratch(*calls.weights_shape(source)))
            arguments = [self._map(source.operands[0]), weights]
        for value in step.operands:
            is_vector = value.operation == "vector"
            arguments.append(calls.vector_of(value, step.value, self.tensors) if is_vector else self._map(value))
        calls.kernel_of(step)(*self.grid.arguments(threads, self.grid.height), *arguments, self._map(step.value))

    def _add_gradient(self, tensor: int, gradient: np.ndarray, inputs: range | None = None) -> None:
        """`gradient` may have spare channels, and may be of some `inputs` of a kernel only."""
        like = self.tensors[tensor]
        if self.gradients[tensor] is None and gradient.shape == like.shape:
            self.gradients[tensor] = gradient
            return
        if self.gradients[tensor] is None:
            self.gradients[tensor] = np.zeros_like(like)
        part = self.gradients[tensor][:, inputs.start : inputs.stop] if inputs else self.gradients[tensor]
        part += gradient[tuple(map(slice, part.shape))]

    def _weight_gradient(self, value: Value, threads: int) -> None:
        used, (image, errors) = value.filter, value.operands
        assert used
        inputs, outputs, where = (
            image.stored_channels,
            errors.stored_channels,
            self.grid.arguments(threads, self.grid.height),
        )
        if uses_winograd(inputs, used.side):
            shares, kernel = scratch(threads, 6, 6, outputs, inputs), np.empty((outputs, 3, 3, inputs), np.float32)
            calls.compiled(define_winograd_gradient, inputs, outputs)(
                *where, self._map(image), self._map(errors), shares
            )
            calls.compiled(define_kernel_gradient)(shares, kernel)
            self._add_gradient(used.kernel, kernel.transpose(0, 3, 1, 2), used.inputs)
        else:
            shares = scratch(threads, used.side, used.side, inputs, outputs)
            direct = calls.compiled(define_direct_gradient, inputs, outputs, used.side)
            direct(*where, self._map(image), self._map(errors), shares)
            self._add_gradient(used.kernel, shares.sum(0).transpose(3, 2, 0, 1), used.inputs)
        if used.bias is not None:
            shares = scratch(threads, 1, 1, 1, outputs)
            calls.compiled(define_direct_gradient, 0, outputs, 1)(*where, self._map(errors), shares)
            self._add_gradient(used.bias, shares.sum((0, 1, 2, 3)))

    def run(self, steps: Sequence[Step], given: dict[Value, Tensor]) -> None:
        threads = calls.take_threads()
        for step in steps:
            if step.formula:
                self._compute(step, threads)
            elif step.value in given:
                self.pixels(step.value)[:] = given[step.value].detach().permute(0, 2, 3, 1).numpy()
            else:
                self._weight_gradient(step.value, threads)


class _Operation(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, owner: "Training", maps: Maps, *arguments: Any) -> tuple[Tensor, ...]:
        segment, count = owner.segment, len(owner.segment.inputs)
        context.owner, context.work = owner, _Pass(owner, maps, arguments[count:])
        context.work.run(owner.forward_steps, dict(zip(segment.inputs, arguments[:count], strict=True)))
        return tuple(map(context.work.taken, segment.outputs))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        owner, work = context.owner, context.work
        work.run(owner.backward_steps, dict(zip(owner.given, gradients, strict=True)))
        of_inputs = [value and work.taken(value) for value in owner.of_inputs]
        of_tensors = [None if array is None else torch.from_numpy(array) for array in work.gradients]
        owner.spare_maps, context.work = work.maps, None
        return None, None, *of_inputs, *of_tensors


class Training(nn.Module):
    """Runs `segment` with its layers' weights as they are at each call, and gives them their gradients."""

    def __init__(self, segment: Segment) -> None:
        super().__init__()
        self.segment, self.layers = segment, nn.ModuleList(segment.layers)
        self.given, self.of_inputs, of_weights = differentiate(segment)
        results = [*segment.outputs, *filter(None, self.of_inputs)]
        steps = plan_steps([*results, *of_weights])
        self.forward_steps = [step for step in steps if step.value.number < self.given[0].number]
        self.backward_steps = steps[len(self.forward_steps) :]
        self.buffers_of = assign_buffers(steps, results)
        self.border = max(step.reach for step in steps)
        self.spare_maps: Maps | None = None  # of the last batch that has finished

    def forward(self, *images: Tensor) -> tuple[Tensor, ...]:
        count, _, height, width = images[0].shape
        maps, self.spare_maps = self.spare_maps, None
        if maps is None or (maps.grids[1].count, maps.grids[1].height, maps.grids[1].width) != (count, height, width):
            maps = Maps(self.buffers_of.values(), {1: Grid(count, height, width, height, self.border)})
        return _Operation.apply(self, maps, *images, *self.segment.tensors())
