"""Running a segment over an image of any size, a strip of rows at a time, with nothing computed twice.

Each step lags a row or so behind the one before. So a strip passes through every layer while it is in cache, and the
rows that a later strip still needs are never overwritten, though the layers share a few buffers.
"""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, pairwise
from statistics import median
from typing import Any

import halide as hl
import numpy as np
import torch
from torch import Tensor, nn

from mfcn.engines.halide import calls
from mfcn.engines.halide.calls import Call
from mfcn.engines.halide.lowering import Segment
from mfcn.engines.halide.maps import TILE, Grid, Maps, aligned_zeros, whole_tiles
from mfcn.engines.halide.steps import Step, assign_buffers, plan_steps
from mfcn.engines.halide.threads import thread_count
from mfcn.engines.halide.values import Value

STRIP_BYTES = 3 << 20  # of a typical map
LEAST_ROWS = 8
WINDOW_ROWS = 64  # how far the strips advance before the rows that are still needed move back to the top
KEPT_BYTES = 64 << 20  # of buffers for earlier calls, over all networks


class _Kept(threading.local):
    def __init__(self) -> None:
        self.sweeps: OrderedDict[tuple[object, ...], _Sweep] = OrderedDict()


_kept = _Kept()


class _Sweep:
    """A segment's buffers for images of one size, and the calls that take an image through them.

    Rows are counted at zoom 1. The calls are listed beforehand, since Halide's threads fall asleep in any pause.
    """

    def __init__(self, owner: "Inference", height: int, width: int, threads: int) -> None:
        self.owner, self.buffers, self.height, self.threads = owner, owner.buffers_of, height, threads
        steps = owner.steps
        row_bytes = 4 * width * median(step.value.stored_channels * step.value.zoom**2 for step in steps)
        self.rows = max(whole_tiles(int(STRIP_BYTES / row_bytes)), LEAST_ROWS)
        reaches = [step.reach for step in steps]
        if height <= 1.5 * self.rows:
            self.rows, lags, self.held = whole_tiles(height), [0] * len(steps), height + TILE
        else:
            lags = list(accumulate(map(max, pairwise([0, *reaches]))))
            self.held = min(lags[-1] + max(reaches) + max(self.rows, WINDOW_ROWS), height) + TILE
        self.lags = {step.value: lag for step, lag in zip(steps, lags, strict=True)}
        # A tile that starts above the image reads that much further into the border.
        self.border = max(reaches) + (TILE if lags[-1] else 0)
        zooms = {zoom for _, zoom, _ in self.buffers.values()}
        grids = {zoom: Grid(1, height * zoom, width * zoom, self.held * zoom, self.border) for zoom in zooms}
        self.maps = Maps(self.buffers.values(), grids)
        self.arrays: dict[Value, np.ndarray] = {}  # the present image's inputs and outputs
        self.calls = list(self._calls(lags[-1]))

    def _rows(self, value: Value, top: int, bottom: int, held_from: int) -> np.ndarray:
        """Those rows of `value`, with the columns of the border."""
        first, last = (self.border + (row - held_from) * value.zoom for row in (top, bottom))
        return self.maps.arrays[self.buffers[value]][first:last]

    def _pixels(self, value: Value, top: int, bottom: int, held_from: int) -> np.ndarray:
        width = self.maps.grids[value.zoom].width
        return self._rows(value, top, bottom, held_from)[:, self.border : self.border + width, : value.channels]

    def _move_up(self, start: int, before: int, after: int) -> Iterator[Call]:
        """Have the buffers start at row `after`, keeping what the strips from row `start` on will read."""
        oldest = dict[Value, int]()
        for step in self.owner.steps:
            for value in step.reads:
                oldest[value] = max(oldest.get(value, 0), self.lags[step.value] + step.reach)
        for value in sorted(oldest, key=lambda value: -oldest[value]):  # the topmost first, so none is overwritten
            top, bottom = start - oldest[value], start - self.lags[value]
            yield partial(np.copyto, self._rows(value, top, bottom, after), self._rows(value, top, bottom, before))

    def _clear_borders(self, held_from: int) -> Iterator[Call]:
        for (_, zoom, _), array in self.maps.arrays.items():
            below = self.border + (self.height - held_from) * zoom
            yield partial(array[below : below + self.border + TILE].fill, 0)
            yield partial(array[: 0 if held_from else self.border].fill, 0)

    def _step_calls(self, step: Step, constants: dict[Value, Any], start: int, held_from: int) -> Iterator[Call]:
        value, first = step.value, start - self.lags[step.value]
        top, bottom = max(first, 0), min(first + self.rows, self.height)
        if top >= bottom:
            return
        rows, pixels = slice(top * value.zoom, bottom * value.zoom), self._pixels(value, top, bottom, held_from)
        if step.formula:
            # Tiles end where the strip does, so in the first strip they may start above the image.
            tiles_from = rows.start - (rows.start - first * value.zoom) % TILE
            where = (self.threads, whole_tiles(rows.stop - tiles_from), tiles_from, held_from * value.zoom)
            given = constants | {each: self.maps.for_kernels[self.buffers[each]] for each in step.reads}
            source = (*step.convolution.operands, step.convolution) if step.convolution else ()
            arrays = [*(given[each] for each in (*source, *step.operands)), self.maps.for_kernels[self.buffers[value]]]
            yield partial(calls.kernel_of(step), *self.maps.grids[value.zoom].arguments(*where), *arrays)
        elif value.operation == "shuffle":
            factor = value.zoom // value.operands[0].zoom
            for row, part in enumerate(np.split(self._pixels(value.operands[0], top, bottom, held_from), factor, 2)):
                yield partial(np.copyto, pixels[row::factor].reshape(part.shape, copy=False), part)
        else:
            yield lambda: np.copyto(pixels, self.arrays[value][rows])
        if value.operands and value in self.owner.segment.outputs:
            yield lambda: np.copyto(self.arrays[value][rows], pixels)

    def _calls(self, longest_lag: int) -> Iterator[Call]:
        held_from, is_moving = 0, self.held < self.height + TILE
        yield from self._clear_borders(0) if is_moving else ()
        for start in range(0, self.height + longest_lag, self.rows):
            if is_moving and min(start + self.rows, self.height) + TILE > held_from + self.held:
                yield from self._move_up(start, held_from, held_from := start - longest_lag)
                yield from self._clear_borders(held_from)
            for step, constants in zip(self.owner.steps, self.owner.constants, strict=True):
                yield from self._step_calls(step, constants, start, held_from)

    def run(self, arrays: dict[Value, np.ndarray]) -> None:
        """One image. `arrays` are the inputs and outputs, as rows × columns × channels."""
        self.arrays = arrays
        for call in self.calls:
            call()
        self.arrays = {}


