"""Writing an enlarged raster as a GeoTIFF that keeps all that the source says about itself."""

import os
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError

from mfcn.engines.tiles import Box
from mfcn.imaging.rasters import has_stored_mask
from mfcn.scenes.description import PROVENANCE, RED_GREEN_BLUE, Description
from mfcn.scenes.enlargement import Enlargement, Piece
from mfcn.scenes.scene import as_window
from mfcn.support.errors import InputError
from mfcn.support.files import digest
from mfcn.support.threads import map_ahead

GDAL_CACHE_BYTES = 128 << 20
SIDECARS = (".aux.xml", ".ovr", ".msk")


def _profile(enlargement: Enlargement, description: Description) -> dict[str, Any]:
    scene, scale, (bands, height, width) = enlargement.scene, enlargement.scale, enlargement.shape
    # Blocks that tiles fill whole are compressed once.
    block = next((side for side in range(512, 63, -16) if enlargement.tile * scale % side == 0), 256)
    block = min(block, -(-max(height, width) // 16) * 16)
    colours = tuple(description.bands["colorinterp"])
    grey = "miniswhite" if description.is_white_zero else "minisblack"
    meaning: dict[str, Any] = {"photometric": "rgb" if colours[:3] == RED_GREEN_BLUE else grey, **description.colour}
    if description.is_premultiplied:
        meaning["alpha"] = "premultiplied"
    if 0 < description.bits < 8:  # viewers scale these; deeper values they show as they are
        meaning |= {"nbits": description.bits, "predictor": 1}
    layout = {
        "driver": "GTiff",
        "width": width,
        "height": height,
        "count": bands,
        "dtype": scene.dtype,
        "nodata": scene.nodata,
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
    return layout | meaning | description.place(enlargement.area, scale)


@contextmanager
def _naming_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except (RasterioError, CPLE_BaseError) as error:
        raise OSError(f"{path} could not be written (is the disk full?): {error.__cause__ or error}") from error


def _stream(enlargement: Enlargement, path: Path, provenance: str, advance: Callable[[int], None]) -> dict[Box, int]:
    """Write every window in a thread of its own, and return a checksum of each."""
    description = enlargement.scene.description
    assert description
    with rasterio.open(path, "w", **_profile(enlargement, description)) as target:
        description.write_to(target, enlargement.area, enlargement.scale)
        earlier = target.tags().get(PROVENANCE)
        target.update_tags(**{PROVENANCE: f"{earlier}. {provenance}" if earlier else provenance})

        def write(piece: Piece) -> tuple[Box, int]:
            with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True):
                target.write(piece.pixels, window=as_window(piece.box))
                if piece.mask is not None:
                    target.write_mask(piece.mask, as_window(piece.box))
            advance(piece.box.area)
            return piece.box, zlib.crc32(piece.pixels.data)

        with closing(iter(enlargement)) as pieces:
            return dict(map_ahead(write, pieces, ahead=1))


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


def _verify(path: Path, checksums: dict[Box, int], enlargement: Enlargement) -> None:
    """GDAL only logs a write that fails while the file closes, so read it all back."""
    scene, has_mask = enlargement.scene, enlargement.scene.read_mask is not None
    with rasterio.open(path, num_threads="all_cpus") as written:
        for box, checksum in checksums.items():
            if has_mask:
                written.read_masks(1, window=as_window(box))
            if zlib.crc32(written.read(window=as_window(box)).data) != checksum or has_stored_mask(written) != has_mask:
                raise RasterioError("it does not read back as it was written")
        if scene.description and not scene.description.is_placed_alike(written, enlargement.area, enlargement.scale):
            raise InputError(f"{path.name} would not keep the input's georeferencing. Warp the input to a grid first.")


def _put_in_place(made: Path, path: Path, inputs: list[Path]) -> None:
    """Move `made` to `path`, after the sidecars that GDAL wrote beside it. Those of the `inputs` stay."""
    for suffix in SIDECARS:  # those of a replaced file would misdescribe this one
        Path(f"{path}{suffix}").unlink(missing_ok=True)
    for sidecar in (each for each in made.parent.iterdir() if each.is_file() and each != made):
        place = path.with_name(sidecar.name)
        if place.resolve() not in inputs and (path.exists() or not place.exists()):
            sidecar.replace(place)
    with made.open("rb+") as file:
        os.fsync(file.fileno())
    made.replace(path)


def write_geotiff(
    enlargement: Enlargement, path: Path, provenance: str, cog: bool, advance: Callable[[int], None]
) -> None:
    """Write `path`, cloud optimised if `cog`, with `provenance` as a tag. `advance` is told of the pixels done."""
    description = enlargement.scene.description
    assert description
    description.require_usual_gamma(path)
    if cog and (description.is_white_zero or description.is_premultiplied):
        raise InputError("A Cloud Optimized GeoTIFF cannot say what this input's values mean. Leave out --cog.")
    # GDAL writes sidecars of its own choosing, so it gets a folder. The next call clears what a killed one left.
    folder = path.with_name(f".{digest(path.name)}.partial")
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "plain").mkdir(parents=True)
    try:
        with _naming_failure(path):
            made = folder / path.name
            plain = folder / "plain" / path.name if cog else made
            checksums = _stream(enlargement, plain, provenance, advance)
            if cog:
                _optimise_for_cloud(plain, made)
            _verify(made, checksums, enlargement)
        _put_in_place(made, path, description.files)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
