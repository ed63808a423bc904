"""Running a segment over an image of any size, a strip of rows at a time, with nothing computed twice.

Each step lags a row or so behind the one before. So a strip passes through every layer while it is in cache, and the
rows that a later strip still needs are never overwritten, though the layers share a few buffers.
"""

import threading
from collections import OrderedDict
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import halide as hl
import numpy as np
import torch
from torch import Tensor, nn

from mfcn.engines.halide import calls
from mfcn.engines.halide.lowering import Segment
from mfcn.engines.halide.maps import TILE, Grid, Maps, aligned_zeros, whole_tiles
from mfcn.engines.halide.steps import Step, assign_buffers, plan_steps
from mfcn.engines.halide.values import Value

STRIP_BYTES = 3 << 20  # of the widest map
LEAST_ROWS = 8
WINDOW_ROWS = 64  # how far the strips advance before the rows that are still needed move back to the top
KEPT_BYTES = 64 << 20  # of buffers for earlier calls, over all networks


class _Kept(threading.local):
    def __init__(self) -> None:
        self.sweeps: OrderedDict[tuple[object, int, int], _Sweep] = OrderedDict()


_kept = _Kept()


class _Sweep:
    """A segment's buffers and strips for images of one size. Rows are counted at zoom 1."""

    def __init__(self, owner: "Inference", height: int, width: int) -> None:
        self.steps, self.buffers, self.segment, self.height = owner.steps, owner.buffers_of, owner.segment, height
        row_bytes = max(4 * channels * zoom**2 * width for channels, zoom, _ in self.buffers.values())
        self.rows = max(whole_tiles(STRIP_BYTES // row_bytes), LEAST_ROWS)
        reaches = [step.reach for step in self.steps]
        if height <= 1.5 * self.rows:
            self.rows, self.lags, self.held = whole_tiles(height), [0] * len(reaches), height
        else:
            self.lags = list(accumulate(map(max, pairwise([0, *reaches]))))
            self.held = min(self.lags[-1] + max(reaches) + max(self.rows, WINDOW_ROWS), height) + TILE
        # A tile that starts above the image reads that much further into the border.
        self.border = max(reaches) + (TILE if self.lags[-1] else 0)
        zooms = {zoom for _, zoom, _ in self.buffers.values()}
        grids = {zoom: Grid(1, height * zoom, width * zoom, self.held * zoom, self.border) for zoom in zooms}
        self.maps = Maps(self.buffers.values(), grids)
        self.arguments = [self._arguments(*pair) for pair in zip(self.steps, owner.constants, strict=True)]

    def _arguments(self, step: Step, constants: dict[Value, Any]) -> list[Any]:
        source = [*step.convolution.operands, step.convolution] if step.convolution else []
        maps = {value: self.maps.for_kernels[self.buffers[value]] for value in step.reads}
        operands = [(constants | maps)[value] for value in (*source, *step.operands)]
        return [*operands, self.maps.for_kernels[self.buffers[step.value]]]

    def _hold_from(self, row: int, before: int | None) -> None:
        """Have the buffers start at the image's `row`, keeping what they hold if they started at `before`."""
        for (_, zoom, _), array in self.maps.arrays.items():
            if before is not None:
                shift = (row - before) * zoom
                for start in range(0, len(array) - shift, shift):  # in pieces that do not overlap
                    piece = array[start + shift : start + 2 * shift]
                    array[start : start + len(piece)] = piece
            else:
                array[: self.border] = 0
            array[self.border + (self.height - row) * zoom :] = 0

    def _view(self, value: Value, top: int, bottom: int, held_from: int) -> np.ndarray:
        """Rows `top` to `bottom` of `value`, which are within the image."""
        rows = slice((top - held_from) * value.zoom, (bottom - held_from) * value.zoom)
        return self.maps.pixels[self.buffers[value]][0, rows, :, : value.channels]

    def _shuffle(self, value: Value, *place: int) -> None:
        small, large = self._view(value.operands[0], *place), self._view(value, *place)
        factor = value.zoom // value.operands[0].zoom
        for row, channels in enumerate(np.split(small, factor, 2)):
            large[row::factor].reshape(channels.shape, copy=False)[:] = channels

    def run(self, arrays: dict[Value, np.ndarray], kernels: Sequence[Any], threads: int) -> None:
        """One image. `arrays` are the inputs and outputs, as rows × columns × channels."""
        held_from, is_moving = 0, self.held < self.height + TILE and self.lags[-1]
        if is_moving:
            self._hold_from(0, None)
        for start in range(0, self.height + self.lags[-1], self.rows):
            if is_moving and min(start + self.rows, self.height) + TILE > held_from + self.held:
                self._hold_from(row := start - self.lags[-1], held_from)
                held_from = row
            for step, lag, kernel, arguments in zip(self.steps, self.lags, kernels, self.arguments, strict=True):
                value, top, bottom = step.value, max(start - lag, 0), min(start - lag + self.rows, self.height)
                if top >= bottom:
                    continue
                rows, grid = slice(top * value.zoom, bottom * value.zoom), self.maps.grids[value.zoom]
                if kernel:
                    # Tiles end where the strip does, so in the first they may start above the image.
                    first = rows.start - (rows.start - (start - lag) * value.zoom) % TILE
                    kernel(
                        *grid.arguments(threads, whole_tiles(rows.stop - first), first, held_from * value.zoom),
                        *arguments,
                    )
                elif value.operation == "shuffle":
                    self._shuffle(value, top, bottom, held_from)
                else:
                    self._view(value, top, bottom, held_from)[:] = arrays[value][rows]
                if value.operands and value in arrays:
                    arrays[value][rows] = self._view(value, top, bottom, held_from)


class Inference(nn.Module):
    """Runs `segment` with the weights that it has now."""

    def __init__(self, segment: Segment) -> None:
        super().__init__()
        self.segment, self.steps = segment, plan_steps(segment.outputs)
        self.buffers_of = assign_buffers(self.steps, ())
        self.kernels = [calls.kernel_of(step) if step.formula else None for step in self.steps]
        tensors, weights = calls.as_arrays(segment.tensors()), dict[Any, Any]()
        self.constants: list[dict[Value, Any]] = []
        for step in self.steps:
            vectors = (value for value in step.operands if value.operation == "vector")
            self.constants.append({value: hl.Buffer(calls.vector_of(value, step.value, tensors)) for value in vectors})
            if source := step.convolution:
                if (key := (source.filter, calls.weights_shape(source))) not in weights:  # a recursive network's once
                    calls.lay_out_weights(source, tensors, array := aligned_zeros(*key[1]))
                    weights[key] = hl.Buffer(array)
                self.constants[-1][source] = weights[key]

    def _sweep(self, height: int, width: int) -> _Sweep:
        """Fresh buffers would cost a page fault for every few pixels, so recent ones are kept."""
        sweeps, key = _kept.sweeps, (self, height, width)
        sweep = sweeps.pop(key, None)
        while sum(each.maps.bytes for each in sweeps.values()) > KEPT_BYTES:
            sweeps.popitem(last=False)
        sweeps[key] = sweep or _Sweep(self, height, width)
        return sweeps[key]

    def forward(self, *images: Tensor) -> list[Tensor]:
        segment, count = self.segment, len(images[0])
        height, width = (side // segment.inputs[0].zoom for side in images[0].shape[2:])
        sweep, threads = self._sweep(height, width), calls.take_threads()
        made = {
            value: torch.empty(count, height * value.zoom, width * value.zoom, value.channels)
            for value in segment.outputs
        }
        given = {value: image.permute(0, 2, 3, 1) for value, image in zip(segment.inputs, images, strict=True)}
        arrays = {value: tensor.detach().numpy() for value, tensor in (made | given).items()}
        for index in range(count):
            sweep.run({value: array[index] for value, array in arrays.items()}, self.kernels, threads)
        return [(made | given)[value].permute(0, 3, 1, 2) for value in segment.outputs]
