"""A VRT is a recipe that GDAL follows. Before it does, the recipe must name local files only, and no code."""

from pathlib import Path
from xml.etree import ElementTree

from mfcn.support.errors import InputError

MAX_BYTES = 64 << 20
SOURCES = ("sourcefilename", "sourcedataset")
KINDS = {"vrtsourcedrasterband", "vrtderivedrasterband", "vrtwarpeddataset", "vrtwarpedrasterband"}
KINDS |= {"vrtpansharpeneddataset", "vrtpansharpenedrasterband"}
OTHER_FILES = ("rpc_dem", "dempath", "x_dataset", "y_dataset", "root_path")


def is_vrt(path: Path) -> bool:
    with path.open("rb") as file:
        return b"<VRTDataset" in file.read(4096)


def _refusal(name: str, text: str) -> str | None:
    """GDAL takes an element and an attribute of one name alike, and in any letter case."""
    if name == "pixelfunctioncode" or (name == "pixelfunctionlanguage" and text.lower() != "c"):
        return "holds code, which is never run"
    if name == "subclass" and text.lower() not in KINDS:
        return f"has a {text}, which reads other things than rasters"
    if name in OTHER_FILES or (name == "key" and text.lower() in OTHER_FILES):
        return "takes its geometry from other files"
    is_remote = text.lower().startswith("/vsi") or (
        name in SOURCES and ("://" in text or text.startswith(("//", "\\\\")))
    )
    return f"refers to {text}, which is not a local file" if is_remote else None


def vrt_sources(path: Path) -> set[Path]:
    """The files that the VRT in `path` reads."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the {MAX_BYTES >> 20} MB allowed for a VRT.")
    try:
        # GDAL's own parser knows no entities, and would see other text than this one.
        root = None if b"<!DOCTYPE" in (content := path.read_bytes()) else ElementTree.fromstring(content)
    except ElementTree.ParseError as error:
        raise InputError(f"{path} cannot be read as a VRT: {error}") from error
    if root is None:
        raise InputError(f"{path} cannot be read as a VRT: it has a DOCTYPE.")
    sources = set()
    for element in root.iter():
        attributes = {key.rpartition("}")[2].lower(): text for key, text in element.attrib.items()}
        for name, text in [(element.tag.rpartition("}")[2].lower(), element.text or ""), *attributes.items()]:
            if reason := _refusal(name, text.strip()):
                raise InputError(f"{path} {reason}. Make a GeoTIFF of it with gdal_translate, if you trust it.")
            if name in SOURCES:
                is_relative = attributes.get("relativetovrt", "0").strip() != "0"
                sources.add(source := (path.resolve().parent if is_relative else Path()) / text.strip())
                if not source.is_file():
                    raise InputError(f"{path} refers to {text.strip()}, which is not a local file.")
    return sources
