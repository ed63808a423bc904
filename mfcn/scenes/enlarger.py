"""A scene through a model, window by window, with no seams and no change to what is nodata."""

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import torch

from mfcn.engines.memory import peak_bytes
from mfcn.engines.model import Model
from mfcn.engines.tiles import Box, Tile, tiles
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
    tile: Tile
    filled: np.ndarray | None  # with the margin, and its gaps filled; None where the tile is empty
    pixels: np.ndarray  # without the margin, as stored
    valid: np.ndarray
    mask: np.ndarray | None  # the raster's own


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
        model.expect(math.prod(scene.shape[1:] if scene.is_rgb else scene.shape))
        multiple = model.contract.size_multiple
        self.tile = math.ceil((tile or self._largest_tile()) / multiple) * multiple
        self.margin = model.radius if max(scene.shape[1:]) > self.tile else 0
        self.stretches = scene.stretches()

    def _largest_tile(self) -> int:
        model, (bands, height, width) = self.model, self.scene.shape
        if max(height, width) <= 2 * TILE_STEP:
            return 2 * TILE_STEP
        if model.runs_in_strips:
            per_pixel = 48.0 * self.scale**2  # a few float copies of the output
        elif not model.engine.is_torch:  # its memory cannot be seen
            per_pixel = 1024 * self.scale**2
        else:
            probe = torch.zeros(1, 3, PROBE, PROBE, device=model.runtime.device)
            per_pixel = peak_bytes(lambda: model.enlarge_rgb(probe), model.runtime.device) / PROBE**2
        per_pixel += self.scale**2 * (4 * bands * self.scene.dtype.itemsize + (0 if self.scene.is_rgb else 24))
        side = min(math.isqrt(int(WINDOW_BYTES / per_pixel)), model.tile or 1024) - 2 * model.radius
        side = min(side, max(MARGINS_PER_TILE * model.radius, 4 * TILE_STEP))
        return max(side // TILE_STEP * TILE_STEP, TILE_STEP)

    def _read(self, tile: Tile) -> Window:
        _, height, width = self.scene.shape
        pixels, valid = self.scene.read(tile.outer)
        inner = (slice(None), *tile.kept())
        filled: np.ndarray | None = pixels
        if not valid[inner].any():
            filled = None
        elif not valid.all():
            # A gap in the margin must be filled as it is in the neighbouring tile, so look further still.
            wider = tile.outer.grown(math.ceil(self.margin * math.sqrt(2)), height, width)
            filled = fill_gaps(*self.scene.read(wider))[:, *tile.outer.within(wider).slices]
        mask = self.scene.read_mask(tile.inner) if self.scene.read_mask else None
        return Window(tile, filled, pixels[inner], valid[inner], mask)

    def _bands(self, window: Window, filled: np.ndarray) -> Iterator[np.ndarray]:
        scene, inner = self.scene, window.tile.kept(self.scale)
        if scene.is_rgb:
            low = torch.from_numpy(np.array(filled[:3]))[None].to(self.model.runtime.device)
            rgb = self.model.enlarge_rgb(low)[0, :, *inner]
            _require_finite(bool(rgb.sum().isfinite()), window.tile.inner)
            yield from quantise(rgb).byte().cpu().numpy()
        for index in range(3 if scene.is_rgb else 0, len(filled)):
            if index == scene.alpha:
                smooth = resize(torch.from_numpy(filled[index].astype(np.float64)), self.scale).numpy()
                values = smooth.clip(filled[index].min(), filled[index].max())[inner]
            else:
                values = self.model.enlarge_band(filled[index], self.stretches[index])[inner]
                _require_finite(bool(np.isfinite(values).all()), window.tile.inner)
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

    def __iter__(self) -> Generator[tuple[Window, np.ndarray], None, None]:
        """Each window with its enlargement. The next is read meanwhile."""
        with closing(map_ahead(self._read, tiles(*self.scene.shape[1:], self.tile, self.margin), ahead=1)) as windows:
            for window in windows:
                yield window, self._enlarge(window)

    def whole(self, advance: Callable[[int], None] = lambda pixels: None) -> np.ndarray:
        bands, height, width = self.scene.shape
        output = np.empty((bands, height * self.scale, width * self.scale), self.scene.dtype)
        for window, pixels in self:
            output[:, *window.tile.inner.scaled(self.scale).slices] = pixels
            advance(window.tile.inner.area)
        return output


def _require_finite(is_finite: bool, corner: Box) -> None:
    if not is_finite:
        raise ModelError(f"The model gave NaN or infinity near row {corner.top}, column {corner.left}.")
