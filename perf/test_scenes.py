from itertools import product

import contenders
import numpy as np
import pytest
import rasterio
from rasterio.windows import Window

SAMPLE = contenders.opened("sample")


def write_scene(path, side):
    """A mosaic of the sample's real tiles, written a row at a time."""
    tiles = np.concatenate([image.picture.pixels for image in SAMPLE.images()], 2)
    row = np.tile(tiles, side // tiles.shape[2] + 1)[..., :side]
    place = {"crs": "EPSG:32632", "transform": rasterio.Affine(1, 0, 0, 0, -1, 0)}
    with rasterio.open(
        path, "w", "GTiff", side, side, 3, dtype="uint8", tiled=True, compress="deflate", **place
    ) as out:
        for top in range(0, side, row.shape[1]):
            part = np.roll(row, top, 2)[:, : side - top]
            out.write(part, window=Window(0, top, side, part.shape[1]))
    return path


@pytest.mark.parametrize("engine", ["eager", None], ids=["torch", "fused"])
@pytest.mark.parametrize("model", ["mfcn-lite", "mfcn"])
def test_bare_network(contend, model, engine):
    """On a 256×256 input already in memory, with no margins, colour or files."""
    name, arguments = f"bare network, {engine or 'fused'}", (engine, model, "fp32", 2, 256, 1, 3)
    group = f"{model} ×2, a million input pixels"
    contend(group, name, contenders.network_call, *arguments, rounds=3, warm_up=1, per=3 * 0.256**2)


@pytest.mark.parametrize(
    ("model", "side"), [("mfcn", 1000), ("mfcn", 3000), *product(("mfcn-lite", "fsrcnn"), (1000, 3000, 10_000))]
)
def test_scene(contend, tmp_path, model, side):
    arguments = (write_scene(tmp_path / "scene.tif", side), model)
    contend(
        f"{model} ×2, a million input pixels",
        f"upscale {side}²",
        contenders.scene_upscale,
        *arguments,
        per=side**2 / 1e6,
    )
