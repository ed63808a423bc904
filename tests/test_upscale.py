import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
from helpers import (
    COMMAND,
    PACKAGE,
    TILES,
    TINY_NETWORK,
    UTM,
    model_file,
    noise,
    read,
    read_raster,
    save,
    save_raster,
    write,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.rpc import RPC
from rasterio.transform import RPCTransformer

import mfcn
from mfcn.zoo.architectures import ARCHITECTURES

AERIAL = read(TILES / "yell/road.png")[40:88, 40:100]
BANDS = AERIAL.transpose(2, 0, 1)


def repeat(pixels, scale):
    return pixels.repeat(scale, -1).repeat(scale, -2)


@pytest.mark.parametrize(("suffix", "driver"), [("tif", "GTiff"), ("png", "PNG")])
@pytest.mark.parametrize("model", ["bicubic", "mfcn"])
def test_sixteen_bits_stay(model, suffix, driver):
    source = save_raster(f"in.{suffix}", np.full((3, 20, 20), 3000, np.uint16), driver=driver)
    output = read_raster(mfcn.upscale(source, f"out.{suffix}", model))
    assert output.dtype == np.uint16 and output.shape == (3, 40, 40) and (output == 3000).all()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_exif_orientation_is_applied_once_and_the_profile_kept(suffix):
    exif, profile = Image.Exif(), ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif[0x0112] = 6
    save("in.jpg", AERIAL[:20, :40], exif=exif, icc_profile=profile)
    with Image.open(mfcn.upscale("in.jpg", f"out.{suffix}")) as image:
        assert ImageOps.exif_transpose(image).size == (40, 80) and image.info["icc_profile"] == profile


@pytest.mark.parametrize("suffix", ["png", "webp", "tif"])
@pytest.mark.parametrize(("mode", "kept"), [("RGB", "RGB"), ("L", "L"), ("P", "RGB"), ("RGBA", "RGBA"), ("LA", "LA")])
def test_picture_modes(mode, kept, suffix):
    alpha = np.full((48, 60, 1), 255, np.uint8)
    alpha[:10] = 0
    source = save(f"in.{suffix}", np.concatenate([AERIAL, alpha], 2) if "A" in mode else AERIAL, mode, lossless=True)
    output = np.array(Image.open(mfcn.upscale(source, f"out.{suffix}", "fsrcnn")).convert(kept))
    assert np.abs(output[20::2, ::2].astype(int) - np.array(Image.open(source).convert(kept))[10:]).mean() < 10
    if "A" in mode:
        assert (output[..., -1] == repeat(alpha[..., 0], 2)).all()


@pytest.mark.parametrize(
    ("name", "scale"),
    [*((name, 2) for name in ARCHITECTURES if "@" not in name), ("srcnn", 3), ("fsrcnn", 4), ("mfcn", 3)],
)
def test_tiles_leave_no_seams(name, scale):
    image = np.random.default_rng(0).random((8 if name == "drrn" else 97, 131), np.float32)  # DRRN is slow
    whole, tiled = (
        mfcn.load(name, scale, tile=tile, mtf=0.3 if "sensor" in name else None)(image) for tile in (1000, 32)
    )
    assert np.abs(whole - tiled).max() < 1e-5


def test_tiles_leave_no_seams_around_gaps_or_with_a_users_network():
    write("net.py", TINY_NETWORK)
    image = np.random.default_rng(0).random((70, 90), np.float32)
    image[20:50, 25:70] = image[::9, ::7] = np.nan
    for name in ("fsrcnn", "net.py:build"):
        whole, tiled = (mfcn.load(name, 2, tile=tile)(image) for tile in (1000, 16))
        np.testing.assert_allclose(tiled, whole, atol=1e-5)


@pytest.mark.parametrize("cog", [False, True])
@pytest.mark.parametrize("turn", [0, 30])
def test_georeferencing_and_metadata_are_kept(turn, cog):
    transform = UTM["transform"] @ rasterio.Affine.rotation(turn)
    save_raster("in.tif", noise(5, 37, 50).astype(np.int16) - 99, crs=UTM["crs"], transform=transform, nodata=-999)
    with rasterio.open("in.tif", "r+") as raster:
        raster.descriptions, raster.units = tuple("abcdé"), ("K",) * 5
        raster.scales, raster.offsets = (0.5,) * 5, (1, 2, 3, 4, 5)
        raster.colorinterp = [ColorInterp.blue, ColorInterp.green, ColorInterp.red, *[ColorInterp.undefined] * 2]
        raster.update_tags(SENSOR="MSI", AREA_OR_POINT="Point")
        raster.update_tags(ns="IMAGERY", CLOUDCOVER="3")
        raster.update_tags(2, WAVELENGTH="560", STATISTICS_MEAN="1")
    with rasterio.open("in.tif") as old, rasterio.open(mfcn.upscale("in.tif", "out.tif", "fsrcnn", 4, cog=cog)) as new:
        assert (new.width, new.height) == (200, 148) and new.res == pytest.approx((2.5, 2.5))
        for x, y in ((0, 0), (50, 0), (50, 37)):
            assert new.transform @ (4 * x, 4 * y) == pytest.approx(old.transform @ (x, y), abs=1e-6)
        for name in ("crs", "dtypes", "nodata", "descriptions", "units", "scales", "offsets", "colorinterp"):
            assert getattr(new, name) == getattr(old, name), name
        assert new.tags().items() >= old.tags().items() and new.tags(2) == {"WAVELENGTH": "560"}
        assert new.tags(ns="IMAGERY") == {"CLOUDCOVER": "3"}
        assert new.compression.name == "deflate" and new.block_shapes[0][0] == new.block_shapes[0][1]
        assert (new.tags(ns="IMAGE_STRUCTURE").get("LAYOUT") == "COG") == cog
    assert sorted(map(str, Path().iterdir())) == ["in.tif", "out.tif", *["out.tif.aux.xml"] * cog]


def test_a_large_cog_has_overviews():
    with rasterio.open(
        mfcn.upscale(save_raster("in.tif", noise(1, 40, 300), **UTM), "out.tif", "bicubic", 4, cog=True)
    ) as cog:
        assert cog.overviews(1) == [2, 4] and cog.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"


def test_control_points_and_rpcs_point_at_the_same_ground():
    def term(index):
        return [float(place == index) for place in range(20)]

    offsets = {"height_off": 0, "lat_off": 45, "long_off": 9, "line_off": 20, "samp_off": 25}
    scales = {"height_scale": 100, "lat_scale": 0.1, "long_scale": 0.1, "line_scale": 20, "samp_scale": 25}
    terms = {"line_num_coeff": term(2), "line_den_coeff": term(0), "samp_num_coeff": term(1), "samp_den_coeff": term(0)}
    points = [GroundControlPoint(row, column, column, -row) for row, column in ((0, 0), (10.5, 3), (40, 50))]
    save_raster("in.tif", BANDS, gcps=points, crs="EPSG:4326", rpcs=RPC(**offsets, **scales, **terms))
    with rasterio.open("in.tif") as old, rasterio.open(mfcn.upscale("in.tif", "out.tif", "bicubic", 3)) as new:
        assert [(p.row, p.col, p.x, p.y) for p in new.gcps[0]] == [(3 * p.row, 3 * p.col, p.x, p.y) for p in points]
        assert new.gcps[1] == "EPSG:4326"
        before, after = (RPCTransformer(raster.rpcs).rowcol(9.03, 45.02, 0, op=float) for raster in (old, new))
        assert after == pytest.approx([3 * place for place in before])


@pytest.mark.parametrize("model", ["bicubic", "mfcn"])
@pytest.mark.parametrize(
    ("dtype", "gap", "nodata"), [("float32", np.nan, None), ("uint16", 0, 0), ("float32", -3.4e38, -3.4e38)]
)
def test_nodata_keeps_its_shape_and_leaves_no_rim(model, dtype, gap, nodata):
    pixels = np.full((1, 24, 24), 3000, dtype)
    pixels[0, :5, :7] = pixels[0, 12, 12] = gap
    output = read_raster(mfcn.upscale(save_raster("in.tif", pixels, nodata=nodata, **UTM), "out.tif", model, 4))
    np.testing.assert_array_equal(output, repeat(pixels, 4))


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(["uint8", "uint16", "int16", "int32", "float32", "float64"]), st.integers(1, 5), st.integers(0, 3)
)
def test_no_valid_pixel_becomes_nodata(dtype, bands, nodata):
    image = np.choose(noise(13, 9, bands) % 5, [0, 1, 2, 3, 120]).astype(dtype)
    output = mfcn.load("bicubic", 3, tile=8)(image, nodata)
    assert output.dtype == dtype and ((output == nodata) == (image == nodata).repeat(3, 0).repeat(3, 1)).all()


