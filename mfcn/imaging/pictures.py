"""Whole images: finding, reading and writing them."""

import io
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageCms, ImageOps
from rasterio.enums import ColorInterp
from rasterio.io import MemoryFile
from rasterio.windows import Window

from mfcn.imaging import rasters
from mfcn.imaging.formats import PICTURE_DRIVERS, is_raster
from mfcn.support.errors import InputError
from mfcn.support.files import digest, write_file
from mfcn.support.ownership import CURVE_SUFFIX, JOURNAL, is_our_folder, journal_name, read_journal

PILLOW_DRIVERS = ("PNG", "JPEG", "WEBP", "BMP", "GIF")
PILLOW_MAGIC = (b"\x89PNG", b"\xff\xd8", b"RIFF", b"BM", b"GIF8")
ORIENTATION = 0x0112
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
    """The rasters among what `find_files` finds."""
    return list(filter(is_raster, find_files(folder, with_outputs=with_outputs)))


def find_files(folder: Path, *, with_outputs: bool = False) -> list[Path]:
    """Files at any depth, less hidden ones and the litter of archives and file managers.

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
        found += paths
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
        if ColorInterp.palette in raster.colorinterp:
            palette = raster.colormap(1)
            colours = np.array([palette[index][:3] for index in range(len(palette))], np.uint8)
            alpha = pixels[1] if len(pixels) > 1 else None
            pixels, valid = colours[pixels[0]].transpose(2, 0, 1), valid[[0, 0, 0]]
        elif (index := rasters.alpha_band(raster)) is not None:
            alpha = pixels[index]
            pixels, valid = np.delete(pixels, index, 0), np.delete(valid, index, 0)
    return Picture(pixels, None if valid.all() else valid, alpha)


def header_of(path: Path) -> tuple[int, dict[Any, Any]]:
    """The orientation of a picture or TIFF, which is 1 if upright, and what else Pillow finds before its pixels."""
    with suppress(OSError, SyntaxError, ValueError), path.open("rb") as file:
        start = file.read(16)
        Image.init()
        for factory, accepts in (Image.OPEN[name] for name in (*PILLOW_DRIVERS, "TIFF")):
            if accepts and accepts(start) is True and file.seek(0) == 0:
                image = factory(file, "")  # `Image.open` would refuse a large scene
                is_costly = image.format == "PNG" and "exif" not in image.info  # it would decode all to look
                return 1 if is_costly else image.getexif().get(ORIENTATION) or 1, image.info
    return 1, {}


def read_with_pillow(path: Path) -> Picture:
    """An 8-bit picture as viewers show it: upright, in grey or RGB."""
    with Image.open(path, formats=[*PILLOW_DRIVERS, "TIFF"]) as opened:
        _check_size(path, *opened.size)
        image = ImageOps.exif_transpose(opened)
    metadata = {key: image.info[key] for key in ("exif", "icc_profile") if image.info.get(key)}
    if image.mode == "CMYK" and (profile := metadata.pop("icc_profile", None)):
        with suppress(ImageCms.PyCMSError):  # viewers ignore a broken profile too
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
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
        if window or is_deep_png or not header.startswith(PILLOW_MAGIC):
            return _read_with_gdal(path, window)
        return read_with_pillow(path)
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image: {error}") from error


def lossless_suffix(pixels: np.ndarray) -> str:
    return ".png" if Picture(pixels).is_8bit_colour else ".tif"


def encode_picture(picture: Picture, suffix: str, **more: Any) -> bytes:
    """`picture` as a file of the format that `suffix` names. `more` goes to Pillow for 8 bits, and else to GDAL."""
    driver = PICTURE_DRIVERS.get(suffix.lower(), "GTiff")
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
        image.save(encoded, driver.replace("GTiff", "TIFF"), **options.get(driver, {}), **more)
        return encoded.getvalue()
    count, height, width = pixels.shape
    layout = {"compress": "deflate", "photometric": "minisblack"} if driver == "GTiff" else more
    with MemoryFile() as memory:
        with memory.open(driver=driver, count=count, height=height, width=width, dtype=pixels.dtype, **layout) as out:
            out.write(pixels)
        return bytes(memory.getbuffer())


def write_picture(path: Path, picture: Picture) -> None:
    write_file(path, encode_picture(picture, path.suffix))
