"""Means that stand side by side cover the same images and bands."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import TILES, UTM, bench, flat, model_file, read, save, save_raster

import mfcn

TWO = ["bicubic", "fsrcnn"]
BANDS = read(TILES / "yell/road.png")[:96, :96].transpose(2, 0, 1)
TWELVE_BITS = BANDS.astype(np.uint16) * 16


def test_blank_tiles_count_for_no_model_and_are_named(tiles):
    lead = np.ptp(bench(datasets=tiles, models=TWO).summary["psnr"])
    for name in ("black1", "black2"):
        save(f"tiles/{name}.png", flat(0, 48))
    results = bench(datasets="tiles", models=TWO)
    bicubic, network = results.summary["psnr"]
    assert network - bicubic == pytest.approx(lead) and 0.5 < lead < 1
    assert list(results.compare("bicubic")["difference"]) == pytest.approx([network - bicubic])
    assert "black1, black2" in results.latex() and "black1, black2" in results.report.read_text("utf-8")


def test_a_blank_tile_cannot_put_the_loser_first(tiles):
    save(tiles / "black.png", flat(0, 48))
    models = [model_file("loser", "up[..., 9, 9] += 1 / 255\nreturn up"), "fsrcnn"]
    loser, winner = bench(datasets=tiles, models=models).summary["psnr"]
    assert loser < winner


def test_an_image_that_one_model_reproduces_counts_for_none(tiles):
    models = ["bicubic", model_file("near", "return up"), "truth"]
    shutil.copytree(tiles, "truth")
    before = list(bench(datasets=tiles, models=models, out="before").summary["psnr"])
    blocks = flat(0, 48)
    blocks[0] = 9  # in the border that is shaved
    for folder in (tiles, Path("truth")):
        save(folder / "edge.png", blocks)
    results = bench(datasets=tiles, models=models)
    assert list(results.summary["psnr"]) == pytest.approx(before) and before[2] == np.inf
    assert "infinite for some model: edge" in results.latex()


def bands_run(pixels, name, **options):
    save_raster(f"{name}/a.tif", pixels)
    return bench(datasets=name, models=TWO, out=f"{name}-run", **options)


@pytest.mark.parametrize(("pixels", "hot"), [(TWELVE_BITS, 65535), (BANDS / np.float32(255), 80)], ids=["int", "float"])
def test_a_few_outliers_move_neither_the_peak_nor_the_score(pixels, hot):
    spoiled = pixels.copy()
    spoiled[0, 40, 40] = spoiled[2, 10, 70] = hot
    clean, results = bands_run(pixels, "clean"), bands_run(spoiled, "hot")
    assert list(results.summary["psnr"]) == pytest.approx(list(clean.summary["psnr"]), abs=0.1)
    assert "times the peak are left out of a" in results.report.read_text("utf-8")


@pytest.mark.parametrize("value", [0, 700, 65535])
def test_a_constant_band_leaves_the_other_bands_mean(value):
    padded = np.concatenate([TWELVE_BITS, np.full((1, 96, 96), value, np.uint16)])
    found, expected = (bands_run(*pair).summary for pair in ((padded, "four"), (TWELVE_BITS, "three")))
    for metric in ("psnr", "ssim", "ergas"):
        assert list(found[metric]) == pytest.approx(list(expected[metric]))


@pytest.mark.parametrize(
    ("pixels", "fill"), [(BANDS / np.float32(255), -9999), (TWELVE_BITS.astype(np.int16), -9999), (TWELVE_BITS, 65535)]
)
def test_bench_train_and_upscale_refuse_an_undeclared_fill_alike(cli, pixels, fill):
    pixels = pixels.copy()
    pixels[:, :20, :20] = fill
    save_raster("data/a.tif", pixels)
    for command in (
        "upscale data/a.tif big.tif",
        "bench --dataset data --model bicubic --peak 5000",
        "bench --dataset data/a.tif --model bicubic",
        "train fsrcnn --scale 2 --dataset data --out m.safetensors",
    ):
        status, output = cli(*command.split())
        assert status == 2 and f"{fill} lies far from all others, and looks like nodata" in output, command


def test_a_peak_in_other_units_is_refused():
    with pytest.raises(mfcn.InputError, match="other units"):
        bands_run(TWELVE_BITS, "deep", peak=1)


def test_a_channel_that_is_always_constant_is_refused_under_rgb_mean():
    save("red/a.png", BANDS.transpose(1, 2, 0) * np.array([1, 1, 0], np.uint8))
    with pytest.raises(mfcn.InputError, match="constant channel"):
        bench(datasets="red", models=TWO, protocol="rgb-mean")


def test_copies_are_named_and_count_once():
    for index in range(12):
        save(f"copies/{index:02}.{'tif' if index % 2 else 'png'}", BANDS.transpose(1, 2, 0))
    results = bench(datasets="copies", models=TWO)
    (row,) = results.compare("bicubic").itertuples()
    assert row.images == 1 and row.within_noise and "a copy of another image: 01, 02" in results.latex()


def test_the_caption_says_when_tiles_share_a_scene():
    save_raster("scene.tif", read(TILES / "yell/road.png").transpose(2, 0, 1), **UTM)
    assert "share a scene" in bench(datasets="scene.tif", models=TWO).latex("paired-scene")
