"""A scene through a model, window by window, with no seams and no change to what is nodata."""

import math
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import torch

from mfcn.engines.memory import peak_bytes
from mfcn.engines.model import Model
from mfcn.engines.tiles import Box, Tile, tiles
from mfcn.imaging.resize import resize
from mfcn.imaging.values import fill_gaps, repeated, require_declared_fill, to_dtype
from mfcn.scenes.scene import Scene
from mfcn.support.errors import NotFiniteError
from mfcn.support.threads import map_ahead

WINDOW_BYTES = 500 << 20
TILE_STEP = 64
MARGINS_PER_TILE = 32  # beyond this, a larger tile saves less overlap than it loses in cache
PROBE = 32


@dataclass
class Window:
    tile: Tile
    filled: np.ndarray | None  # with the margin, and its gaps filled; None where the tile is empty
    pixels: np.ndarray  # without the margin, as stored
    valid: np.ndarray
    mask: np.ndarray | None  # the raster's own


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


def largest_tile(model: Model, scene: Scene, bands: int) -> int:
    """The side of the windows in which `scene` fits memory, for an output of so many `bands`."""
    if max(scene.shape[1:]) <= 4 * TILE_STEP:
        return 4 * TILE_STEP
    if model.runs_in_strips:
        per_pixel = 48.0 * model.scale**2  # a few float copies of the output
    elif not model.engine.is_torch:  # its memory cannot be seen
        per_pixel = 1024 * model.scale**2
    else:
        probe = torch.zeros(1, model.contract.takes_bands or 3, PROBE, PROBE, device=model.runtime.device)
        enlarge = model.enlarge_planes if model.contract.takes_bands else model.enlarge_rgb
        per_pixel = peak_bytes(lambda: enlarge(probe), model.runtime.device) / PROBE**2
    per_pixel += model.scale**2 * (4 * bands * scene.dtype.itemsize + (0 if scene.is_rgb else 24))
    side = min(math.isqrt(int(WINDOW_BYTES / per_pixel)), model.tile or 1024) - 2 * model.radius
    side = min(side, max(MARGINS_PER_TILE * model.radius, 4 * TILE_STEP))
    return max(side // TILE_STEP * TILE_STEP, TILE_STEP)


class Enlarger:
    """`scene` through `model`, in windows of `tile` pixels a side."""

    def __init__(self, model: Model, scene: Scene, tile: int) -> None:
        self.model, self.scene, self.scale, self.tile = model, scene, model.scale, tile
        self.margin = model.radius if max(scene.shape[1:]) > tile else 0
        self.stretches = scene.stretches
        bits = scene.description.bits if scene.description else 0
        self.highest = 2 ** (bits - (scene.dtype.kind == "i")) - 1 if bits else math.inf

    def _read(self, tile: Tile) -> Window:
        _, height, width = self.scene.shape
        pixels, valid = self.scene.read(tile.outer)
        for index in range(len(pixels)) if self.margin and self.scene.dtype != np.uint8 else ():
            require_declared_fill(pixels[index][valid[index]], index + 1)  # the survey saw only a sample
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

    @torch.inference_mode()
    def _bands(self, window: Window, filled: np.ndarray) -> Iterator[np.ndarray]:
        scene, inner = self.scene, window.tile.kept(self.scale)
        first = 3 if scene.is_rgb and not self.model.contract.takes_bands else 0  # that is not enlarged as colour
        if first:
            low = torch.from_numpy(np.array(filled[:3]))[None].to(self.model.runtime.device)
            rgb = self.model.enlarge_rgb(low)[0, :, *inner]
            _require_finite(bool(rgb.sum().isfinite()), window.tile.inner)
            yield from rgb.add_(0.5).clamp_(0, min(self.highest, 255)).byte().cpu().numpy()
        data = [index for index in range(first, len(filled)) if index != scene.alpha]
        enlarged = self.model.enlarge_bands(filled[data], [self.stretches[index] for index in data])
        for index in range(first, len(filled)):
            if index == scene.alpha:
                smooth = resize(torch.from_numpy(filled[index].astype(np.float64)), self.scale).numpy()
                values = smooth.clip(filled[index].min(), filled[index].max())[inner]
            else:
                values = next(enlarged)[inner]
                _require_finite(bool(np.isfinite(values).all()), window.tile.inner)
            # A file that breaks its own stated depth is not held to it.
            is_bounded = self.highest < math.inf and filled[index].max() <= self.highest
            yield to_dtype(np.minimum(values, self.highest) if is_bounded else values, scene.dtype)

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

    def windows(self, area: Box, ratio: int) -> Generator[tuple[Window, np.ndarray]]:
        """Each window that touches `area`, whose grid is `ratio` times as fine, with its enlargement."""
        every = tiles(*self.scene.shape[1:], self.tile, self.margin)
        wanted = (tile for tile in every if tile.inner.scaled(ratio).overlap(area))
        with closing(map_ahead(self._read, wanted, ahead=1)) as windows:  # the next is read meanwhile
            for window in windows:
                with self.model.engine.running():
                    pixels = self._enlarge(window)
                yield window, pixels


def _require_finite(is_finite: bool, corner: Box) -> None:
    if not is_finite:
        raise NotFiniteError(f"The model gave NaN or infinity near row {corner.top}, column {corner.left}.")
