"""From a file to a scene."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from mfcn.imaging import rasters
from mfcn.imaging.pictures import MAX_PIXELS, PILLOW_DRIVERS, header_of, read_picture, read_with_pillow
from mfcn.scenes.description import Description
from mfcn.scenes.scene import Scene
from mfcn.support.errors import InputError


def _as_shown(path: Path, raster: rasters.Raster, is_rotated: bool) -> Scene:
    """Whole, upright, and with any palette expanded."""
    if is_rotated and raster.dtypes[0] != "uint8":
        raise InputError(f"{path} is stored rotated, which is read for 8-bit images only. Rotate its pixels first.")
    picture = read_with_pillow(path) if is_rotated else read_picture(path)
    if picture.valid is not None and (visible := picture.visible()) is not None:  # a palette's nodata
        picture.alpha, picture.valid = np.where(visible, 255, 0).astype(np.uint8), None
    scene = Scene.of_picture(picture)
    scene.description = Description(raster)
    scene.description.take_picture(picture)
    return scene


def _scene_of(path: Path, raster: rasters.Raster) -> Scene:
    rasters.refuse_categories(raster)
    if raster.tags(ns="IMAGE_STRUCTURE").get("SOURCE_COLOR_SPACE") == "CIELAB":  # GDAL would turn its white yellow
        raise InputError(f"{path} is in the colour space Lab. Convert it to RGB first.")
    is_placed = rasters.is_georeferenced(raster)
    is_rotated = not is_placed and header_of(path)[0] != 1
    is_plain = raster.driver in PILLOW_DRIVERS and raster.dtypes[0] == "uint8" and not is_placed
    if is_rotated or rasters.has_palette(raster) or (is_plain and raster.width * raster.height <= MAX_PIXELS):
        return _as_shown(path, raster, is_rotated)
    return Scene.of_raster(raster)


@contextmanager
def open_scene(path: Path) -> Iterator[Scene]:
    """The image in `path` with its description. It streams, unless it is a plain picture."""
    with rasters.open_raster(path) as raster:
        with rasters.naming_damage(path):
            scene = _scene_of(path, raster)
        yield scene
