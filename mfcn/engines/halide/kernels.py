"""The kernels of the forward pass, written in Halide.

A map is an array of pixels × channels, with a border of zeros round each image. Work is a list of 4×4 tiles, so one
kernel serves any size, batch or strip. Each kernel ends in a formula of the convolution's result and of other maps.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import halide as hl

from mfcn.engines.halide.maps import TILE
from mfcn.engines.halide.steps import Formula
from mfcn.engines.halide.values import LANES

LARGE_BLOCK = 24  # tiles
MOST_PIXELS = 1 << 30  # only a promise to the compiler
Expr = Any  # Halide ships no types
Definition = tuple[list[Any], Any, Any]  # a convolution's arguments, its result, and the function that schedules it
Pipeline = tuple[Any, list[Any]]  # with its arguments
c, i, j, t, b = (hl.Var(name) for name in "cijtb")  # channel; column and row in a tile; tile in a block; block
lane, group, rest = (hl.Var(name) for name in ("lane", "group", "rest"))
FLOATS, STACK = hl.Float(32), hl.MemoryType.Stack
POWER_SERIES = [hl.f32(math.log(2) ** power / math.factorial(power)) for power in range(6, -1, -1)]
FORMULAS: dict[str, Callable[..., Expr]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "leaky": lambda x, slope: hl.select(x > 0, x, x * slope),
    "gate": lambda sign, x, slope: hl.select(sign > 0, x, x * slope),
    "sigmoid": lambda x: 1 / (1 + _power_of_two(hl.clamp(x * hl.f32(-math.log2(math.e)), -100, 100))),
}


def _power_of_two(x: Expr) -> Expr:
    """To float32's precision, and quicker than `exp`, which must mind infinities."""
    whole = hl.round(x)
    series = functools.reduce(lambda total, factor: total * (x - whole) + factor, POWER_SERIES)
    return hl.reinterpret(FLOATS, hl.reinterpret(hl.Int(32), series) + (hl.i32(whole) << 23))


class Loops(NamedTuple):
    task: Any
    block: Any


