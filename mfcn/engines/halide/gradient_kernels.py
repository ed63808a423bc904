"""The kernels that give the gradients of weights. Each task sums its own share of the tiles, in a fixed order."""

from collections.abc import Sequence
from typing import Any

import halide as hl

from mfcn.engines.halide.kernels import (
    Expr,
    Loops,
    Machine,
    Pipeline,
    Tiles,
    b,
    c,
    dense,
    group,
    i,
    into_domain,
    j,
    lane,
    rest,
    separable,
    t,
    transformed_tiles,
)
from mfcn.engines.halide.maps import TILE

BLOCK = 24  # tiles
k, task = hl.Var("k"), hl.Var("task")  # the channel that is not along the vectors


def _gradient_into_domain(g: Sequence[Expr]) -> list[Expr]:
    """The transpose of `out_of_domain`."""
    even, odd, even_far, odd_far = g[0] + g[2], g[1] + g[3], g[0] + 4 * g[2], 2 * g[1] + 8 * g[3]
    return [g[0], even + odd, even - odd, even_far + odd_far, even_far - odd_far, g[3]]


def _kernel_out_of_domain(m: Sequence[Expr]) -> list[Expr]:
    """The transpose of the kernel's transform."""
    near, far = (m[1] + m[2]) / -6, m[3] + m[4]
    return [m[0] / 4 + near + far / 24, (m[2] - m[1]) / 6 + (m[3] - m[4]) / 12, near + far / 6 + m[5]]


def _summed_by_task(machine: Machine, tiles: Tiles, sums: Any, across: int, down: int) -> tuple[Any, Any, Any]:
    """`sums` of each block, added up for each task, and scheduled; the loops over blocks and over registers."""
    share = (tiles.blocks + tiles.tasks - 1) / tiles.tasks
    block, out = hl.RDom([(0, share)]).x, hl.Func()
    out[c, k, i, j, task] = hl.f32(0)
    out[c, k, i, j, task] += sums[c, k, i, j, task * share + block]
    width, height = machine.block(across)
    out.bound(c, 0, across).bound(k, 0, down).vectorize(c, machine.lanes).parallel(task)
    out.output_buffer().dim(0).set_bounds(0, across).dim(1).set_bounds(0, down).set_stride(across)
    stage = (
        out.update()
        .split(c, group, c, width)
        .split(k, k, rest, max(rows for rows in range(1, height + 1) if down % rows == 0))
    )
    stage.reorder(c, rest, k, group, i, j, block, task).vectorize(c, machine.lanes).unroll(c).unroll(rest).parallel(
        task
    )
    sums.compute_at(out, k).vectorize(c, machine.lanes).unroll(c).unroll(k)
    return out, Loops(hl.LoopLevel(out, task), hl.LoopLevel(out, block)), sums.update()


def _real_gradient(tiles: Tiles, gradient: Any, x: Expr, y: Expr, tile: Expr) -> Expr:
    """Zero for the tiles that only fill up the last blocks."""
    return hl.select(b * tiles.block + tile < tiles.count, gradient[c, tiles.pixel(x, y, tile)], 0)


def define_winograd_gradient(machine: Machine, inputs: int, outputs: int) -> Pipeline:
    """A pipeline from a convolution's input and its output's gradient to tasks × 6 × 6 × outputs × inputs."""
    tiles, image, gradient = (
        Tiles(BLOCK),
        dense(2, inputs),
        dense(2, outputs),
    )
    pixels = separable(lambda x, y: image[c, tiles.pixel(x - 1, y - 1)], into_domain, 6)
    errors = separable(lambda x, y: _real_gradient(tiles, gradient, x, y, t), _gradient_into_domain, TILE)
    tile, sums = hl.RDom([(0, tiles.block)]).x, hl.Func()
    sums[c, k, i, j, b] = hl.f32(0)
    sums[c, k, i, j, b] += pixels[1][c, i, j, tile, b] * errors[1][k, i, j, tile, b]
    out, loops, stage = _summed_by_task(machine, tiles, sums, inputs, outputs)
    out.bound(i, 0, 6).bound(j, 0, 6)
    stage.reorder(c, k, tile).vectorize(c, machine.lanes).unroll(c).unroll(k)
    transformed_tiles(machine, pixels, loops, inputs)
    transformed_tiles(machine, errors, loops, outputs)
    return out, [*tiles.arguments, image, gradient]


def define_direct_gradient(machine: Machine, inputs: int, outputs: int, side: int) -> Pipeline:
    """The same to tasks × side × side × inputs × outputs. With no `inputs`, it is the gradient of the bias."""
    tiles, image, gradient = Tiles(4), dense(2, inputs or 1), dense(2, outputs)
    at, sums = hl.RDom([(0, TILE), (0, TILE), (0, tiles.block)]), hl.Func()
    at.where(b * tiles.block + at.z < tiles.count)
    read = image[k, tiles.pixel(at.x + i - side // 2, at.y + j - side // 2, at.z)] if inputs else hl.f32(1)
    sums[c, k, i, j, b] = hl.f32(0)
    sums[c, k, i, j, b] += gradient[c, tiles.pixel(at.x, at.y, at.z)] * read
    out, _, stage = _summed_by_task(machine, tiles, sums, outputs, inputs or 1)
    stage.reorder(c, k, at.x, at.y, at.z).vectorize(c, machine.lanes).unroll(c).unroll(k).unroll(at.x)
    return out, [*tiles.arguments, image, gradient] if inputs else [*tiles.arguments, gradient]


def define_kernel_gradient(machine: Machine) -> Pipeline:
    """A pipeline from the result of `define_winograd_gradient` to outputs × 3 × 3 × inputs."""
    shares, total, out = dense(5), hl.Func(), hl.Func()
    each = hl.RDom([(0, shares.dim(4).extent())]).x
    total[c, k, i, j] = hl.f32(0)
    total[c, k, i, j] += shares[c, k, i, j, each]
    half, whole = separable(lambda x, y: total[c, t, x, y], _kernel_out_of_domain, 6)
    out[c, i, j, t] = whole[c, i, j, t, 0]
    out.bound(i, 0, 3).bound(j, 0, 3).split(c, c, lane, machine.lanes).reorder(lane, j, i, c, t)
    out.vectorize(lane).unroll(j).unroll(i).parallel(t, 16)
    half.compute_at(out, c).vectorize(c).reorder(c, i, j).unroll(i).unroll(j)
    total.compute_at(out, c).vectorize(c).unroll(i).unroll(j).update().reorder(c, i, each).vectorize(c).unroll(i)
    return out, [shares]
