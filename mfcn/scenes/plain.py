"""Writing an enlargement as PNG, JPEG, WebP or BMP, so that it shows as its source did; or refusing to."""

import base64
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import numpy as np
from PIL.PngImagePlugin import PngInfo

from mfcn.imaging.formats import PICTURE_DRIVERS
from mfcn.imaging.pictures import Picture, encode_picture
from mfcn.scenes.description import PROVENANCE, Description
from mfcn.scenes.enlargement import Enlargement
from mfcn.scenes.survey import all_windows
from mfcn.support.errors import InputError
from mfcn.support.files import write_file

MAX_WHOLE_PIXELS = 150_000_000  # of an output that must be held in memory to be encoded
LONGEST_SIDE = {"WEBP": 16_383, "JPEG": 65_500}
XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description xmlns:xmp="http://ns.adobe.com/xap/1.0/"><xmp:CreatorTool>{}</xmp:CreatorTool>'
    "</rdf:Description></rdf:RDF></x:xmpmeta>"
)


def _require_format_holds(enlargement: Enlargement, description: Description, target: Path) -> bool:
    """Refuse what `target` would lose, and return whether any pixel is transparent."""
    driver, scene, (bands, height, width) = PICTURE_DRIVERS[target.suffix.lower()], enlargement.scene, enlargement.shape
    colours = bands - (scene.alpha is not None)
    is_deep = scene.dtype == np.uint16 and driver == "PNG"
    losses = {
        "georeferenced pixels": description.is_placed,
        f"{colours} bands of {scene.dtype}": colours not in (1, 3) or not (scene.dtype == np.uint8 or is_deep),
        f"{width}×{height} pixels": height * width > MAX_WHOLE_PIXELS
        or max(height, width) > LONGEST_SIDE.get(driver, MAX_WHOLE_PIXELS),
        "its order of colours": description.has_other_colours,
        "a scale and offset": description.is_calibrated,
        "a colour profile": description.has_own_profile and (driver == "BMP" or (driver == "WEBP" and colours == 1)),
    }
    is_clear = has_gaps = False
    for source in [] if any(losses.values()) else enlargement.sources:
        for pixels, valid in map(source.read_stored, all_windows(*source.shape[1:])):
            has_gaps |= not valid.all()
            is_clear |= scene.alpha is not None and bool((pixels[scene.alpha] < np.iinfo(scene.dtype).max).any())
    losses |= {"nodata": has_gaps, "transparency": is_clear and driver in ("JPEG", "BMP")}
    losses["premultiplied transparency"] = is_clear and description.is_premultiplied
    if driver != "PNG":
        description.require_usual_gamma(target)
    if lost := [what for what, is_lost in losses.items() if is_lost]:
        raise InputError(f"{target.name} cannot hold what the input has: {', '.join(lost)}. Write a .tif.")
    return is_clear


def _options(description: Description, driver: str, is_deep: bool, provenance: str) -> dict[str, Any]:
    """For GDAL if the picture is 16 bits deep, and else for Pillow."""
    if is_deep:
        options = {"comment": provenance, "png_gamma": description.gamma} | description.colour
        return {key: value for key, value in options.items() if value}
    chunks = PngInfo()
    chunks.add_text(PROVENANCE, provenance)
    for name, numbers in ((b"gAMA", [description.gamma or 0]), (b"cHRM", description.chromaticity)):
        if numbers and all(numbers):
            chunks.add(name, struct.pack(f">{len(numbers)}I", *(round(number * 1e5) for number in numbers)))
    xmp = XMP.format(escape(provenance)).encode()
    labels: dict[str, Any] = {"PNG": {"pnginfo": chunks}, "JPEG": {"comment": provenance}, "WEBP": {"xmp": xmp}}
    carried = {
        "icc_profile": base64.b64decode(description.colour.get("SOURCE_ICC_PROFILE", "")),
        "exif": description.exif,
    }
    return {key: value for key, value in carried.items() if value} | labels.get(driver, {})


def write_plain(enlargement: Enlargement, target: Path, provenance: str, advance: Callable[[int], None]) -> None:
    """Write `target`, with `provenance` in its metadata. `advance` is told of the pixels done."""
    scene, driver = enlargement.scene, PICTURE_DRIVERS[target.suffix.lower()]
    description = scene.description
    assert description
    is_clear = _require_format_holds(enlargement, description, target)
    pixels, alpha = enlargement.whole(advance), None
    if scene.alpha is not None:
        pixels, alpha = np.delete(pixels, scene.alpha, 0), pixels[scene.alpha]
    if description.bits and description.bits < 8:
        pixels = (pixels * (255 / (2**description.bits - 1))).round().astype(np.uint8)
    if description.is_white_zero:
        pixels = np.iinfo(scene.dtype).max - pixels
    alpha = alpha if is_clear or driver in ("PNG", "WEBP") else None
    options = _options(description, driver, scene.dtype == np.uint16, provenance)
    write_file(target, encode_picture(Picture(pixels, None, alpha), target.suffix, **options))
    if driver == "BMP":  # it has no place for text, but GDAL reads this
        entry = f'<MDI key="{PROVENANCE}">{escape(provenance)}</MDI>'
        write_file(Path(f"{target}.aux.xml"), f"<PAMDataset><Metadata>{entry}</Metadata></PAMDataset>")
