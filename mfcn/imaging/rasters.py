"""Reading rasters through GDAL: which bands are data, and which pixels are valid."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NodataShadowWarning, NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from mfcn.support.errors import InputError

Raster = Any  # rasterio ships no types
DRIVERS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP", ".bmp": "BMP"}

# Plain pictures are expected here. `catch_warnings` is not safe in the threads that decode them.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)
warnings.filterwarnings("ignore", category=NodataShadowWarning)


@contextmanager
def naming_damage(path: Path | str) -> Iterator[None]:
    try:
        yield
    except RasterioError as error:
        raise InputError(f"{path} cannot be read as an image: {error.__cause__ or error}") from error


def open_raster(path: Path) -> Raster:
    """`path` opened by GDAL for reading."""
    # Picture formats only: a VRT under another name could point at any file or address.
    with naming_damage(path), rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN=True):
        raster = rasterio.io.DatasetReader(path.absolute(), driver=["GTiff", *DRIVERS.values()])
    if raster.dtypes[0].startswith("complex") or raster.dtypes[0] in ("int64", "uint64"):
        raster.close()
        raise InputError(f"{path} holds {raster.dtypes[0]} values; use integers of up to 32 bits, or floats.")
    return raster


def is_georeferenced(raster: Raster) -> bool:
    return bool(raster.crs or not raster.transform.is_identity or raster.gcps[0] or raster.rpcs)


def has_palette(raster: Raster) -> bool:
    return ColorInterp.palette in raster.colorinterp


def refuse_categories(raster: Raster) -> None:
    if has_palette(raster) and is_georeferenced(raster):
        raise InputError(
            f"{raster.name} is colour-mapped, so its values are classes: a network would invent classes between "
            "them. Resample it with nearest neighbour, or expand it first (gdal_translate -expand rgb)."
        )


def alpha_band(raster: Raster) -> int | None:
    """The index, from 0, of the band that is transparency.

    GDAL labels the fourth band of an 8-bit TIFF as alpha unless told otherwise, so near infrared often carries
    that label. Real alpha is mostly opaque where it is not clear.
    """
    if ColorInterp.alpha not in raster.colorinterp:
        return None
    index: int = raster.colorinterp.index(ColorInterp.alpha)
    if raster.driver != "GTiff":
        return index
    with naming_damage(raster.name):
        sample = raster.read(index + 1, out_shape=(min(raster.height, 512), min(raster.width, 512)))
    visible = sample[sample != 0]
    return index if not visible.size or np.mean(visible == visible.max()) >= 0.5 else None


def has_stored_mask(raster: Raster) -> bool:
    return raster.mask_flag_enums[0] == [MaskFlags.per_dataset]


def read_window(raster: Raster, window: Window | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Pixels, and for each band whether they are valid under nodata, NaN and the stored mask."""
    with naming_damage(raster.name):
        pixels = raster.read(window=window)
        valid = np.isfinite(pixels)
        if has_stored_mask(raster):
            valid &= raster.read_masks(1, window=window) > 0
        elif MaskFlags.nodata in raster.mask_flag_enums[0]:
            valid &= raster.read_masks(window=window) > 0
    if raster.nodata is not None:
        valid &= pixels != raster.nodata
    return pixels, valid
