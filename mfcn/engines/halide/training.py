"""A segment as one differentiable operation, whose maps stay in the engine's layout in both passes."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import halide as hl
import numpy as np
import torch
from torch import Tensor, nn

from mfcn.engines.halide import calls
from mfcn.engines.halide.calls import Call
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
from mfcn.engines.halide.threads import stop_torchs_threads, thread_count
from mfcn.engines.halide.values import Value


class _Batches:
    """A segment's memory for batches of one shape, and the calls of both passes.

    They are listed beforehand, with all copying apart, since Halide's threads fall asleep in any pause.
    """

    def __init__(self, owner: "Training", shape: tuple[int, int, int, int], tensors: Sequence[Any]) -> None:
        self.owner, self.shape, (count, height, width, self.threads) = owner, shape, shape
        self.grid = Grid(count, height, width, height, owner.border)
        self.maps = Maps(owner.buffers_of.values(), {1: self.grid})
        self.where = self.grid.arguments(self.threads, height)
        self.tensors: list[Any] = [
            None if array is None else np.empty_like(array) for array in calls.as_arrays(tensors)
        ]
        self.scratch = functools.cache(aligned_zeros)  # weights pass through the same memory, which so stays in cache
        self.copies: list[Call] = []
        self.shares: list[tuple[int, range | None, Callable[[], np.ndarray]]] = []  # of each tensor's gradient
        self.forward_calls, self.backward_calls = (
            [call for step in steps for call in self._calls(step)]
            for steps in (owner.forward_steps, owner.backward_steps)
        )

    def _map(self, value: Value) -> Any:
        return self.maps.for_kernels[self.owner.buffers_of[value]]

    def _vector(self, vector: Value, result: Value) -> Any:
        values = calls.vector_of(vector, result, self.tensors)
        if vector.tensor is not None:
            self.copies.append(partial(np.copyto, values[: result.channels], self.tensors[vector.tensor]))
        return hl.Buffer(values)

    def _calls(self, step: Step) -> Iterator[Call]:
        if step.value.operation == "weight gradient":
            yield from self._gradient_calls(step.value)
        elif step.formula:
            arguments = []
            if source := step.convolution:
                kernel, scratch = calls.kernel_view(source, self.tensors), self.scratch(*calls.weights_shape(source))
                weights, copies, transforms = calls.weights_of(kernel, scratch)
                self.copies += copies
                yield from transforms
                arguments = [self._map(source.operands[0]), hl.Buffer(weights)]
            for value in step.operands:
                arguments.append(self._vector(value, step.value) if value.operation == "vector" else self._map(value))
            yield partial(calls.kernel_of(step), *self.where, *arguments, self._map(step.value))

    def _gradient_calls(self, value: Value) -> Iterator[Call]:
        used, maps = value.filter, [self._map(operand) for operand in value.operands]
        inputs, outputs = (operand.stored_channels for operand in value.operands)
        assert used
        if uses_winograd(inputs, used.side):
            sums, kernel = (
                hl.Buffer(self.scratch(self.threads, 6, 6, outputs, inputs)),
                aligned_zeros(outputs, 3, 3, inputs),
            )
            yield partial(calls.compiled(define_winograd_gradient, inputs, outputs), *self.where, *maps, sums)
            yield partial(calls.compiled(define_kernel_gradient), sums, hl.Buffer(kernel))
            self.shares.append((used.kernel, used.inputs, lambda: kernel.transpose(0, 3, 1, 2)))
        else:
            by_task = aligned_zeros(self.threads, used.side, used.side, inputs, outputs)
            direct = calls.compiled(define_direct_gradient, inputs, outputs, used.side)
            yield partial(direct, *self.where, *maps, hl.Buffer(by_task))
            self.shares.append((used.kernel, used.inputs, lambda: by_task.sum(0).transpose(3, 2, 0, 1)))
        if used.bias is not None:
            of_bias = aligned_zeros(self.threads, 1, 1, 1, outputs)
            yield partial(
                calls.compiled(define_direct_gradient, 0, outputs, 1), *self.where, maps[1], hl.Buffer(of_bias)
            )
            self.shares.append((used.bias, None, lambda: of_bias.sum((0, 1, 2, 3))))

    def _pixels(self, value: Value) -> np.ndarray:
        return self.maps.pixels[self.owner.buffers_of[value]][:, : self.grid.height, :, : value.channels]

    def _run(self, work: list[Call], given: Iterable[tuple[Value, Tensor]], wanted: Sequence[Any]) -> list[Any]:
        stop_torchs_threads()
        for value, tensor in given:
            np.copyto(self._pixels(value), tensor.detach().permute(0, 2, 3, 1).numpy())
        for call in work:
            call()
        return [value and torch.from_numpy(self._pixels(value).copy()).permute(0, 3, 1, 2) for value in wanted]

    def forward(self, images: Sequence[Tensor], tensors: Sequence[Any]) -> list[Tensor]:
        for own, array in zip(self.tensors, calls.as_arrays(tensors), strict=True):
            if own is not None:
                np.copyto(own, array)
        segment = self.owner.segment
        return self._run(self.copies + self.forward_calls, zip(segment.inputs, images, strict=True), segment.outputs)

    def backward(self, gradients: Sequence[Tensor]) -> list[Tensor | None]:
        """The gradients of the inputs, then those of the tensors."""
        of_inputs = self._run(self.backward_calls, zip(self.owner.given, gradients, strict=True), self.owner.of_inputs)
        of_tensors: list[Any] = [None if array is None else np.zeros_like(array) for array in self.tensors]
        for tensor, inputs, share in self.shares:
            part = of_tensors[tensor][:, inputs.start : inputs.stop] if inputs else of_tensors[tensor]
            part += share()[tuple(map(slice, part.shape))]  # less the spare channels
        return of_inputs + [None if array is None else torch.from_numpy(array) for array in of_tensors]


class _Operation(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, batches: _Batches, *arguments: Any) -> tuple[Tensor, ...]:
        context.batches, count = batches, len(batches.owner.segment.inputs)
        return tuple(batches.forward(arguments[:count], arguments[count:]))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        batches, context.batches = context.batches, None
        batches.owner.idle = batches
        return None, *batches.backward(gradients)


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
        self.idle: _Batches | None = None  # the memory of the last batch whose backward pass is over

    def forward(self, *images: Tensor) -> tuple[Tensor, ...]:
        count, _, height, width = images[0].shape
        shape, tensors = (count, height, width, thread_count()), self.segment.tensors()
        batches, self.idle = self.idle, None
        if batches is None or batches.shape != shape:
            batches = _Batches(self, shape, tensors)
        return _Operation.apply(batches, *images, *tensors)
