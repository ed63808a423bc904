"""Enlarging an array or a file."""

from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import ArrayLike

from mfcn.engines.model import Model
from mfcn.imaging import rasters
from mfcn.imaging.pictures import SUFFIXES, TIFF_SUFFIXES, Picture, read_picture, write_picture
from mfcn.scenes.enlarger import Enlarger
from mfcn.scenes.geotiff import GDAL_CACHE_BYTES, write_geotiff
from mfcn.scenes.scene import Scene
from mfcn.support.errors import InputError, unknown
from mfcn.support.progress import progress_bar

MAX_WHOLE_PIXELS = 150_000_000  # of an output that must be held in memory to be encoded
LONGEST_SIDE = {"WEBP": 16_383, "JPEG": 65_500}


def needs_geotiff(source: Path) -> bool:
    """Whether a picture has a world file or the like."""
    with rasters.open_raster(source) as raster:
        return rasters.is_georeferenced(raster)


def _require_format_holds(picture: Picture, scale: int, source: Path, target: Path) -> None:
    driver = rasters.DRIVERS.get(target.suffix.lower(), "TIFF")
    bands, height, width = picture.pixels.shape
    fits_png = driver == "PNG" and picture.pixels.dtype == np.uint16 and bands in (1, 3)
    losses = {
        f"{bands} bands of {picture.pixels.dtype}": not (picture.is_8bit_colour or fits_png or driver == "TIFF"),
        "transparency": picture.alpha is not None and driver in ("JPEG", "BMP"),
        "nodata": picture.valid is not None,
        f"{width * scale}×{height * scale} pixels": height * width * scale**2 > MAX_WHOLE_PIXELS
        or max(height, width) * scale > LONGEST_SIDE.get(driver, MAX_WHOLE_PIXELS),
    }
    if lost := [what for what, is_lost in losses.items() if is_lost]:
        raise InputError(f"{target.name} cannot hold what {source.name} needs: {', '.join(lost)}. Write a .tif.")


class Upscaler:
    """A model at one scale. Call it on an H×W or H×W×C array of any numeric type."""

    def __init__(self, model: Model, tile: int | None = None) -> None:
        self.model, self.tile, self.scale = model, tile, model.scale

    def __call__(self, image: ArrayLike, nodata: float | None = None) -> np.ndarray:
        array = np.asarray(image)
        if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "uif":
            raise InputError(f"Expected an H×W or H×W×C array of numbers, not {array.dtype} of shape {array.shape}.")
        if array.ndim == 3 and array.shape[0] <= 4 < min(array.shape[1:]) and array.shape[2] > 16:
            raise InputError(f"An array of shape {array.shape} looks like C×H×W; pass it as H×W×C.")
        scene = Scene.of_picture(Picture(np.atleast_3d(array).transpose(2, 0, 1)), nodata)
        output = Enlarger(self.model, scene, self.tile).whole().transpose(1, 2, 0)
        return np.ascontiguousarray(output if array.ndim == 3 else output[..., 0])

    def _picture(self, source: Path, target: Path, quiet: bool) -> None:
        picture = read_picture(source)
        _require_format_holds(picture, self.scale, source, target)
        with progress_bar(source.name, picture.pixels[0].size, hidden=quiet) as bar:
            pixels = Enlarger(self.model, Scene.of_picture(picture), self.tile).whole(bar.advance)
        bands = len(picture.pixels)
        alpha = None if picture.alpha is None else pixels[bands]
        write_picture(target, Picture(pixels[:bands], None, alpha, picture.metadata))

    def file(self, source: Path, target: Path, *, cog: bool = False, quiet: bool = False) -> None:
        """Write `target`, in the format that its extension names."""
        suffix = target.suffix.lower()
        if suffix not in SUFFIXES:
            raise unknown("output extension", suffix, sorted(SUFFIXES))
        with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES), rasters.open_raster(source) as raster:
            rasters.refuse_categories(raster)
            is_placed = rasters.is_georeferenced(raster)
            if (is_placed or cog) and suffix not in TIFF_SUFFIXES:
                reason = f"{source.name} is georeferenced" if is_placed else "--cog makes a GeoTIFF"
                raise InputError(f"{reason}, which {target.name} cannot be. Write a .tif.")
            is_large = raster.width * raster.height * self.scale**2 > MAX_WHOLE_PIXELS
            is_upright = raster.tags().get("EXIF_Orientation", "1") == "1"
            streams = is_placed or (is_upright and (cog or is_large or raster.driver == "GTiff"))
            if suffix in TIFF_SUFFIXES and streams and not rasters.has_palette(raster):
                with progress_bar(source.name, raster.width * raster.height, hidden=quiet) as bar:
                    enlarger = Enlarger(self.model, Scene.of_raster(raster), self.tile)
                    return write_geotiff(enlarger, target, cog, bar.advance)
        if cog:
            raise InputError(f"{source.name} is a palette or rotated picture; enlarge it without --cog.")
        self._picture(source, target, quiet)
