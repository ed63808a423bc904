import shutil

import contenders
import numpy as np
import pytest
import rasterio
import scene_contenders as ways
from rasterio.windows import Window

SAMPLE = contenders.opened("sample")
PLACE = {"crs": "EPSG:32632", "transform": rasterio.Affine(1, 0, 0, 0, -1, 0)}


def strip(width):
    """The sample's real tiles side by side."""
    tiles = np.concatenate([image.picture.pixels for image in SAMPLE.images()], 2)
    return np.tile(tiles, width // tiles.shape[2] + 1)[..., :width]


def write_scene(path, side):
    row = strip(side)
    with rasterio.open(
        path, "w", "GTiff", side, side, 3, dtype="uint8", tiled=True, compress="deflate", **PLACE
    ) as out:
        for top in range(0, side, row.shape[1]):
            part = np.roll(row, top, 2)[:, : side - top]
            out.write(part, window=Window(0, top, side, part.shape[1]))
    return path


@pytest.fixture
def compare(once, tmp_path):
    """Times the contenders, each a name → (factory, *arguments), and then gdalwarp if it is installed."""

    def run(group, entries, sources, side):
        if shutil.which("gdalwarp"):
            entries["gdalwarp -r lanczos"] = (ways.gdalwarp, sources, tmp_path / "warped.tif", side)
        for name, (factory, *arguments) in entries.items():
            once(group, name, factory, *arguments)

    return run


@pytest.mark.parametrize(("model", "side"), [("mfcn", 3000), ("mfcn-lite", 1000), ("mfcn-lite", 10_000)])
def test_scene(compare, tmp_path, model, side):
    source, target = write_scene(tmp_path / "scene.tif", side), tmp_path / "enlarged.tif"
    entries = {
        "upscale": (ways.product, source, target, model),
        "bare network": (contenders.network_call, None, model, "fp32", 2, 500, 1, (side // 500) ** 2),
        "onnxruntime loop": (ways.onnxruntime_loop, source, target, contenders.folded_as_onnx(model, 2, tmp_path)),
    }
    compare(f"{model} ×2, {side}² RGB", entries, [source], side)


def test_jpeg_2000_bands(compare, tmp_path, side=2048):
    with rasterio.open(write_scene(tmp_path / "scene.tif", side)) as scene:
        rgb = scene.read().astype(np.uint16)
    files = [tmp_path / f"B{index}.jp2" for index in range(4)]
    noise = np.random.default_rng(0).integers(40, size=(4, side, side), dtype=np.uint16)
    lossless = {"quality": 100, "reversible": True, "blockxsize": 1024, "blockysize": 1024}
    for path, band in zip(files, rgb[[0, 1, 2, 1]] * 40 + noise, strict=True):
        with rasterio.open(path, "w", "JP2OpenJPEG", side, side, 1, dtype="uint16", **PLACE, **lossless) as out:
            out.write(band, 1)
    entries = {"upscale --stack": (ways.product, files, tmp_path / "enlarged.tif", "mfcn-lite", True)}
    compare(f"four JPEG 2000 bands of {side}²", entries, files, side)


def test_folder_of_tiles(compare, tmp_path, count=2000, side=64):
    (folder := tmp_path / "tiles").mkdir()
    row = strip(count + side)
    for index in range(count):
        with rasterio.open(folder / f"{index}.tif", "w", "GTiff", side, side, 3, dtype="uint8", **PLACE) as out:
            out.write(row[:, :side, index : index + side])
    entries = {"upscale": (ways.product, folder, tmp_path / "enlarged")}
    compare(f"{count} tiles of {side}²", entries, sorted(folder.iterdir()), side)


def test_cold_start(compare, tmp_path, side=256):
    source = write_scene(tmp_path / "small.tif", side)
    compare(
        f"one {side}² tile, as a command",
        {"mfcn upscale": (ways.product_command, source, tmp_path / "out.tif")},
        [source],
        side,
    )