@pytest.mark.parametrize("cog", [False, True])
def test_stored_mask_is_kept_and_empty_windows_are_skipped(cog):
    mask = np.zeros((48, 60), np.uint8)
    mask[3:14, 2:15] = 255
    save_raster("in.tif", BANDS * (mask > 0), **UTM)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.open("in.tif", "r+") as raster:
        raster.write_mask(mask)
    model = model_file("counting", "print(x.shape[-1], file=open('sizes', 'a'))\nreturn up")
    with rasterio.open(mfcn.upscale("in.tif", "out.tif", model, tile=32, cog=cog)) as raster:
        windows = [size for size in Path("sizes").read_text().split() if size == "60"]
        assert (raster.dataset_mask() == repeat(mask, 2)).all() and len(windows) == 1


@pytest.mark.parametrize("labelling", [{"photometric": "rgb", "alpha": "unspecified"}, {}], ids=["plain", "as alpha"])
def test_near_infrared_is_enlarged_as_data(labelling):
    infrared = AERIAL[::-1, :, 1].copy()
    infrared[5, 5] = 0
    save_raster("in.tif", np.concatenate([BANDS, infrared[None]]), **labelling, **UTM)
    output, model = read_raster(mfcn.upscale("in.tif", "out.tif")), mfcn.load()
    assert (output[3] == model(infrared)).all() and (output[0] == model(AERIAL[..., 0])).all()