class Inference(nn.Module):
    """Runs `segment` with the weights that it has now."""

    def __init__(self, segment: Segment) -> None:
        super().__init__()
        self.segment, self.steps = segment, plan_steps(segment.outputs)
        self.buffers_of = assign_buffers(self.steps, ())
        tensors, weights = calls.as_arrays(segment.tensors()), dict[Any, Any]()
        self.constants: list[dict[Value, Any]] = []
        for step in (step for step in self.steps if step.formula):
            calls.kernel_of(step)  # compiled now, so that any failure leaves the network where it was
        for step in self.steps:
            vectors = (value for value in step.operands if value.operation == "vector")
            self.constants.append({value: hl.Buffer(calls.vector_of(value, step.value, tensors)) for value in vectors})
            if source := step.convolution:
                if (key := (source.filter, calls.weights_shape(source))) not in weights:  # a recursive network's once
                    array, copies, transforms = calls.weights_of(
                        calls.kernel_view(source, tensors), aligned_zeros(*key[1])
                    )
                    for call in copies + transforms:
                        call()
                    weights[key] = hl.Buffer(array)
                self.constants[-1][source] = weights[key]

    def _sweep(self, *size: int) -> _Sweep:
        """Fresh buffers would cost a page fault for every few pixels, so recent ones are kept."""
        sweeps, key = _kept.sweeps, (self, *size)
        sweep = sweeps.pop(key, None)
        while sum(each.maps.bytes for each in sweeps.values()) > KEPT_BYTES:
            sweeps.popitem(last=False)[1].calls.clear()  # they refer to their sweep, and would keep it alive
        sweeps[key] = sweep or _Sweep(self, *size)
        return sweeps[key]

    def forward(self, *images: Tensor) -> list[Tensor]:
        segment, count = self.segment, len(images[0])
        height, width = (side // segment.inputs[0].zoom for side in images[0].shape[2:])
        sweep = self._sweep(height, width, thread_count())
        made = {
            value: torch.empty(count, height * value.zoom, width * value.zoom, value.channels)
            for value in segment.outputs
        }
        given = {value: image.permute(0, 2, 3, 1) for value, image in zip(segment.inputs, images, strict=True)}
        arrays = {value: tensor.detach().numpy() for value, tensor in (made | given).items()}
        for index in range(count):
            sweep.run({value: array[index] for value, array in arrays.items()})
        return [(made | given)[value].permute(0, 3, 1, 2) for value in segment.outputs]
