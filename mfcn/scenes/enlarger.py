"""A scene through a model, window by window, with no seams and no change to what is nodata."""

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import torch

from mfcn.engines.memory import peak_bytes
from mfcn.engines.model import Model
from mfcn.engines.tiles import Box, tiles
from mfcn.imaging.resize import quantise, resize
from mfcn.imaging.values import fill_gaps, to_dtype
from mfcn.scenes.scene import Scene
from mfcn.support.errors import InputError, ModelError
from mfcn.support.threads import map_ahead

WINDOW_BYTES = 500 << 20
TILE_STEP = 64
MARGINS_PER_TILE = 40  # beyond this, a larger tile saves less overlap than it loses in cache
PROBE = 32


@dataclass
class Window:
    tile: Box
    outer: Box  # the tile and its margin
    filled: np.ndarray | None  # of `outer`; None where the tile is empty
    pixels: np.ndarray  # of `tile`, as stored
    valid: np.ndarray


def repeated(pixels: np.ndarray, scale: int) -> np.ndarray:
    return pixels.repeat(scale, -1).repeat(scale, -2)


def _step_off(values: np.ndarray, nodata: float, sides: np.ndarray) -> None:
    """Move values that landed on nodata one step towards `sides`, the valid pixels they came from."""
    if (landed := values == nodata).any():
        towards = sides[landed]
        if values.dtype.kind == "f":
            # GDAL takes floats within a few steps of nodata for nodata.
            step = max(abs(nodata) * 1e-5, float(np.finfo(values.dtype).tiny))
            values[landed] = nodata + np.where(towards > nodata, step, -step)
        else:
            values[landed] = np.where(towards > nodata, nodata + 1, nodata - 1)


class Enlarger:
    def __init__(self, model: Model, scene: Scene, tile: int | None = None) -> None:
        if tile is not None and tile < 1:
            raise InputError(f"A tile of {tile} pixels is impossible.")
        self.model, self.scene, self.scale = model, scene, model.scale
        multiple = model.contract.size_multiple
        self.tile = math.ceil((tile or self._largest_tile()) / multiple) * multiple
        self.stretches = scene.stretches()

    def _largest_tile(self) -> int:
        model, (bands, height, width) = self.model, self.scene.shape
        if max(height, width) <= 2 * TILE_STEP:
            return 2 * TILE_STEP
        per_pixel: float
        if model.runs_in_strips:
            per_pixel = 48 * self.scale**2  # a few float copies of the output
        elif hasattr(model.network, "foreign_engine"):  # its memory cannot be seen
            per_pixel = 1024 * self.scale**2
        else:
            probe = torch.zeros(1, 3, PROBE, PROBE, device=model.runtime.device)
            per_pixel = peak_bytes(lambda: model.enlarge_rgb(probe), model.runtime.device) / PROBE**2
        per_pixel += self.scale**2 * (4 * bands * self.scene.dtype.itemsize + 24 * (not self.scene.is_rgb))
        side = min(math.isqrt(int(WINDOW_BYTES / per_pixel)), model.tile or 1024) - 2 * model.radius
        side = min(side, max(MARGINS_PER_TILE * model.radius, 4 * TILE_STEP))
        return max(side // TILE_STEP * TILE_STEP, TILE_STEP)

    def _read(self, tile: Box) -> Window:
        _, height, width = self.scene.shape
        is_whole = tile.area == height * width
        outer = tile if is_whole else tile.grown(self.model.radius, height, width)
        pixels, valid = self.scene.read(outer)
        inner = (slice(None), *tile.within(outer).slices)
        filled: np.ndarray | None = pixels
        if not valid[inner].any():
            filled = None
        elif not valid.all():
            # A gap in the margin must be filled as it is in the neighbouring tile, so look further still.
            wider = tile if is_whole else outer.grown(math.ceil(self.model.radius * math.sqrt(2)), height, width)
            filled = fill_gaps(*self.scene.read(wider))[:, *outer.within(wider).slices]
        return Window(tile, outer, filled, pixels[inner], valid[inner])

    def _bands(self, window: Window, filled: np.ndarray) -> Iterator[np.ndarray]:
        scene, inner = self.scene, window.tile.within(window.outer).scaled(self.scale).slices
        if scene.is_rgb:
            low = torch.from_numpy(np.array(filled[:3]))[None].to(self.model.runtime.device)
            rgb = self.model.enlarge_rgb(low)[0, :, *inner]
            _require_finite(bool(rgb.sum().isfinite()), window)
            yield from quantise(rgb).byte().cpu().numpy()
        for index in range(3 * scene.is_rgb, len(filled)):
            if index == scene.alpha:
                smooth = resize(torch.from_numpy(filled[index].astype(np.float64)), self.scale).numpy()
                values = smooth.clip(filled[index].min(), filled[index].max())[inner]
            else:
                values = self.model.enlarge_band(filled[index], self.stretches[index])[inner]
                _require_finite(bool(np.isfinite(values).all()), window)
            yield to_dtype(values, scene.dtype)

    def _enlarge(self, window: Window) -> np.ndarray:
        if window.filled is None:
            return repeated(window.pixels, self.scale)
        output = np.stack(list(self._bands(window, window.filled)))
        nodata = self.scene.nodata
        for index, (band, stored, valid) in enumerate(zip(output, window.pixels, window.valid, strict=True)):
            if nodata is not None and index != self.scene.alpha:
                _step_off(band, nodata, repeated(stored, self.scale))
            if not valid.all():
                np.copyto(band, repeated(stored, self.scale), where=repeated(~valid, self.scale))
        return output

    def __iter__(self) -> Generator[tuple[Box, np.ndarray], None, None]:
        """Each tile, in input pixels, with its enlargement. The next is read meanwhile."""
        _, height, width = self.scene.shape
        if max(height, width) > self.tile:
            _ = self.model.radius  # measured here, not in the reading thread
        with closing(map_ahead(self._read, tiles(height, width, self.tile), ahead=1)) as windows:
            for window in windows:
                yield window.tile, self._enlarge(window)

    def whole(self, advance: Callable[[int], None] = lambda pixels: None) -> np.ndarray:
        bands, height, width = self.scene.shape
        output = np.empty((bands, height * self.scale, width * self.scale), self.scene.dtype)
        for tile, pixels in self:
            output[:, *tile.scaled(self.scale).slices] = pixels
            advance(tile.area)
        return output


def _require_finite(is_finite: bool, window: Window) -> None:
    if not is_finite:
        raise ModelError(f"The model gave NaN or infinity near row {window.tile.top}, column {window.tile.left}.")
