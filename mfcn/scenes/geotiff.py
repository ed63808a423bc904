"""Writing an enlarged raster as a GeoTIFF that keeps all that the source says about itself."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from mfcn.engines.tiles import Box
from mfcn.imaging.rasters import has_stored_mask
from mfcn.scenes.description import Description
from mfcn.scenes.enlarger import Enlarger, Window, repeated
from mfcn.scenes.scene import RED_GREEN_BLUE, Scene, as_window
from mfcn.support.files import replacing
from mfcn.support.threads import map_ahead

GDAL_CACHE_BYTES = 128 << 20
SIDECARS = (".aux.xml", ".ovr", ".msk")


def _profile(scene: Scene, description: Description, scale: int, tile: int) -> dict[str, Any]:
    bands, height, width = scene.shape
    # Blocks that tiles fill whole are compressed once.
    block = next((side for side in range(512, 63, -16) if tile * scale % side == 0), 256)
    return description.place(scale) | {
        "driver": "GTiff",
        "width": width * scale,
        "height": height * scale,
        "count": bands,
        "dtype": scene.dtype,
        "nodata": scene.nodata,
        "photometric": "rgb" if description.bands["colorinterp"][:3] == RED_GREEN_BLUE else "minisblack",
        "interleave": "pixel" if bands <= 4 else "band",
        "tiled": True,
        "blockxsize": block,
        "blockysize": block,
        "compress": "deflate",
        "zlevel": 1,
        "num_threads": "all_cpus",
        "predictor": 3 if scene.dtype.kind == "f" else 2,
        "bigtiff": "if_safer",
    }


@contextmanager
def _naming_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except (RasterioError, CPLE_BaseError) as error:
        raise OSError(f"{path} could not be written (is the disk full?): {error.__cause__ or error}") from error


def _stream(enlarger: Enlarger, path: Path, advance: Callable[[int], None]) -> dict[Box, int]:
    """Write every window in a thread of its own, and return a checksum of each."""
    scene, scale = enlarger.scene, enlarger.scale
    assert scene.description
    with rasterio.open(path, "w", **_profile(scene, scene.description, scale, enlarger.tile)) as target:
        scene.description.write_to(target, scale)

        def write(result: tuple[Window, np.ndarray]) -> tuple[Box, int]:
            window, pixels = result
            box = window.tile.inner.scaled(scale)
            with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True):
                target.write(pixels, window=as_window(box))
                if window.mask is not None:
                    target.write_mask(repeated(window.mask, scale), as_window(box))
            advance(window.tile.inner.area)
            return box, zlib.crc32(pixels.data)

        with closing(iter(enlarger)) as results:
            return dict(map_ahead(write, results, ahead=1))


def _optimise_for_cloud(plain: Path, path: Path) -> None:
    options = {"compress": "deflate", "predictor": "yes", "bigtiff": "if_safer", "num_threads": "all_cpus"}
    rasterio.shutil.copy(plain, path, "COG", overview_resampling="average", **options)
    # The driver can keep the bands' tags or the file's other tag domains, not both; those go in GDAL's sidecar.
    with rasterio.open(plain) as full, rasterio.open(path) as cog:
        dropped = {name: full.tags(ns=name) for name in set(full.tag_namespaces()) - set(cog.tag_namespaces())}
    if dropped:
        sidecar = Path(f"{path}.aux.xml")
        root = ElementTree.parse(sidecar).getroot() if sidecar.exists() else ElementTree.Element("PAMDataset")
        for name, tags in dropped.items():
            domain = ElementTree.SubElement(root, "Metadata", domain=name)
            for key, value in tags.items():
                ElementTree.SubElement(domain, "MDI", key=key).text = value
        ElementTree.ElementTree(root).write(sidecar, "utf-8")


def _verify(path: Path, checksums: dict[Box, int], has_mask: bool) -> None:
    """GDAL only logs a write that fails while the file closes, so read it all back."""
    with rasterio.open(path, num_threads="all_cpus") as written:
        for box, checksum in checksums.items():
            if has_mask:
                written.read_masks(1, window=as_window(box))
            if zlib.crc32(written.read(window=as_window(box)).data) != checksum or has_stored_mask(written) != has_mask:
                raise RasterioError("it does not read back as it was written")


def write_geotiff(enlarger: Enlarger, path: Path, cog: bool, advance: Callable[[int], None]) -> None:
    """Write the enlarged scene to `path`, cloud optimised if `cog`, telling `advance` of the input pixels done."""
    with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES), _naming_failure(path), replacing(path, "scene") as partial:
        plain = partial.with_suffix(".plain") if cog else partial
        try:
            checksums = _stream(enlarger, plain, advance)
            if cog:
                _optimise_for_cloud(plain, partial)
            _verify(partial, checksums, enlarger.scene.read_mask is not None)
            for suffix in SIDECARS:  # those of a replaced file would misdescribe this one
                Path(f"{path}{suffix}").unlink(missing_ok=True)
            if (extra := Path(f"{partial}.aux.xml")).exists():  # what TIFF has no tag for
                extra.replace(f"{path}.aux.xml")
        finally:
            for leftover in {Path(f"{partial}.aux.xml"), Path(f"{plain}.aux.xml"), plain} - {partial}:
                leftover.unlink(missing_ok=True)