class Machine:
    """What a schedule depends on. `target` is a Halide target, such as `host` or `arm-64-osx`."""

    def __init__(self, target: str) -> None:
        features = hl.TargetFeature
        self.target = hl.Target(target).with_feature(features.NoAsserts).with_feature(features.NoBoundsQuery)
        self.lanes = self.target.natural_vector_size(FLOATS)
        has_32_registers = self.lanes == 16 or self.target.arch == hl.TargetArch.ARM
        self.widths = (4, 3, 2, 1) if has_32_registers else (2, 1)
        self.sums = 24 if has_32_registers else 12  # registers that hold a block of the product

    def block(self, channels: int) -> tuple[int, int]:
        """How many channels and rows of a matrix product stay in registers."""
        vectors = next(count for count in self.widths if channels % (count * self.lanes) == 0)
        return vectors * self.lanes, min(self.sums // vectors, 12)


def into_domain(d: Sequence[Expr]) -> list[Expr]:
    """Six pixels of the input as Winograd's F(4, 3) multiplies them (Lavin and Gray 2016)."""
    a, e, f, g = d[4] - 4 * d[2], d[3] - 4 * d[1], d[4] - d[2], 2 * (d[3] - d[1])
    return [4 * d[0] - 5 * d[2] + d[4], a + e, a - e, f + g, f - g, 4 * d[1] - 5 * d[3] + d[5]]


def out_of_domain(m: Sequence[Expr]) -> list[Expr]:
    """Six products as four pixels of the output."""
    a, e, f, g = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    return [m[0] + a + f, e + 2 * g, a + 4 * f, e + 8 * g + m[5]]


def separable(source: Callable[[Any, Any], Expr], transform: Callable[..., list[Expr]], side: int) -> tuple[Any, Any]:
    """`transform` along both axes of the `side`² values of each tile: the half-way stage, and the result."""
    half, whole = hl.Func(), hl.Func()
    half[c, i, j, t, b] = hl.mux(i, transform([source(k, j) for k in range(side)]))
    whole[c, i, j, t, b] = hl.mux(j, transform([half[c, i, k, t, b] for k in range(side)]))
    return half, whole


def dense(dimensions: int, *sizes: int) -> Any:
    """An array of floats whose innermost `sizes` are known, so that addresses are constants."""
    array, stride = hl.ImageParam(FLOATS, dimensions), 1
    for axis in range(dimensions):
        array.dim(axis).set_min(0)
        if axis <= len(sizes):
            array.dim(axis).set_stride(stride)
        if axis < len(sizes):
            array.dim(axis).set_extent(sizes[axis])
            stride *= sizes[axis]
    return array


class Tiles:
    """The arguments that say where to work. A row of `table` is a tile's first pixel, its column and its row."""

    def __init__(self, block: int) -> None:
        self.block, self.table = block, hl.ImageParam(hl.Int(32), 2)
        self.table.dim(0).set_bounds(0, 3).dim(1).set_min(0).set_stride(3)
        numbers = [hl.Param(hl.Int(32)) for _ in range(7)]
        self.count, self.tasks, self.pitch, self.width, self.height, self.first_row, self.first_pixel = numbers
        self.arguments = [self.table, *numbers]
        self.blocks = (self.count + block - 1) / block

    def entry(self, column: int, tile: Expr, block: Expr) -> Expr:
        """The last block is filled up with the last tile."""
        return self.table[column, hl.clamp(block * self.block + tile, 0, self.count - 1)]

    def pixel(self, x: Expr, y: Expr, tile: Expr = t, block: Expr = b) -> Expr:
        place = self.entry(0, tile, block) + self.first_pixel + y * self.pitch + x
        return hl.unsafe_promise_clamped(place, 0, MOST_PIXELS)

    def is_inside(self, x: Expr, y: Expr, tile: Expr, block: Expr) -> Expr:
        column, row = self.entry(1, tile, block) + x, self.entry(2, tile, block) + self.first_row + y
        return (column < self.width) & (hl.u32(row) < hl.u32(self.height))


def hold_block(stage: Any, loops: Loops, channels: int) -> None:
    """Compute `stage` for one block at a time, in memory that its task uses again for the next."""
    # Not on the stack, of which some systems give a thread only half a megabyte.
    stage.compute_at(loops.block).hoist_storage(loops.task).store_in(hl.MemoryType.Heap)
    # The spare channels keep rows of the block from falling on the same sets of the cache.
    stage.reorder_storage(c, t, i, j).bound_storage(c, channels + LANES)


def transformed_tiles(machine: Machine, stages: tuple[Any, Any], loops: Loops, channels: int) -> None:
    """Schedule the result of `separable` for one block, which stays in cache until it is multiplied."""
    half, whole = stages
    hold_block(whole, loops, channels)
    whole.split(c, c, lane, machine.lanes).reorder(lane, j, i, c, t).vectorize(lane).unroll(j).unroll(i)
    half.compute_at(whole, c).vectorize(c).reorder(c, i, j).unroll(i).unroll(j)


def _winograd(machine: Machine, tiles: Tiles, inputs: int, outputs: int) -> Definition:
    image, weights = dense(2, inputs), dense(4, outputs, inputs, 6, 6)
    stages = separable(lambda x, y: image[c, tiles.pixel(x - 1, y - 1)], into_domain, 6)
    channel, sums, products = hl.RDom([(0, inputs)]).x, hl.Func(), hl.Func()
    sums[c, i, j, t, b] = hl.f32(0)
    sums[c, i, j, t, b] += stages[1][channel, i, j, t, b] * weights[c, channel, i, j]
    products[c, i, j, t, b] = sums[c, i, j, t, b]
    half, pixels = separable(lambda x, y: products[c, x, y, t, b], out_of_domain, 6)

    def schedule(loops: Loops, each_tile: Any, each_group: Any) -> None:
        width, height = machine.block(outputs)
        transformed_tiles(machine, stages, loops, inputs)
        hold_block(products, loops, outputs)
        products.split(c, group, c, width).split(t, t, rest, height).reorder(c, rest, t, group, i, j)
        products.vectorize(c, machine.lanes).unroll(c).unroll(rest)
        sums.compute_at(products, t).vectorize(c, machine.lanes).unroll(c).unroll(t)
        sums.update().reorder(c, t, channel).vectorize(c, machine.lanes).unroll(c).unroll(t)
        half.compute_at(each_group).vectorize(c).reorder(c, i, j).unroll(i).unroll(j)

    return [image, weights], pixels, schedule


def _direct(machine: Machine, tiles: Tiles, parts: Sequence[int], outputs: int, side: int) -> Definition:
    images, weights = [dense(2, inputs) for inputs in parts], dense(4, outputs, sum(parts), side, side)
    taps, sums, pixels = [hl.RDom([(0, inputs), (0, side), (0, side)]) for inputs in parts], hl.Func(), hl.Func()
    sums[c, i, j, t, b] = hl.f32(0)
    for image, tap, start in zip(images, taps, itertools.accumulate([0, *parts]), strict=False):
        read = image[tap.x, tiles.pixel(i + tap.y - side // 2, j + tap.z - side // 2)]
        sums[c, i, j, t, b] += read * weights[c, start + tap.x, tap.y, tap.z]
    pixels[c, i, j, t, b] = sums[c, i, j, t, b]

    def schedule(loops: Loops, each_tile: Any, each_group: Any) -> None:
        width, height = machine.block(outputs)
        rows = 2 if height >= 2 * TILE else 1
        pixels.compute_at(each_tile).store_in(STACK).split(c, group, c, width).split(j, j, rest, rows)
        pixels.reorder(c, i, rest, j, group).vectorize(c, machine.lanes).unroll(c).unroll(i).unroll(rest)
        sums.compute_at(pixels, j).vectorize(c, machine.lanes).unroll(c).unroll(i).unroll(j)
        for index, tap in enumerate(taps):
            stage = sums.update(index).reorder(c, i, j, tap.x, tap.y, tap.z)
            stage.vectorize(c, machine.lanes).unroll(c).unroll(i).unroll(j)

    return [*images, weights], pixels, schedule


def uses_winograd(inputs: int, side: int) -> bool:
    return side == 3 and inputs % LANES == 0


def define_step(machine: Machine, parts: Sequence[int], outputs: int, side: int, formula: Formula) -> Pipeline:
    """A pipeline and its arguments: the tiles, the convolution's map and weights, then the formula's operands.

    The convolution is `side` × `side`, from maps with `parts` channels as stored to `outputs`. With a `side` of 0 there
    is none.
    """
    inputs = sum(parts)
    is_winograd = uses_winograd(inputs, side)
    # Weights that outgrow the cache are read once for each block, so those get a larger one.
    tiles = Tiles(machine.block(outputs)[1] if inputs * outputs <= 64 * 64 else LARGE_BLOCK)
    arguments, pixels, schedule = list[Any](), hl.Func(), None
    if is_winograd:
        arguments, pixels, schedule = _winograd(machine, tiles, inputs, outputs)
    elif side:
        arguments, pixels, schedule = _direct(machine, tiles, parts, outputs, side)
    at = hl.RDom([(0, TILE), (0, TILE), (0, tiles.block), (0, tiles.blocks)])
    row, column, tile, block = at.x, at.y, at.z, at.w
    pixel = tiles.pixel(column, row, tile, block)

    operands: dict[int, Any] = {}

    def evaluate(operation: str, *parts: Any) -> Expr:
        if operation == "convolution":
            return pixels[c, column, row, tile, block]
        if operation == "map":
            return operands.setdefault(parts[0], dense(2, outputs))[c, pixel]
        if operation == "vector":
            return operands.setdefault(parts[0], dense(1, outputs))[c]
        return FORMULAS[operation](*(evaluate(*part) for part in parts))

    out = hl.Func()
    out[c, t] = hl.undef(FLOATS)
    out[c, pixel] = hl.select(tiles.is_inside(column, row, tile, block), evaluate(*formula), hl.f32(0))
    out.bound(c, 0, outputs).output_buffer().dim(0).set_bounds(0, outputs).dim(1).set_min(0).set_stride(outputs)
    task, stage = hl.RVar("task"), out.update()
    stage.allow_race_conditions().split(c, c, lane, machine.lanes).reorder(lane, row, column, c, tile, block)
    stage.split(block, task, block, (tiles.blocks + tiles.tasks - 1) / tiles.tasks).parallel(task).vectorize(lane)
    if is_winograd:
        stage.unroll(row).unroll(column)
    if schedule:
        schedule(
            Loops(hl.LoopLevel(out, task), hl.LoopLevel(out, block)), hl.LoopLevel(out, tile), hl.LoopLevel(out, c)
        )
    return out, tiles.arguments + arguments + [operands[number] for number in sorted(operands)]


def _kernel_into_domain(g: Sequence[Expr]) -> list[Expr]:
    even, scaled = g[0] + g[2], g[0] / 24 + g[2] / 6
    return [g[0] / 4, (even + g[1]) / -6, (even - g[1]) / -6, scaled + g[1] / 12, scaled - g[1] / 12, g[2]]


def define_weights(machine: Machine) -> Pipeline:
    """A pipeline from a 3 × 3 × inputs × outputs kernel with any strides to its 6 × 6 form, and its arguments."""
    kernel, out = hl.ImageParam(FLOATS, 4), hl.Func()
    kernel.dim(0).set_stride(hl.Expr())
    half, whole = separable(lambda x, y: kernel[c, t, x, y], _kernel_into_domain, 3)
    out[c, t, i, j] = whole[c, i, j, t, 0]
    out.bound(i, 0, 6).bound(j, 0, 6).split(c, c, lane, machine.lanes).reorder(lane, j, i, c, t)
    out.vectorize(lane).unroll(j).unroll(i).parallel(t, LANES)
    half.compute_at(out, c).vectorize(c).reorder(c, i, j).unroll(i).unroll(j)
    return out, [kernel]
