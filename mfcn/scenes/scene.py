"""What the enlarger needs to know of an image, in memory or on disk."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from rasterio.windows import Window

from mfcn.engines.tiles import Box
from mfcn.imaging import rasters
from mfcn.imaging.pictures import Picture
from mfcn.imaging.values import Stretch
from mfcn.scenes.description import RED_GREEN_BLUE, Description
from mfcn.scenes.survey import all_windows, fit_stretches, survey_windows


def as_window(box: Box) -> Window:
    return Window.from_slices(*box.slices)


@dataclass
class Scene:
    shape: tuple[int, int, int]  # bands, alpha included; height; width
    dtype: np.dtype
    read_stored: Callable[[Box], tuple[np.ndarray, np.ndarray]]  # pixels, and where they are valid
    is_rgb: bool
    alpha: int | None = None
    nodata: float | None = None
    description: Description | None = None  # of a scene from a raster
    read_mask: Callable[[Box], np.ndarray] | None = None  # where the raster stores a mask of its own

    @classmethod
    def of_picture(cls, picture: Picture, nodata: float | None = None) -> Self:
        pixels = picture.pixels if picture.alpha is None else np.concatenate([picture.pixels, picture.alpha[None]])

        def read(box: Box) -> tuple[np.ndarray, np.ndarray]:
            part = pixels[:, *box.slices]
            valid = np.isfinite(part) & (True if nodata is None else part != nodata)
            return part, valid if picture.valid is None else valid & picture.valid[:, *box.slices]

        alpha = None if picture.alpha is None else len(picture.pixels)
        is_rgb = pixels.dtype == np.uint8 and len(picture.pixels) == 3
        return cls((len(pixels), pixels.shape[1], pixels.shape[2]), pixels.dtype, read, is_rgb, alpha, nodata)

    @classmethod
    def of_raster(cls, raster: rasters.Raster) -> Self:
        dtype, alpha = np.dtype(raster.dtypes[0]), rasters.alpha_band(raster)
        is_rgb = (
            dtype == np.uint8 and raster.colorinterp[:3] == RED_GREEN_BLUE and raster.count == 3 + (alpha is not None)
        )
        shape = (raster.count, *raster.shape)
        scene = cls(shape, dtype, lambda box: rasters.read_window(raster, as_window(box)), is_rgb, alpha, raster.nodata)
        scene.description = Description(raster)
        if rasters.has_stored_mask(raster):
            scene.read_mask = lambda box: raster.read_masks(1, window=as_window(box))
        return scene

    def read(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        pixels, valid = self.read_stored(box)
        if self.alpha is not None:
            valid[self.alpha] = True
            valid &= pixels[self.alpha] > 0
        return pixels, valid

    @property
    def box(self) -> Box:
        return Box(0, 0, *self.shape[1:])

    @functools.cached_property
    def stretches(self) -> list[Stretch]:
        """One for each band. It depends on the scene alone, and not on which part of it is enlarged."""
        bands, height, width = self.shape
        if self.dtype == np.uint8:
            return [Stretch.fit(np.empty(0, np.uint8))] * bands
        found = fit_stretches(map(self.read, survey_windows(height, width)))
        if not all(found):  # the data lies between the windows, if there is any
            found = fit_stretches(map(self.read, all_windows(height, width)))
        return [stretch or Stretch(0, 0) for stretch in found]
