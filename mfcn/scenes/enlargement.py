"""What a writer gets: one scene, or several stacked as bands, enlarged over the whole or within bounds."""

import functools
import math
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mfcn.engines.model import Model
from mfcn.engines.tiles import Box
from mfcn.imaging.values import repeated
from mfcn.scenes.enlarger import Enlarger, largest_tile
from mfcn.scenes.scene import Scene
from mfcn.support.errors import InputError

Bounds = Sequence[float]  # west, south, east, north
ON_AN_EDGE = 1e-4  # of a pixel


class Piece(NamedTuple):
    box: Box  # in the output
    pixels: np.ndarray
    mask: np.ndarray | None


def _area(scene: Scene, bounds: Bounds) -> Box:
    """The pixels that `bounds` touch."""
    if len(bounds) != 4 or not all(map(math.isfinite, bounds)) or bounds[0] >= bounds[2] or bounds[1] >= bounds[3]:
        raise InputError(f"The bounds must be WEST SOUTH EAST NORTH, with west < east and south < north, not {bounds}.")
    if not scene.description or scene.description.transform.is_identity:
        raise InputError("--bounds needs a scene with a geotransform.")
    transform, (_, height, width) = scene.description.transform, scene.shape
    columns, rows = zip(*(~transform @ (x, y) for x in bounds[::2] for y in bounds[1::2]), strict=True)
    first = (math.floor(min(edges) + ON_AN_EDGE) for edges in (rows, columns))
    last = (math.ceil(max(edges) - ON_AN_EDGE) for edges in (rows, columns))
    if area := Box(*first, *last).overlap(scene.box):
        return area
    (left, top), (right, bottom) = transform @ (0, 0), transform @ (width, height)
    raise InputError(
        f"The bounds lie outside the scene, which runs from ({left:.10g}, {bottom:.10g}) to ({right:.10g}, "
        f"{top:.10g}) in {scene.description.crs or 'its own units'}. Give them in that system."
    )


def _ratio(name: str, scene: Scene, finest: Scene) -> int:
    """How many times coarser `scene` is, once it is known that the two can be bands of one file."""
    ours, theirs = scene.description, finest.description
    assert ours and theirs
    ratio = round(finest.shape[2] / scene.shape[2])
    shift = ~theirs.transform @ ours.transform
    is_aligned = ours.transform.is_identity == theirs.transform.is_identity and (
        ours.transform.is_identity or shift.almost_equals(shift.scale(ratio), 0.01 / max(scene.shape[1:]) + 1e-6)
    )
    differences = {
        "CRS": ours.crs != theirs.crs,
        "extent or grid": (scene.shape[1] * ratio, scene.shape[2] * ratio) != finest.shape[1:] or not is_aligned,
        "data type": scene.dtype != finest.dtype,
        "nodata": str(scene.nodata) != str(finest.nodata),
        "colour model": ours.is_white_zero != theirs.is_white_zero,
    }
    if found := [what for what, differs in differences.items() if differs]:
        raise InputError(f"{name} cannot be stacked with the finest input: they differ in {' and '.join(found)}.")
    if scene.alpha is not None or scene.read_mask:
        raise InputError(f"{name} has transparency or a mask, which would apply to every band of a stack.")
    return ratio


def _read_stacked(scenes: Sequence[Scene], box: Box) -> tuple[np.ndarray, np.ndarray]:
    pixels, valid = zip(*(scene.read(box) for scene in scenes), strict=True)
    return np.concatenate(pixels), np.concatenate(valid)


class Enlargement:
    """`scenes` by name, as the bands of one output that is `scale` times as fine as the finest of them.

    `model_at(factor)` gives the model for each. Windows always lie on the whole scene's grid, so an area within
    `bounds` has the very pixels that it has in the whole.
    """

    def __init__(
        self,
        scenes: dict[str, Scene],
        model_at: Callable[[int], Model],
        scale: int,
        tile: int | None = None,
        bounds: Bounds | None = None,
    ) -> None:
        finest = max(scenes.values(), key=lambda scene: scene.shape[2])
        self.ratios = [_ratio(*named, finest) for named in scenes.items()] if len(scenes) > 1 else [1]
        self.scale, self.scene = scale, finest
        if len(scenes) > 1 and finest.description:
            bands = sum(scene.shape[0] for scene in scenes.values())
            described = {name: scene.description for name, scene in scenes.items() if scene.description}
            shape, description = (bands, *finest.shape[1:]), finest.description.stacked(described)
            self.scene = replace(finest, shape=shape, is_rgb=False, description=description)
        if is_joint := len(scenes) > 1 and model_at(scale).contract.takes_bands:
            if set(self.ratios) != {1}:
                raise InputError("This network takes all bands at once, so they must have one resolution.")
            self.scene.read_stored = functools.partial(_read_stacked, list(scenes.values()))
        self.area = finest.box if bounds is None else _area(finest, bounds)
        sources = [(self.scene, 1)] if is_joint else zip(scenes.values(), self.ratios, strict=True)
        parts = [(model_at(scale * ratio), scene, ratio) for scene, ratio in sources]
        for model, scene, _ in parts:
            model.expect(math.prod(self.scene.shape[1:] if scene.is_rgb else self.scene.shape))
        if tile is not None and tile < 1:
            raise InputError(f"A tile of {tile} pixels is impossible.")
        step = math.lcm(*(model.tile_step * ratio for model, _, ratio in parts))
        wanted = tile or min(largest_tile(model, scene, self.scene.shape[0]) * ratio for model, scene, ratio in parts)
        self.tile = math.ceil(wanted / step) * step
        self._parts = [(Enlarger(model, scene, self.tile // ratio), ratio) for model, scene, ratio in parts]
        self.sources = list(scenes.values())

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of the output."""
        top, left, bottom, right = self.area.scaled(self.scale)
        return self.scene.shape[0], bottom - top, right - left

    def sample(self, ratio: int) -> Box:
        """A window in the middle of the area, in the pixels of a source that is `ratio` times as coarse."""
        top, left, bottom, right = self.area
        row, column, height, width = (top + bottom) // 2, (left + right) // 2, *self.scene.shape[1:]
        return Box(*(edge // ratio for edge in Box(row, column, row, column).grown(128 * ratio, height, width)))

    def __iter__(self) -> Generator[Piece]:
        with ExitStack() as stack:
            streams = [stack.enter_context(closing(each.windows(self.area, ratio))) for each, ratio in self._parts]
            for results in zip(*streams, strict=True):
                window = results[self.ratios.index(1)][0]
                wanted = window.tile.inner.overlap(self.area)
                assert wanted
                kept = wanted.within(window.tile.inner)
                parts = [pixels[:, *kept.scaled(self.scale).slices] for _, pixels in results]
                pixels = np.ascontiguousarray(parts[0]) if len(parts) == 1 else np.concatenate(parts)
                mask = None if window.mask is None else repeated(window.mask[kept.slices], self.scale)
                yield Piece(wanted.within(self.area).scaled(self.scale), pixels, mask)

    def whole(self, advance: Callable[[int], None] = lambda pixels: None) -> np.ndarray:
        """The output as one array. `advance` is told how many of its pixels each window adds."""
        output = np.empty(self.shape, self.scene.dtype)
        for piece in self:
            output[:, *piece.box.slices] = piece.pixels
            advance(piece.box.area)
        return output
