"""Scenes and arrays in the forms in which they are delivered."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
import torch
from helpers import PACKAGE, TILES, UTM, bench, read, read_raster, save, save_raster, write

import mfcn

AERIAL = read(TILES / "yell/road.png")
DEEP = AERIAL.transpose(2, 0, 1).astype(np.uint16) * 20 + 1
LOSSLESS = {"driver": "JP2OpenJPEG", "reversible": "YES", "quality": 100}


def vrt(path, source, band="", inside=""):
    simple = f'<SimpleSource><SourceFilename relativeToVRT="1">{source}</SourceFilename></SimpleSource>'
    band = f'<VRTRasterBand dataType="UInt16" band="1" {band}>{inside}{simple}</VRTRasterBand>'
    return write(path, f'<VRTDataset rasterXSize="192" rasterYSize="192">{band}</VRTDataset>')


def test_a_folder_of_any_formats_is_enlarged_and_benched_and_the_rest_is_named(cli):
    for name in "ab":
        save_raster(f"in/{name}.jp2", DEEP[:1], **LOSSLESS, **UTM)
    save_raster("in/a.tif", DEEP[:1], **UTM)
    save_raster("in/raw", DEEP[:1], driver="ENVI", **UTM)
    vrt("in/mosaic.vrt", "a.tif")
    save("in/photo.jfif", AERIAL, format="JPEG")
    write("in/chart.kap", "not read")
    status, output = cli("upscale", "in", "out", "--model", "bicubic")
    made = ["a.jp2.tif", "a.tif", "b.tif", "mosaic.tif", "photo.jfif", "raw.tif"]
    assert status == 0 and "chart.kap" in output and sorted(path.name for path in Path("out").glob("[!.]*")) == made
    assert all((read_raster(f"out/{name}") == read_raster("out/a.tif")).all() for name in made if "tif" in name)
    for name in ("a.jp2", "photo.jfif"):
        Path("in", name).unlink()
    assert len(set(bench(datasets="in", models="bicubic").scores["psnr"].round(6))) == 1
    save("photos/a.jp2", AERIAL)
    assert len(mfcn.train("fsrcnn", 2, "m.safetensors", datasets="photos", steps=1, batch=2, patch=24))


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda server: vrt("x.vrt", f"/vsicurl/{server}/a.tif"), "not a local file"),
        (lambda server: vrt("x.tif", f"{server}/a.tif"), "not a local file"),
        (lambda server: vrt("x.vrt", vrt("inner.vrt", f"/vsicurl/{server}/a.tif")), "not a local file"),
        (
            lambda server: vrt("x.vrt", write("map.xml", f"<GDAL_WMS><ServerUrl>{server}</ServerUrl></GDAL_WMS>")),
            "cannot be read",
        ),
        (lambda server: vrt("x.vrt", "x.vrt"), "within each other"),
        (lambda server: vrt("x.vrt", "a.tif", 'subClass="VRTRawRasterBand"'), "other things than rasters"),
        (lambda server: vrt("x.vrt", "a.tif", inside="<PixelFunctionCode>import os</PixelFunctionCode>"), "code"),
        (lambda server: vrt("x.vrt", "a.tif", 'pixelfunctionlanguage="Python"'), "code"),
    ],
)
def test_a_vrt_reads_local_rasters_only_and_runs_no_code(server, make, reason):
    for folder in (".", "served"):
        save_raster(f"{folder}/a.tif", DEEP[:1])
    with pytest.raises(mfcn.InputError, match=reason):
        mfcn.upscale(make(server), "out.tif", "bicubic")


def test_the_source_of_a_vrt_is_never_overwritten():
    save_raster("a.tif", DEEP[:1])
    with pytest.raises(mfcn.InputError, match="never overwritten"):
        mfcn.upscale(vrt("x.vrt", "a.tif"), "a.tif", "bicubic", overwrite=True)
    assert np.array_equal(read_raster("a.tif"), DEEP[:1])


def coarse(ratio):
    return UTM | {"transform": UTM["transform"] @ rasterio.Affine.scale(ratio)}


def test_bands_on_two_grids_stack_onto_one(cli):
    save_raster("B8A.jp2", DEEP[2:, ::2, ::2], **LOSSLESS, **coarse(2))
    for name, band in (("B04", DEEP[:1]), ("B03", DEEP[1:2])):
        save_raster(f"{name}.jp2", band, **LOSSLESS, **UTM)
    assert cli("upscale", "B8A.jp2", "B04.jp2", "B03.jp2", "out.tif", "--stack", "--tile", 64)[0] == 0
    with rasterio.open("out.tif") as raster:
        assert raster.descriptions == ("B8A", "B04", "B03") and raster.res == (5, 5) and raster.crs == UTM["crs"]
        expected = [mfcn.load(scale=4)(DEEP[2, ::2, ::2]), *map(mfcn.load(), DEEP[:2])]
        assert np.abs(raster.read().astype(int) - expected).max() <= 1
    save_raster("B01.tif", DEEP[:1, ::6, ::6], **coarse(6))
    save_raster("moved.tif", DEEP[:1], **UTM | {"transform": UTM["transform"] @ rasterio.Affine.translation(1, 0)})
    save_raster("float.tif", DEEP[:1].astype(np.float32), **UTM)
    for other, reason in (("B01.tif", "needs ×12"), ("moved.tif", "extent or grid"), ("float.tif", "data type")):
        status, output = cli("upscale", "B04.jp2", other, "no.tif", "--stack")
        assert status == 2 and reason in output
    assert "--stack" in cli("upscale", "B04.jp2", "B03.jp2", "no.tif")[1]
    assert cli("upscale", "B04.jp2", "B03.jp2", "apart")[0] == 0 and Path("apart/B03.tif").exists()


def test_pieces_within_bounds_are_the_wholes_own_pixels(cli):
    pixels = DEEP.copy()
    pixels[:, 60:90, 70:100] = 0
    save_raster("in.tif", pixels, nodata=0, **UTM)
    whole = read_raster(mfcn.upscale("in.tif", "whole.tif", tile=48))
    for left, top, right, bottom in ((0, 0, 77, 100), (77, 13, 192, 100), (150, 150, 300, 300)):
        bounds = (500_000 + 10 * left, 5_000_000 - 10 * bottom, 500_000 + 10 * right - 3, 5_000_000 - 10 * top)
        assert cli("upscale", "in.tif", "part.tif", "--tile", 48, "--overwrite", "--bounds", *bounds)[0] == 0
        with rasterio.open("part.tif") as part:
            assert np.array_equal(part.read(), whole[:, 2 * top : 2 * bottom, 2 * left : 2 * right])
            assert (part.bounds.left, part.bounds.top) == (bounds[0], bounds[3])
    assert "EPSG:32632" in cli("upscale", "in.tif", "no.tif", "--bounds", -9, 45, 10, 46)[1]


def test_bounds_read_only_what_they_need():
    large = np.tile(DEEP[:1], (1, 16, 16))
    save_raster("in.tif", large, tiled=True, compress="deflate", **UTM)
    with rasterio.open("in.tif") as raster:
        start = int(raster.get_tag_item("BLOCK_OFFSET_10_10", "TIFF", 1))
    with Path("in.tif").open("r+b") as file:
        file.seek(start)
        file.write(bytes(100))
    assert read_raster(
        mfcn.upscale("in.tif", "out.tif", "fsrcnn", bounds=(500_000, 4_999_000, 501_000, 5_000_000))
    ).shape == (1, 200, 200)
    with pytest.raises(mfcn.InputError, match="cannot be read"):
        mfcn.upscale("in.tif", "whole.tif", "bicubic")


@pytest.mark.data
def test_sentinel_2_as_one_jpeg_2000_file_for_each_band(cli, data):
    for grid in ("10m", "20m"):
        with rasterio.open(data / f"Sentinel2/T33UUB_{grid}.tif") as scene:
            for name, band in zip(scene.descriptions, scene.read(), strict=True):
                save_raster(f"{name}.jp2", band[None], crs=scene.crs, transform=scene.transform, nbits=15, **LOSSLESS)
    bounds = (341_000, 6_177_000, 342_010, 6_178_000)
    assert cli("upscale", "B04.jp2", "B08.jp2", "B11.jp2", "out.tif", "--stack", "--cog", "--bounds", *bounds)[0] == 0
    with rasterio.open("out.tif") as out:
        assert (out.shape, tuple(out.bounds), out.descriptions) == ((200, 202), bounds, ("B04", "B08", "B11"))
        assert out.read(3).mean() == pytest.approx(read_raster("B11.jp2")[0, 100:150, 50:100].mean(), rel=0.01)


def test_arrays_keep_their_order_of_axes_and_their_mask():
    enlarge, cube = mfcn.load("fsrcnn"), np.concatenate([DEEP, DEEP])[:, :40, :50]
    assert np.array_equal(enlarge(cube), enlarge(cube.transpose(1, 2, 0)).transpose(2, 0, 1))
    with pytest.raises(mfcn.InputError, match="band_axis"):
        enlarge(np.ones((20, 30, 40)))
    assert enlarge(np.ones((20, 30, 40)), band_axis=0).shape == (20, 60, 80)
    cube[:, 10:20, 10:20] = 0
    masked = enlarge(np.ma.masked_equal(cube, 0))
    assert np.array_equal(masked.filled(), enlarge(cube, nodata=0)) and masked.mask.sum() == 6 * 400


@pytest.mark.parametrize("chunks", [None, 64])
def test_xarray_keeps_its_coordinates_and_dask_stays_lazy(monkeypatch, chunks):
    rioxarray, dask = pytest.importorskip("rioxarray"), pytest.importorskip("dask")
    monkeypatch.setattr("mfcn.scenes.arrays.LAZY_TILE", 100)
    pixels = DEEP.copy()
    pixels[:, 90:110, :30] = 0
    image = rioxarray.open_rasterio(save_raster("in.tif", pixels, nodata=0, **UTM), chunks=chunks)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed too soon")):
        large = mfcn.load("fsrcnn", 3)(image)
    expected = rioxarray.open_rasterio(mfcn.upscale("in.tif", "out.tif", "fsrcnn", 3))
    assert (large.chunks is None) == (chunks is None) and "fsrcnn" in large.attrs["ENLARGED"]
    assert (large.rio.crs, large.rio.nodata, large.dims) == (expected.rio.crs, 0, expected.dims)
    assert large.rio.transform().almost_equals(expected.rio.transform())
    assert np.allclose(large.x, expected.x, rtol=0) and np.allclose(large.y, expected.y, rtol=0)
    assert np.abs(large.values.astype(int) - expected.values).max() <= 1
    both = mfcn.load("fsrcnn", 3)(image.to_dataset("band").rename({1: "red", 2: "green", 3: "blue"}))
    assert both["red"].shape == (576, 576) and both.rio.crs == expected.rio.crs


U_NET = """
    import torch
    import torch.nn.functional as F
    from torch import nn

    class Net(nn.Module):
        def __init__(self, scale):
            super().__init__()
            self.down = nn.ModuleList(nn.Conv2d(3 + 5 * bool(level), 8, 3, padding=1) for level in range(5))
            self.up = nn.ModuleList(nn.Conv2d(16, 8, 3, padding=1) for _ in range(4))
            self.last = nn.Sequential(nn.Conv2d(8, 3 * scale**2, 3, padding=1), nn.PixelShuffle(scale))

        def forward(self, low):
            skips = [self.down[0](low).relu()]
            for layer in self.down[1:]:
                skips.append(3 * layer(F.max_pool2d(skips[-1], 2)).relu())
            x = skips.pop()
            for layer in self.up:
                x = 2 * layer(torch.cat([F.interpolate(x, scale_factor=2.0), skips.pop()], 1)).relu()
            return F.interpolate(low, scale_factor=2.0) + self.last(x) / 4
"""


def test_a_network_with_strides_takes_any_size_and_tiles_without_seams():
    write("net.py", U_NET)
    image = read_raster(PACKAGE / "sample/scene.tif").transpose(1, 2, 0)
    image = np.tile(image, (3, 3, 1))[:430, :390]
    whole, tiled = (mfcn.load("net.py:Net", tile=tile)(image) for tile in (1000, 100))
    assert (
        whole.shape == (860, 780, 3) and np.abs(whole.astype(int) - tiled).max() <= 1 and (whole != tiled).mean() < 1e-3
    )
    pytest.importorskip("onnxscript")
    sides = {axis: 16 * torch.export.Dim(name, min=2, max=999) for axis, name in ((2, "h"), (3, "w"))}
    network = mfcn.load("net.py:Net").model.network
    torch.onnx.export(network, (torch.rand(1, 3, 64, 48),), "net.onnx", dynamic_shapes=(sides,), verbose=False)
    small = mfcn.load("net.onnx")(image[:50, :70])
    assert (
        small.shape == (100, 140, 3) and np.abs(small.astype(int) - mfcn.load("net.py:Net")(image[:50, :70])).max() <= 1
    )
