"""An output means what its input meant, from any format to any other, or it is refused."""

import struct
from pathlib import Path

import numpy as np
import pytest
import rasterio
from helpers import TILES, UTM, bench, read, read_raster, save, save_raster, write
from PIL import Image, ImageCms, ImageOps, PngImagePlugin
from PIL.PngImagePlugin import PngInfo
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp

import mfcn

AERIAL = read(TILES / "yell/road.png")[40:88, 40:100]
BANDS = AERIAL.transpose(2, 0, 1)
ALPHA = np.full((48, 60, 1), 255, np.uint8)
ALPHA[:12] = 0
LINEAR = (
    ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
    .tobytes()
    .replace("sRGB".encode("utf-16-be"), "mine".encode("utf-16-be"))
)


def camera(path):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "Maker"
    exif.get_ifd(0x8769)[0x9003], exif.get_ifd(0x8825)[1] = "2020:01:02 03:04:05", "N"
    return save(path, AERIAL, exif=exif, quality=98)


def with_gamma(path):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", 100_000))
    return save(path, AERIAL, pnginfo=chunks)


KINDS = {
    "rgb.png": lambda path: save(path, AERIAL),
    "grey.png": lambda path: save(path, AERIAL, "L"),
    "bilevel.png": lambda path: save(path, np.kron(AERIAL[::12, ::12, 0] > 128, np.ones((12, 12), bool))),
    "palette.png": lambda path: save(path, AERIAL, "P"),
    "palette.gif": lambda path: save(path, AERIAL, "P"),
    "palette.tif": lambda path: save(path, AERIAL, "P"),
    "clear.png": lambda path: save(path, np.concatenate([AERIAL, ALPHA], 2)),
    "clear.tif": lambda path: save(path, np.concatenate([AERIAL, ALPHA], 2)),
    "clear grey.png": lambda path: save(path, np.concatenate([AERIAL, ALPHA], 2), "LA"),
    "opaque.png": lambda path: save(path, AERIAL, "RGBA"),
    "opaque.tif": lambda path: save(path, AERIAL, "RGBA"),
    "deep.png": lambda path: save_raster(path, BANDS.astype(np.uint16) * 257, driver="PNG"),
    "deep.tif": lambda path: save_raster(path, BANDS.astype(np.uint16) * 257, photometric="rgb"),
    "white is zero.tif": lambda path: save_raster(path, 255 - BANDS[:1], photometric="miniswhite"),
    "four bits.tif": lambda path: save_raster(path, BANDS[:1] // 16, nbits=4),
    "inks.tif": lambda path: save(path, AERIAL, "CMYK"),
    "inks.jpg": lambda path: save(path, AERIAL, "CMYK", quality=98),
    "camera.jpg": camera,
    "turned.tif": lambda path: save(path, AERIAL, tiffinfo={0x0112: 6}),
    "gamma.png": with_gamma,
    "profile.png": lambda path: save(path, AERIAL, icc_profile=LINEAR),
    "profile.tif": lambda path: save(path, AERIAL, icc_profile=LINEAR),
    "photo.webp": lambda path: save(path, AERIAL, lossless=True),
    "photo.bmp": lambda path: save(path, AERIAL),
    "photo.jfif": lambda path: save(path, AERIAL, format="JPEG", quality=98),
    "photo.jp2": lambda path: save(path, AERIAL),
}
REFUSED = {
    **dict.fromkeys(["clear.png", "clear.tif", "clear grey.png"], ("jpg", "bmp")),
    **dict.fromkeys(["deep.png", "deep.tif"], ("jpg", "bmp", "webp")),
    **dict.fromkeys(["profile.png", "profile.tif"], ("bmp",)),
    "gamma.png": ("tif", "jpg", "bmp", "webp"),
}


def as_shown(path):
    """By Pillow, over a grey page; and the profile and gamma that go with those values."""
    with Image.open(path) as image:
        shown = Image.new("RGBA", (upright := ImageOps.exif_transpose(image)).size, "grey")
        shown.alpha_composite(upright.convert("RGBA"))
        return np.array(shown, float), image.info.get("icc_profile") or None, image.info.get("gamma")


@pytest.mark.parametrize("suffix", ["tif", "png", "jpg", "webp", "bmp"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_shows_alike_in_every_format_or_is_refused(kind, suffix):
    source, target = KINDS[kind](Path(kind)), Path(f"out.{suffix}")
    if suffix in REFUSED.get(kind, ()):
        with pytest.raises(mfcn.InputError) as refusal:
            mfcn.upscale(source, target, "bicubic")
        assert f"a .{suffix}" not in str(refusal.value) and list(Path().iterdir()) == [source]
        return
    (before, *colour), (after, *kept) = as_shown(source), as_shown(mfcn.upscale(source, target, "bicubic"))
    shrunk = after.reshape(len(before), 2, -1, 2, 4).mean((1, 3))
    assert np.abs(shrunk - before).mean() < 5 and kept == colour
    with rasterio.open(target) as raster:
        if kind.startswith(("deep", "rgb", "camera")):
            assert raster.colorinterp[:3] == (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
        said = str([raster.tags(), raster.tags(ns="xml:XMP"), Image.open(target).info])
        assert "scale 2, model bicubic" in said


def test_an_output_names_its_weights():
    with rasterio.open(mfcn.upscale(save_raster("in.tif", BANDS, **UTM), "out.tif", "fsrcnn", 3, cog=True)) as raster:
        assert "scale 3, model fsrcnn, weights fsrcnn-x3.safetensors (sha256 " in raster.tags()["ENLARGED"]


def test_premultiplied_alpha_stays_so_or_is_refused():
    pixels = np.concatenate([BANDS * (ALPHA[..., 0] > 0), ALPHA.transpose(2, 0, 1)])
    save_raster("in.tif", pixels, photometric="rgb", alpha="premultiplied")
    with Image.open(mfcn.upscale("in.tif", "out.tif", "bicubic")) as picture:
        assert picture.tag_v2[338] == (1,)  # ExtraSamples: associated alpha
    with pytest.raises(mfcn.InputError, match="premultiplied"):
        mfcn.upscale("in.tif", "out.png", "bicubic")


def test_control_points_on_pixel_centres_and_geolocation_arrays_keep_their_ground():
    points = [GroundControlPoint(row, column, column, -row) for row, column in ((0.5, 0.5), (10, 3), (40, 50))]
    save_raster("in.tif", BANDS, gcps=points, crs="EPSG:4326")
    with rasterio.open("in.tif", "r+") as raster:
        raster.update_tags(AREA_OR_POINT="Point")
        raster.update_tags(
            ns="GEOLOCATION", PIXEL_OFFSET="2", PIXEL_STEP="5", LINE_OFFSET="0", LINE_STEP="1", X_BAND="1"
        )
    with rasterio.open("in.tif") as old, rasterio.open(mfcn.upscale("in.tif", "out.tif", "bicubic")) as new:
        assert [(p.row, p.col) for p in new.gcps[0]] == [(2 * p.row, 2 * p.col) for p in old.gcps[0]]
        steps = {"PIXEL_OFFSET": "4", "PIXEL_STEP": "10", "LINE_OFFSET": "0", "LINE_STEP": "2", "X_BAND": "1"}
        assert new.tags(ns="GEOLOCATION") == steps


def test_whatever_sidecars_gdal_finds_are_kept_and_nothing_hidden_is_left():
    save_raster("Tile.tif", BANDS)
    write("TILE.TFW", "2\n0\n0\n-2\n101\n199\n")
    imd = write(
        "Tile.IMD", 'version = "AA";\nBEGIN_GROUP = IMAGE_1\n\tsatId = "WV02";\nEND_GROUP = IMAGE_1\nEND;\n'
    ).read_text()
    with rasterio.open(mfcn.upscale("Tile.tif", "out.tif", "bicubic")) as raster:
        assert raster.transform == rasterio.Affine(1, 0, 100, 0, -1, 200) and "WV02" in str(raster.tags(ns="IMD"))
    assert not list(Path().glob(".*")) and Path("Tile.IMD").read_text() == imd


def test_bands_saved_as_pages_are_refused():
    from skimage.io import imsave

    Path("data").mkdir()
    imsave("data/cube.tif", np.resize(AERIAL, (48, 40, 13)).astype(np.uint16), check_contrast=False)
    for attempt in (lambda: mfcn.upscale("data/cube.tif", "out.tif"), lambda: bench(datasets="data", models="bicubic")):
        with pytest.raises(mfcn.InputError, match="48 pages"):
            attempt()


def test_lab_colours_and_a_swollen_text_chunk_are_refused():
    Image.new("LAB", (20, 20), (255, 0, 0)).save("lab.tif")
    (chunks := PngInfo()).add_text("note", "a" * (2 << 20), zip=True)
    Image.fromarray(AERIAL).save("text.png", pnginfo=chunks)
    for name, reason in (("lab.tif", "Lab"), ("text.png", "too large")):
        with pytest.raises(mfcn.InputError, match=reason):
            mfcn.upscale(name, "out.tif", "bicubic")


def test_no_impossible_value_is_made():
    radar = np.random.default_rng(0).exponential(0.05, (1, 64, 64)).astype(np.float32)
    radar[0, 20, 20], radar[0, 40, 9] = 30, 80
    assert read_raster(mfcn.upscale(save_raster("radar.tif", radar, **UTM), "a.tif")).min() == 0
    assert mfcn.load()(radar[0] - 0.01).min() < -0.01  # a signed band is left alone
    saturated = (BANDS.astype(np.uint16) * 24).clip(max=4095)
    assert read_raster(mfcn.upscale(save_raster("deep.tif", saturated, nbits=12, **UTM), "b.tif")).max() == 4095


def test_an_empty_fourth_band_is_not_transparency():
    output = read_raster(mfcn.upscale(save_raster("in.tif", np.concatenate([BANDS, BANDS[:1] * 0]), **UTM), "out.tif"))
    assert (output[0] == mfcn.load()(AERIAL[..., 0])).all() and output[3].max() <= 1


@pytest.mark.parametrize("side", [2, 3])
def test_repeated_pixels_are_pointed_out(cli, side):
    save_raster("data/blocks.tif", BANDS.repeat(side, 1).repeat(side, 2)[:, 1:], **UTM)
    for command in ("upscale data/blocks.tif a.tif", "bench --dataset data --model fsrcnn --scale 2 --no-timing"):
        status, output = cli(*command.split())
        assert status == 0 and f"repeated {side}×{side}" in output and "gdal_translate" in output
    assert "repeated" not in cli("upscale", save_raster("plain.tif", BANDS), "b.tif")[1]
