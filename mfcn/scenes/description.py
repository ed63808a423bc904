"""All that a raster says about itself besides its pixels: where it lies, and what its bands mean."""

import base64
import copy
import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from PIL.TiffImagePlugin import EXTRASAMPLES, ImageFileDirectory_v2
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.rpc import RPC

from mfcn.engines.tiles import Box
from mfcn.imaging.pictures import Picture, header_of
from mfcn.imaging.rasters import Raster, is_georeferenced, is_white_zero
from mfcn.support.errors import InputError

NOT_COPIED = {"IMAGE_STRUCTURE", "DERIVED_SUBDATASETS", "SUBDATASETS", "RPC", "COLOR_PROFILE"}
PROVENANCE = "ENLARGED"  # the tag that says how an output was made
RED_GREEN_BLUE = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
SRGB_GAMMA, SRGB_CHROMATICITY = 0.45455, (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
BIG_TIFF, ASSOCIATED_ALPHA = b"II+", 1
BAND_PROPERTIES = ("colorinterp", "descriptions", "scales", "offsets", "units")


def _scaled_rpcs(rpcs: RPC, area: Box, scale: int) -> RPC:
    """RPCs count from the centre of the first pixel, not from its corner."""
    values = rpcs.to_dict()
    for axis, start in (("line", area.top), ("samp", area.left)):
        values[f"{axis}_off"] = (values[f"{axis}_off"] - start + 0.5) * scale - 0.5
        values[f"{axis}_scale"] *= scale
    return RPC(**values)


def _tags(raster: Raster) -> Iterator[tuple[int, str | None, dict[str, str]]]:
    for band in range(raster.count + 1):
        for domain in {None, *filter(None, raster.tag_namespaces(band))} - NOT_COPIED:
            tags = {key: text for key, text in raster.tags(band, domain).items() if not key.startswith("STATISTICS_")}
            if domain and domain.startswith("xml:"):  # one document, which rasterio can write only as key=value
                tags = dict([text.partition("=")[::2] for text in tags.values() if "=" in text])
            yield band, domain, {key: text for key, text in tags.items() if key not in ("bidx", "ns")}


def _has_premultiplied_alpha(raster: Raster) -> bool:
    """GDAL does not say, so this reads the TIFF's own tag."""
    if raster.driver != "GTiff" or ColorInterp.alpha not in raster.colorinterp:
        return False
    # Pillow cannot parse a big-endian BigTIFF.
    with suppress(SyntaxError, OSError), Path(raster.files[0]).open("rb") as file:
        start = file.read(16)
        tags = ImageFileDirectory_v2(start if start.startswith(BIG_TIFF) else start[:8])
        file.seek(tags.next)
        tags.load(file)
        return ASSOCIATED_ALPHA in tags.get(EXTRASAMPLES, ())
    return False


def _scaled_geolocation(tags: dict[str, str], area: Box, scale: int) -> dict[str, str]:
    """The arrays of coordinates stay as they are; only which pixel each entry belongs to moves."""
    moved = {}
    for axis, start in (("LINE", area.top), ("PIXEL", area.left)):
        moved[f"{axis}_OFFSET"] = f"{(float(tags.get(f'{axis}_OFFSET', 0)) - start) * scale:.17g}"
        moved[f"{axis}_STEP"] = f"{float(tags.get(f'{axis}_STEP', 1)) * scale:.17g}"
    return tags | moved


class Description:
    """Read once from `raster`, which may then be closed. Each writer keeps all of it, or refuses."""

    def __init__(self, raster: Raster) -> None:
        self.crs, self.transform, self.gcps, self.rpcs = raster.crs, raster.transform, raster.gcps, raster.rpcs
        self.is_placed, self.files = is_georeferenced(raster), [Path(name).resolve() for name in raster.files]
        self.bands = {name: getattr(raster, name) for name in BAND_PROPERTIES}
        self.tags = list(_tags(raster))
        structure = [raster.tags(band, "IMAGE_STRUCTURE") for band in range(raster.count + 1)]
        is_integer = np.dtype(raster.dtypes[0]).kind in "ui"
        self.bits = max(int(each.get("NBITS", 0)) for each in structure) if is_integer else 0  # 0: all of the type's
        self.is_white_zero = is_white_zero(raster)
        if self.is_white_zero:
            self.bands["colorinterp"] = (ColorInterp.gray, *raster.colorinterp[1:])
        # GDAL converts inks to RGB, and then their profile no longer applies.
        is_converted = structure[0].get("SOURCE_COLOR_SPACE") in ("CMYK", "YCbCrK")
        self.colour = {} if is_converted else raster.tags(ns="COLOR_PROFILE")
        self.colour.pop("SOURCE_ICC_PROFILE_NAME", None)
        self.is_premultiplied = not is_converted and _has_premultiplied_alpha(raster)
        header = header_of(Path(raster.name))[1] if raster.driver == "PNG" else {}
        header = {} if "srgb" in header or "icc_profile" in header else header  # those overrule the rest
        self.gamma: float | None = header.get("gamma")
        self.chromaticity: tuple[float, ...] = header.get("chromaticity", ())
        self.exif = b""

    def take_picture(self, picture: Picture) -> None:
        """Describe the bands of `picture` instead, which is the raster as viewers show it."""
        colours = RED_GREEN_BLUE if len(picture.pixels) == 3 else (ColorInterp.gray,)
        self.bands = {"colorinterp": colours if picture.alpha is None else (*colours, ColorInterp.alpha)}
        stale = ("EXIF_Orientation", "NODATA_VALUES")
        self.tags = [
            (0, at, {k: v for k, v in tags.items() if k not in stale}) for band, at, tags in self.tags if not band
        ]
        self.bits, self.is_white_zero, self.is_premultiplied = 0, False, False
        self.exif = picture.metadata.get("exif", b"")
        if profile := picture.metadata.get("icc_profile"):
            self.colour = {"SOURCE_ICC_PROFILE": base64.b64encode(profile).decode()}

    def stacked(self, files: dict[str, "Description"]) -> "Description":
        """This one's place and tags, with the bands of all `files`. A band without a name gets its file's."""
        joined, bands = copy.copy(self), defaultdict[str, list[Any]](list)
        joined.tags = [entry for entry in self.tags if not entry[0]]
        for path, each in files.items():
            before, count = len(bands["colorinterp"]), len(each.bands["colorinterp"])
            joined.tags += [(before + band, domain, tags) for band, domain, tags in each.tags if band]
            for name, usual in zip(BAND_PROPERTIES, (None, None, 1.0, 0.0, None), strict=True):
                bands[name] += each.bands.get(name, [usual] * count)
            bands["descriptions"][before:] = [name or Path(path).stem for name in bands["descriptions"][before:]]
        joined.bands = {**bands, "colorinterp": (ColorInterp.gray, *[ColorInterp.undefined] * (before + count - 1))}
        joined.bits, joined.colour = max(each.bits or 64 for each in files.values()) % 64, {}
        joined.files = [path for each in files.values() for path in each.files]
        return joined

    @property
    def has_other_colours(self) -> bool:
        """Whether its bands are named as colours, but not as red, green and blue in that order."""
        colours = tuple(self.bands["colorinterp"])
        plain = (ColorInterp.gray, ColorInterp.undefined, ColorInterp.alpha)
        return len(colours) > 2 and colours[:3] != RED_GREEN_BLUE and any(each not in plain for each in colours)

    @property
    def is_calibrated(self) -> bool:
        return any(scale != 1 for scale in self.bands.get("scales", ())) or any(self.bands.get("offsets", ()))

    @property
    def has_own_profile(self) -> bool:
        """Whether it has a colour profile other than sRGB, which viewers assume anyway."""
        profile = base64.b64decode(self.colour.get("SOURCE_ICC_PROFILE", ""))
        return bool(profile) and b"sRGB" not in profile.replace(b"\0", b"")

    def require_usual_gamma(self, target: Path) -> None:
        """Only PNG can state a gamma and primaries without a profile."""
        is_usual = math.isclose(self.gamma or SRGB_GAMMA, SRGB_GAMMA, abs_tol=0.005)
        if not (is_usual and np.allclose(self.chromaticity or SRGB_CHROMATICITY, SRGB_CHROMATICITY, atol=0.005)):
            raise InputError(
                f"The input states its own gamma or primaries, which {target.name} cannot. Convert it to sRGB first"
                + ("." if self.is_placed else ", or write a .png.")
            )

    def place(self, area: Box, scale: int) -> dict[str, Any]:
        """The keys of a rasterio profile that put the enlargement of `area` on the same ground."""
        if self.transform.is_identity and not self.crs:
            return {}
        a, b, c, d, e, f = (self.transform @ rasterio.Affine.translation(area.left, area.top))[:6]
        return {"crs": self.crs, "transform": rasterio.Affine(a / scale, b / scale, c, d / scale, e / scale, f)}

    def control_points(self, area: Box, scale: int) -> list[GroundControlPoint]:
        """Those of the enlargement. A TIFF holds these or a geotransform, and GDAL prefers the latter."""
        points = self.gcps[0] if self.transform.is_identity else []
        return [
            GroundControlPoint((p.row - area.top) * scale, (p.col - area.left) * scale, p.x, p.y, p.z, p.id, p.info)
            for p in points
        ]

    def write_to(self, target: Raster, area: Box, scale: int) -> None:
        """Give the rest to `target`, which is open for writing, and holds `area` at `scale` times the size."""
        points = self.control_points(area, scale)
        for band, domain, tags in self.tags:
            if domain == "GEOLOCATION":
                tags = _scaled_geolocation(tags, area, scale)
            if points and tags.get("AREA_OR_POINT"):  # GDAL reads them from the corner, and misplaces them otherwise
                tags = tags | {"AREA_OR_POINT": "Area"}
            target.update_tags(band, domain, **tags)
        for name, values in self.bands.items():
            setattr(target, name, values)
        if points:
            target.gcps = (points, self.gcps[1] or rasterio.CRS())
        if self.rpcs:
            target.rpcs = _scaled_rpcs(self.rpcs, area, scale)

    def is_placed_alike(self, written: Raster, area: Box, scale: int) -> bool:
        """Whether `written`, read back, lies where the enlargement of `area` should."""
        points = [
            [(p.row, p.col, p.x, p.y) for p in each] for each in (written.gcps[0], self.control_points(area, scale))
        ]
        transform = self.place(area, scale).get("transform", written.transform)
        return (
            np.allclose(written.transform[:6], transform[:6], rtol=1e-12, atol=abs(transform.determinant) ** 0.5 * 1e-6)
            and np.shape(points[0]) == np.shape(points[1])
            and np.allclose(points[0], points[1], rtol=1e-9, atol=1e-3)
            and bool(written.crs or written.gcps[1]) == bool(self.crs or (points[1] and self.gcps[1]))
            and bool(written.rpcs) >= bool(self.rpcs)
        )
