"""All that a raster says about itself besides its pixels: where it lies, and what its bands mean."""

from collections.abc import Iterator
from typing import Any

import rasterio
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC

from mfcn.imaging.rasters import Raster

NOT_COPIED = {"IMAGE_STRUCTURE", "DERIVED_SUBDATASETS", "SUBDATASETS", "RPC"}
BAND_PROPERTIES = ("colorinterp", "descriptions", "scales", "offsets", "units")


def _scaled_rpcs(rpcs: RPC, scale: int) -> RPC:
    """RPCs count from the centre of the first pixel, not from its corner."""
    values = rpcs.to_dict()
    for axis in ("line", "samp"):
        values[f"{axis}_off"] = (values[f"{axis}_off"] + 0.5) * scale - 0.5
        values[f"{axis}_scale"] *= scale
    return RPC(**values)


def _tags(raster: Raster) -> Iterator[tuple[int, str | None, dict[str, str]]]:
    for band in range(raster.count + 1):
        for domain in {None, *filter(None, raster.tag_namespaces(band))} - NOT_COPIED:
            tags = {key: text for key, text in raster.tags(band, domain).items() if not key.startswith("STATISTICS_")}
            if domain and domain.startswith("xml:"):  # one document, which rasterio can write only as key=value
                tags = dict([text.partition("=")[::2] for text in tags.values() if "=" in text])
            yield band, domain, {key: text for key, text in tags.items() if key not in ("bidx", "ns")}


class Description:
    """Read once from `raster`, which may then be closed."""

    def __init__(self, raster: Raster) -> None:
        self.crs, self.transform, self.gcps, self.rpcs = raster.crs, raster.transform, raster.gcps, raster.rpcs
        self.bands = {name: getattr(raster, name) for name in BAND_PROPERTIES}
        self.tags = list(_tags(raster))

    def place(self, scale: int) -> dict[str, Any]:
        """The keys of a rasterio profile that put the enlargement on the same ground."""
        if self.transform.is_identity and not self.crs:
            return {}
        a, b, c, d, e, f = self.transform[:6]
        return {"crs": self.crs, "transform": rasterio.Affine(a / scale, b / scale, c, d / scale, e / scale, f)}

    def write_to(self, target: Raster, scale: int) -> None:
        """Give the rest to `target`, which is open for writing and `scale` times as large."""
        for band, domain, tags in self.tags:
            target.update_tags(band, domain, **tags)
        for name, values in self.bands.items():
            setattr(target, name, values)
        points, crs = self.gcps
        if points:
            moved = [GroundControlPoint(p.row * scale, p.col * scale, p.x, p.y, p.z, p.id, p.info) for p in points]
            target.gcps = (moved, crs or rasterio.CRS())
        if self.rpcs:
            target.rpcs = _scaled_rpcs(self.rpcs, scale)
