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
from rasterio.control import GroundControlPoint
from rasterio.errors import RasterioError
from rasterio.rpc import RPC

from mfcn.engines.tiles import Box
from mfcn.imaging.rasters import Raster, has_stored_mask, open_raster
from mfcn.scenes.enlarger import Enlarger, repeated
from mfcn.scenes.scene import RGB, as_window
from mfcn.support.files import replacing
from mfcn.support.threads import map_ahead

GDAL_CACHE_BYTES = 128 << 20
NOT_COPIED = {"IMAGE_STRUCTURE", "DERIVED_SUBDATASETS", "SUBDATASETS", "RPC"}
SIDECARS = (".aux.xml", ".ovr", ".msk")


def _profile(source: Raster, scale: int, tile: int) -> dict[str, Any]:
    # Blocks that tiles fill whole are compressed once.
    block = next((side for side in range(512, 63, -16) if tile * scale % side == 0), 256)
    profile = {
        "driver": "GTiff",
        "width": source.width * scale,
        "height": source.height * scale,
        "count": source.count,
        "dtype": source.dtypes[0],
        "nodata": source.nodata,
        "crs": source.crs,
        "photometric": "rgb" if source.colorinterp[:3] == RGB else "minisblack",
        "interleave": "pixel" if source.count <= 4 else "band",
        "tiled": True,
        "blockxsize": block,
        "blockysize": block,
        "compress": "deflate",
        "zlevel": 1,
        "num_threads": "all_cpus",
        "predictor": 3 if np.dtype(source.dtypes[0]).kind == "f" else 2,
        "bigtiff": "if_safer",
    }
    if not source.transform.is_identity or source.crs:
        a, b, c, d, e, f = source.transform[:6]
        profile["transform"] = rasterio.Affine(a / scale, b / scale, c, d / scale, e / scale, f)
    return profile


def _scaled_rpcs(rpcs: RPC, scale: int) -> RPC:
    """RPCs count from the centre of the first pixel, not from its corner."""
    values = rpcs.to_dict()
    for axis in ("line", "samp"):
        values[f"{axis}_off"] = (values[f"{axis}_off"] + 0.5) * scale - 0.5
        values[f"{axis}_scale"] *= scale
    return RPC(**values)


def _copy_tags(source: Raster, target: Raster, band: int) -> None:
    for namespace in {None, *filter(None, source.tag_namespaces(band))} - NOT_COPIED:
        tags = {key: value for key, value in source.tags(band, namespace).items() if not key.startswith("STATISTICS_")}
        if namespace and namespace.startswith("xml:"):  # one document, which rasterio can write only as key=value
            tags = dict([text.partition("=")[::2] for text in tags.values() if "=" in text])
        target.update_tags(band, namespace, **{k: v for k, v in tags.items() if k not in ("bidx", "ns")})


def _copy_metadata(source: Raster, target: Raster, scale: int) -> None:
    for band in range(source.count + 1):
        _copy_tags(source, target, band)
    for name in ("colorinterp", "descriptions", "scales", "offsets", "units"):
        setattr(target, name, getattr(source, name))
    points, crs = source.gcps
    if points:
        moved = [GroundControlPoint(p.row * scale, p.col * scale, p.x, p.y, p.z, p.id, p.info) for p in points]
        target.gcps = (moved, crs or rasterio.CRS())
    if source.rpcs:
        target.rpcs = _scaled_rpcs(source.rpcs, scale)


@contextmanager
def _naming_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except (RasterioError, CPLE_BaseError) as error:
        raise OSError(f"{path} could not be written (is the disk full?): {error.__cause__ or error}") from error


def _stream(source: Raster, enlarger: Enlarger, path: Path, advance: Callable[[int], None]) -> dict[Box, int]:
    """Write every window in a thread of its own, and return a checksum of each."""
    scale = enlarger.scale
    with (
        open_raster(Path(source.name)) as masks,  # a GDAL handle serves one thread
        rasterio.open(path, "w", **_profile(source, scale, enlarger.tile)) as target,
    ):
        _copy_metadata(source, target, scale)

        def write(result: tuple[Box, np.ndarray]) -> tuple[Box, int]:
            tile, pixels = result
            box = tile.scaled(scale)
            with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True):
                target.write(pixels, window=as_window(box))
                if has_stored_mask(masks):
                    target.write_mask(repeated(masks.read_masks(1, window=as_window(tile)), scale), as_window(box))
            advance(tile.area)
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


def write_geotiff(source: Raster, enlarger: Enlarger, path: Path, cog: bool, advance: Callable[[int], None]) -> None:
    with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES), _naming_failure(path), replacing(path, "scene") as partial:
        plain = partial.with_suffix(".plain") if cog else partial
        try:
            checksums = _stream(source, enlarger, plain, advance)
            if cog:
                _optimise_for_cloud(plain, partial)
            _verify(partial, checksums, has_stored_mask(source))
            for suffix in SIDECARS:  # those of a replaced file would misdescribe this one
                Path(f"{path}{suffix}").unlink(missing_ok=True)
            if (extra := Path(f"{partial}.aux.xml")).exists():  # what TIFF has no tag for
                extra.replace(f"{path}.aux.xml")
        finally:
            for leftover in (f"{partial}.aux.xml", f"{plain}.aux.xml", *[str(plain)] * cog):
                Path(leftover).unlink(missing_ok=True)