def test_rgb_goes_through_luma_in_files_as_in_arrays():
    scene = PACKAGE / "sample/scene.tif"
    expected = mfcn.load("fsrcnn")(read_raster(scene).transpose(1, 2, 0)).transpose(2, 0, 1)
    assert (read_raster(mfcn.upscale(scene, "out.tif", "fsrcnn")) == expected).all()


def test_any_range_is_enlarged_alike_and_nothing_is_clipped():
    model, band = mfcn.load("mfcn"), read(TILES / "yell/road.png")[:64, :64, 1].astype(np.float64)
    np.testing.assert_allclose((model(band * 1e-6 - 5) + 5) * 1e6, model(band), atol=0.01)
    band[30, 30] = 50_000
    assert model(band).max() > 25_000


@pytest.mark.parametrize("fill", [-9999, -3.4e38])
def test_an_undeclared_fill_value_is_refused(fill):
    reflectance = AERIAL[..., 0].astype(np.float32) / 255
    reflectance[:5] = fill
    with pytest.raises(mfcn.InputError, match="looks like nodata"):
        mfcn.load("bicubic")(reflectance)
    assert mfcn.load("bicubic")(reflectance, nodata=fill)[10:].min() > -0.1


def test_what_would_be_damaged_is_refused(cli):
    save_raster("classes.tif", noise(1, 20, 20) % 3, **UTM)
    with rasterio.open("classes.tif", "r+") as raster:
        raster.write_colormap(1, {0: (0, 0, 0), 1: (0, 99, 0), 2: (0, 0, 99)})
    save_raster("geo.tif", BANDS, **UTM)
    save_raster("float.tif", BANDS.astype(np.float32))
    save("alpha.png", noise(9, 9, 4))
    write("mine.tif", "my own")
    Path("cut.tif").write_bytes(Path("geo.tif").read_bytes()[:4000])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for arguments, reason in (
        ("classes.tif out.tif", "colour-mapped"),
        ("geo.tif out.png", "georeferenced"),
        ("float.tif out.png", "3 bands of float32"),
        ("alpha.png out.jpg", "transparency"),
        ("geo.tif geo.tif --overwrite", "never overwritten"),
        ("geo.tif mine.tif", "--overwrite"),
        ("geo.tif out.tif --scale 5", "×5"),
        ("cut.tif out.tif", "cut.tif cannot be read"),
        (". .", "input folder"),
    ):
        status, output = cli("upscale", *arguments.split())
        assert status == 2 and reason in output, arguments
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("value", ["nan", "inf"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"], ids=["as colour", "band by band"])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_model_that_overflows_writes_no_scene(cli, dtype, value):
    save_raster("in.tif", BANDS.astype(dtype), **UTM)
    model = model_file("wild", f"up[..., 30, 30] = float('{value}')\nreturn up")
    status, output = cli("upscale", "in.tif", "out.tif", "--model", model)
    assert status == 1 and "gave NaN or infinity near row 0, column 0" in output
    assert not list(Path().glob("*out.tif*"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits and signals")
def test_a_full_disk_or_a_kill_leaves_nothing_that_looks_finished():
    save_raster("in.tif", noise(3, 200, 200), **UTM)
    limited = (
        "import resource, mfcn\n"
        "size = mfcn.upscale('in.tif', 'whole.tif', 'bicubic').stat().st_size\n"
        "for room in (size // 2, size - 100):\n"
        "    resource.setrlimit(resource.RLIMIT_FSIZE, (room, size))\n"
        "    try: mfcn.upscale('in.tif', 'out.tif', 'bicubic')\n"
        "    except OSError as error: print(error)"
    )
    printed = subprocess.run([sys.executable, "-c", limited], capture_output=True, text=True).stdout
    assert printed.count("is the disk full") == 2 and sorted(map(str, Path().iterdir())) == ["in.tif", "whole.tif"]
    model = model_file("killer", "if self.calls == 8:\n    os.kill(os.getpid(), 9)\nreturn up")
    assert subprocess.run([*COMMAND, "upscale", "in.tif", "out.tif", "--model", model, "--tile", "64"]).returncode == -9
    assert not Path("out.tif").exists()
    mfcn.upscale("in.tif", "out.tif", "bicubic")
    assert not list(Path().glob(".*partial"))


def test_a_folder_resumes_and_one_bad_file_stops_nothing(cli, tiles):
    write(tiles / "bad.png", "no image")
    write(tiles / "yell/road.pgw", "2\n0\n0\n-2\n101\n199\n")
    arguments = ("upscale", tiles, tiles / "big", "--model", "bicubic")
    status, output = cli(*arguments)
    assert status == 2 and "1 of 7 images failed" in output and "bad.png" in output
    with rasterio.open(tiles / "big/yell/road.tif") as raster:
        assert raster.transform == rasterio.Affine(1, 0, 100, 0, -1, 200)
    save(tiles / "bad.png", AERIAL)
    stamp = (tiles / "big/soap/snags.png").stat().st_mtime_ns
    status, output = cli(*arguments)
    assert status == 0 and "6 of 7" in output and (tiles / "big/soap/snags.png").stat().st_mtime_ns == stamp
    assert cli(*arguments, "--scale", 3)[0] == 2
    assert cli(*arguments, "--scale", 3, "--overwrite")[0] == 0 and read(tiles / "big/bad.png").shape == (144, 180, 3)
