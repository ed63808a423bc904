"""Reading rasters through GDAL: which bands are data, and which pixels are valid."""

import functools
import os
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NodataShadowWarning, NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from mfcn.imaging.formats import LOCAL_DRIVERS
from mfcn.imaging.vrt import is_vrt, vrt_sources
from mfcn.support.errors import InputError

Raster = Any  # rasterio ships no types
OFFLINE = {"GDAL_VRT_ENABLE_PYTHON": "NO", "CPL_VSIL_CURL_ALLOWED_FILENAME": "none"}
DEEPEST_VRT = 8

# Plain pictures are expected here. `catch_warnings` is not safe in the threads that decode them.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)
warnings.filterwarnings("ignore", category=NodataShadowWarning)


@contextmanager
def naming_damage(path: Path | str) -> Iterator[None]:
    try:
        yield
    except (RasterioError, CPLE_BaseError) as error:
        raise InputError(f"{path} cannot be read as an image: {error.__cause__ or error}") from error


@functools.lru_cache(64)
def _stems(folder: Path, changed_at: int) -> Counter[str]:
    return Counter(name.partition(".")[0].casefold() for name in os.listdir(folder))  # noqa: PTH208


def _may_have_sidecars(path: Path) -> bool:
    """GDAL finds those in another letter case only by listing the folder, which is too slow to do for every file."""
    return _stems(path.parent, path.parent.stat().st_mtime_ns)[path.name.partition(".")[0].casefold()] > 1


def _require_one_image(path: Path, raster: Raster) -> None:
    if not raster.count:
        raise InputError(f"{path} holds several data sets. Take one out with gdal_translate; gdalinfo lists them.")
    if raster.dtypes[0].startswith("complex") or raster.dtypes[0] in ("int64", "uint64"):
        raise InputError(f"{path} holds {raster.dtypes[0]} values; use integers of up to 32 bits, or floats.")
    if len(set(raster.dtypes)) > 1 or len(set(map(str, raster.nodatavals))) > 1:
        raise InputError(f"The bands of {path} differ in data type or nodata. Give them one, or take them one by one.")
    pages = [text for key, text in raster.tags(ns="SUBDATASETS").items() if key.endswith("_DESC")]
    sizes = [text.partition("(")[2] for text in pages if raster.driver == "GTiff"]
    if sizes and sizes.count(sizes[0]) > 1:  # a smaller page is a thumbnail
        raise InputError(
            f"{path} has {len(sizes)} pages, which may be bands, rows or separate images. Save it as one page with "
            "several bands, as rasterio does, or tifffile with photometric='minisblack' and planarconfig='contig'."
        )


def open_raster(path: Path, _depth: int = 0) -> Raster:
    """`path` opened by GDAL for reading: one local image."""
    path, drivers = path.absolute(), LOCAL_DRIVERS
    if is_vrt(path):
        if _depth == DEEPEST_VRT:
            raise InputError(f"{path} is one of more than {DEEPEST_VRT} VRTs within each other.")
        for source in vrt_sources(path):
            open_raster(source, _depth + 1).close()
        drivers = ["VRT"]
    listing = {"GDAL_DISABLE_READDIR_ON_OPEN": not _may_have_sidecars(path), "GDAL_READDIR_LIMIT_ON_OPEN": 0}
    with naming_damage(path), rasterio.Env(**OFFLINE, **listing):
        raster = rasterio.io.DatasetReader(path, driver=drivers)
        with ExitStack() as unless_sound:
            unless_sound.callback(raster.close)
            _require_one_image(path, raster)
            unless_sound.pop_all()
    return raster


def is_georeferenced(raster: Raster) -> bool:
    has_grid = raster.crs or not raster.transform.is_identity
    return bool(has_grid or raster.gcps[0] or raster.rpcs or raster.tags(ns="GEOLOCATION"))


def is_white_zero(raster: Raster) -> bool:
    return raster.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE") == "YES"


def has_palette(raster: Raster) -> bool:
    """GDAL makes one up for a grey image in which zero is white."""
    return ColorInterp.palette in raster.colorinterp and not is_white_zero(raster)


def refuse_categories(raster: Raster) -> None:
    if has_palette(raster) and is_georeferenced(raster):
        raise InputError(
            f"{raster.name} is colour-mapped, so its values are classes: a network would invent classes between "
            "them. Resample it with nearest neighbour, or expand it first (gdal_translate -expand rgb)."
        )


def alpha_band(raster: Raster) -> int | None:
    """The index, from 0, of the band that is transparency.

    GDAL labels the fourth band of an 8-bit TIFF as alpha unless told otherwise, so near infrared often carries
    that label. Real alpha is mostly opaque where it is not clear, and is not clear everywhere.
    """
    if ColorInterp.alpha not in raster.colorinterp:
        return None
    index: int = raster.colorinterp.index(ColorInterp.alpha)
    if raster.driver in ("PNG", "WEBP", "BMP", "TGA"):
        return index
    with naming_damage(raster.name):
        sample = raster.read(index + 1, out_shape=(min(raster.height, 512), min(raster.width, 512)))
    visible = sample[sample != 0]
    return index if visible.size and np.mean(visible == visible.max()) >= 0.5 else None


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
