"""A whole scene as a data set of tiles."""

import math
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from mfcn.imaging.pictures import read_picture
from mfcn.imaging.rasters import open_raster
from mfcn.support.errors import InputError

LARGEST_TILE = 240  # a multiple of every usual scale
SMALLEST_TILE = 96
LEAST_VALID_SHARE = 0.9


def cut_scene(path: Path, most: int) -> dict[str, Window]:
    """Up to `most` tiles of a grid, drawn with a fixed seed from those that hold data and are not flat."""
    with open_raster(path) as raster:
        height, width = raster.shape
    side = min(max(math.isqrt(height * width // most) // 12 * 12, SMALLEST_TILE), LARGEST_TILE, height, width)
    columns = width // side
    chosen = {}
    for index in np.random.default_rng(0).permutation(height // side * columns).tolist():
        window = Window(index % columns * side, index // columns * side, side, side)
        picture = read_picture(path, window)
        visible = picture.visible()
        if (visible is None or visible.mean() >= LEAST_VALID_SHARE) and np.ptp(picture.pixels, axis=(1, 2)).any():
            chosen[f"row{window.row_off:06}_col{window.col_off:06}"] = window
        if len(chosen) == most:
            break
    if not chosen:
        raise InputError(f"{path} has no {side}×{side} tile that is {LEAST_VALID_SHARE:.0%} valid and not flat.")
    return dict(sorted(chosen.items()))
