"""Compiling kernels, and giving them their weights."""

import functools
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import halide as hl
import numpy as np
import torch

from mfcn.engines.halide.kernels import Machine, define_step, define_weights, uses_winograd
from mfcn.engines.halide.maps import aligned_zeros
from mfcn.engines.halide.steps import Step
from mfcn.engines.halide.threads import thread_count
from mfcn.engines.halide.values import Value

Call = Callable[[], object]


@functools.cache
def compiled(define: Callable[..., tuple[Any, list[Any]]], *shape: Any) -> Callable[..., None]:
    """The pipeline that `define` gives for `shape`. Halide's own `HL_JIT_TARGET` may name a lesser processor."""
    os.environ.setdefault("HL_NUM_THREADS", str(thread_count()))  # read when the first kernel runs
    machine = Machine(hl.get_jit_target_from_environment().to_string())
    pipeline, arguments = define(machine, *shape)
    return pipeline.compile_to_callable(arguments, machine.target)


def kernel_of(step: Step) -> Callable[..., None]:
    source = step.convolution
    inputs = tuple(part.stored_channels for part in source.operands) if source else ()
    side = source.filter.side if source and source.filter else 0
    return compiled(define_step, inputs, step.value.stored_channels, side, step.formula)


def _for_shuffle(values: np.ndarray, factor: int) -> np.ndarray:
    """With the last axis ordered so that each of a pixel shuffle's new pixels has its channels side by side."""
    return values.reshape(*values.shape[:-1], -1, factor**2).swapaxes(-1, -2).reshape(values.shape)


def weights_shape(convolution: Value) -> tuple[int, int, int, int]:
    assert convolution.filter
    inputs, side = sum(part.stored_channels for part in convolution.operands), convolution.filter.side
    side = 6 if uses_winograd(inputs, side) else side
    return side, side, inputs, convolution.stored_channels


def kernel_view(convolution: Value, tensors: Sequence[Any]) -> np.ndarray:
    """The kernel that `convolution` takes from the arrays `tensors`, as rows × columns × inputs × outputs."""
    used = convolution.filter
    assert used
    kernel = tensors[used.kernel][:, used.inputs.start : used.inputs.stop]
    kernel = kernel.transpose(2, 3, 0, 1)[::-1, ::-1] if used.is_transposed else kernel.transpose(2, 3, 1, 0)
    return _for_shuffle(kernel, used.shuffle) if used.shuffle > 1 else kernel


def weights_of(kernel: np.ndarray, winograd: np.ndarray) -> tuple[np.ndarray, list[Call], list[Call]]:
    """The array that a convolution's step takes, the copies that fill it from `kernel`, and then the kernel calls.

    `winograd` is where to put a transformed kernel, and has `weights_shape`.
    """
    copies: list[Call] = []
    if len(kernel) == len(winograd) or kernel.shape[2:] != winograd.shape[2:]:
        kernel, unpadded = aligned_zeros(*kernel.shape[:2], *winograd.shape[2:]), kernel
        copies.append(partial(np.copyto, kernel[..., : unpadded.shape[2], : unpadded.shape[3]], unpadded))
    if len(kernel) == len(winograd):
        return kernel, copies, []
    return winograd, copies, [partial(compiled(define_weights), hl.Buffer(kernel), hl.Buffer(winograd))]


def vector_of(vector: Value, result: Value, tensors: Sequence[Any]) -> np.ndarray:
    """The numbers of `vector` for each stored channel of `result`."""
    values = aligned_zeros(result.stored_channels)
    values[: result.channels] = vector.constant if vector.tensor is None else tensors[vector.tensor]
    return _for_shuffle(values, vector.filter.shuffle) if vector.filter and vector.filter.shuffle > 1 else values


def as_arrays(tensors: Sequence[torch.Tensor | None]) -> list[Any]:
    return [None if tensor is None else tensor.detach().numpy() for tensor in tensors]
