"""Whole images: finding, reading and writing them."""

import io
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from rasterio.io import MemoryFile
from rasterio.windows import Window

from mfcn.imaging import rasters
from mfcn.support.errors import InputError
from mfcn.support.files import digest, write_file
from mfcn.support.ownership import CURVE_SUFFIX, JOURNAL, is_our_folder, journal_name, read_journal

TIFF_SUFFIXES = {".tif", ".tiff"}
SUFFIXES = {*TIFF_SUFFIXES, *rasters.DRIVERS}
MAX_PIXELS = 80_000_000  # for an image held whole; scenes stream, and have no limit
PNG_DEPTH_OFFSET = 24


@dataclass
class Picture:
    pixels: np.ndarray  # bands × height × width, without alpha
    valid: np.ndarray | None = None  # the same shape; None where every pixel is valid
    alpha: np.ndarray | None = None
    metadata: dict[str, Any] = field(default_factory=dict)  # Pillow's `icc_profile` and `exif`

    @property
    def is_8bit_colour(self) -> bool:
        return self.pixels.dtype == np.uint8 and len(self.pixels) in (1, 3)

    def visible(self) -> np.ndarray | None:
        """The pixels that are valid in every band and not transparent; None where all are."""
        masks = [] if self.valid is None else [self.valid.all(0)]
        masks += [] if self.alpha is None else [self.alpha > 0]
        mask = np.logical_and.reduce(masks)
        return None if mask.all() else mask

    def visible_values(self) -> np.ndarray:
        """Bands × visible pixels."""
        mask = self.visible()
        return self.pixels.reshape(len(self.pixels), -1) if mask is None else self.pixels[:, mask]

    def digest(self) -> str:
        """Names the pixels, whatever file format held them."""
        mask = self.visible()
        pixels = np.ascontiguousarray(self.pixels)
        return digest(pixels.shape, pixels.dtype.name, pixels.data.cast("B"), b"" if mask is None else mask.tobytes())


def find_images(folder: Path, *, with_outputs: bool = False) -> list[Path]:
    """Image files at any depth, less hidden ones and the litter of archives and file managers.

    What mfcn itself wrote into the subfolders is left out too, unless `with_outputs` asks for it.
    """
    found, visited = [], set()
    journals: dict[Path, dict[str, str]] = {}
    for name, folders, files in os.walk(folder, followlinks=True):
        parent = Path(name)
        if (real := parent.resolve()) in visited or (not with_outputs and is_our_folder(parent)):
            folders.clear()
            continue
        visited.add(real)
        if JOURNAL in files and parent != folder and not with_outputs:
            journals[parent] = read_journal(parent)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX", "@eaDir")))
        paths = [parent / name for name in files if not name.startswith(".") and not name.endswith(CURVE_SUFFIX)]
        for top, names in journals.items():
            paths = [path for path in paths if not (path.is_relative_to(top) and journal_name(top, path) in names)]
        found += [path for path in paths if path.suffix.lower() in SUFFIXES]
    return sorted(found, key=Path.as_posix)


def _check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(
            f"{path} is {width}×{height}, over the {MAX_PIXELS // 10**6} million pixels allowed for a whole image. "
            "Give it by itself as a TIFF scene, which is read in windows."
        )


def _read_with_gdal(path: Path, window: Window | None) -> Picture:
    with rasters.open_raster(path) as raster:
        rasters.refuse_categories(raster)
        _check_size(path, (window or raster).width, (window or raster).height)
        pixels, valid = rasters.read_window(raster, window)
        alpha = None
        if rasters.has_palette(raster):
            palette = raster.colormap(1)
            colours = np.array([palette[index][:3] for index in range(len(palette))], np.uint8)
            alpha = pixels[1] if len(pixels) > 1 else None
            pixels, valid = colours[pixels[0]].transpose(2, 0, 1), valid[[0, 0, 0]]
        elif (index := rasters.alpha_band(raster)) is not None:
            alpha = pixels[index]
            pixels, valid = np.delete(pixels, index, 0), np.delete(valid, index, 0)
    return Picture(pixels, None if valid.all() else valid, alpha)


def _read_with_pillow(path: Path) -> Picture:
    with Image.open(path, formats=["PNG", "JPEG", "WEBP", "BMP", "TIFF"]) as opened:
        _check_size(path, *opened.size)
        image = ImageOps.exif_transpose(opened)
    keep = ("exif",) if image.mode == "CMYK" else ("exif", "icc_profile")
    metadata = {key: image.info[key] for key in keep if image.info.get(key)}
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + ("A" if image.has_transparency_data else "")
    pixels = np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode))).transpose(2, 0, 1).copy()
    return Picture(pixels[:-1], None, pixels[-1], metadata) if "A" in mode else Picture(pixels, metadata=metadata)


def read_picture(path: Path, window: Window | None = None) -> Picture:
    """The image in `path`, or a `window` of it."""
    try:
        with path.open("rb") as file:
            header = file.read(PNG_DEPTH_OFFSET + 1)
        # Pillow would cut 16-bit colour to 8 bits without a word, and knows no nodata.
        is_deep_png = header.startswith(b"\x89PNG") and header[PNG_DEPTH_OFFSET:] == b"\x10"
        if window or is_deep_png or header[:2] in (b"II", b"MM"):
            return _read_with_gdal(path, window)
        return _read_with_pillow(path)
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image: {error}") from error


def lossless_suffix(pixels: np.ndarray) -> str:
    return ".png" if Picture(pixels).is_8bit_colour else ".tif"


def encode_picture(picture: Picture, suffix: str) -> bytes:
    """`picture` as a file of the format that `suffix` names."""
    driver = rasters.DRIVERS.get(suffix.lower(), "GTiff")
    pixels = picture.pixels if picture.alpha is None else np.concatenate([picture.pixels, picture.alpha[None]])
    if picture.is_8bit_colour:
        options: dict[str, dict[str, Any]] = {
            "PNG": {"compress_level": 3},
            "JPEG": {"quality": 95, "subsampling": 0},
            "WEBP": {"lossless": True, "exact": True},
            "GTiff": {"compression": "tiff_adobe_deflate"},
        }
        encoded = io.BytesIO()
        image = Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))
        image.save(encoded, driver.replace("GTiff", "TIFF"), **options.get(driver, {}), **picture.metadata)
        return encoded.getvalue()
    count, height, width = pixels.shape
    layout = {"compress": "deflate", "photometric": "minisblack"} if driver == "GTiff" else {}
    with MemoryFile() as memory:
        with memory.open(driver=driver, count=count, height=height, width=width, dtype=pixels.dtype, **layout) as out:
            out.write(pixels)
        return bytes(memory.getbuffer())


def write_picture(path: Path, picture: Picture) -> None:
    write_file(path, encode_picture(picture, path.suffix))
