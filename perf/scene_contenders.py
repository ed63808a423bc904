"""Ways to enlarge rasters from file to file. Each factory returns the call that is timed."""

import os
import shutil
import subprocess
import sys

import numpy as np
import rasterio
from contenders import peak_megabytes
from rasterio.windows import Window

LUMA = np.array([65.481, 128.553, 24.966], np.float32) / 255**2
LOOP_TILE, LOOP_MARGIN = 512, 12


def _remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


def product(source, target, model="mfcn-lite", stack=False):
    import mfcn.scenes.upscaler

    def work():
        mfcn.upscale(source, target, model, 2, stack=stack)
        _remove(target)
        return {"peak MB": peak_megabytes()}

    return work


def product_command(source, target):
    return lambda: (
        subprocess.run(
            [sys.executable, "-m", "mfcn", "upscale", source, target, "--overwrite"], check=True, capture_output=True
        ).returncode
    )


def onnxruntime_loop(source, target, onnx):
    """What users write themselves: windows with a margin, the network on luma, and cubic resampling for the rest."""
    import cv2
    import onnxruntime

    session = onnxruntime.InferenceSession(onnx)

    def enlarge(rgb):
        rgb = rgb.transpose(1, 2, 0).astype(np.float32)
        smooth = cv2.resize(rgb, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
        [[[sharp]]] = session.run(None, {session.get_inputs()[0].name: (rgb @ LUMA + 16 / 255)[None, None]})
        smooth += ((sharp - 16 / 255 - smooth @ LUMA) / LUMA.sum())[..., None]
        return smooth.clip(0, 255).round().astype(np.uint8).transpose(2, 0, 1)

    def work():
        with rasterio.open(source) as low:
            size = {
                "width": 2 * low.width,
                "height": 2 * low.height,
                "transform": low.transform @ rasterio.Affine.scale(0.5),
            }
            with rasterio.open(
                target, "w", **low.profile | size, predictor=2, zlevel=1, num_threads="all_cpus"
            ) as high:
                for top in range(0, low.height, LOOP_TILE):
                    for left in range(0, low.width, LOOP_TILE):
                        above, before = min(top, LOOP_MARGIN), min(left, LOOP_MARGIN)
                        height, width = min(LOOP_TILE, low.height - top), min(LOOP_TILE, low.width - left)
                        outer = Window(
                            left - before, top - above, before + width + LOOP_MARGIN, above + height + LOOP_MARGIN
                        )
                        pixels = enlarge(low.read(window=outer))[:, 2 * above :, 2 * before :]
                        high.write(
                            pixels[:, : 2 * height, : 2 * width],
                            window=Window(2 * left, 2 * top, 2 * width, 2 * height),
                        )
        target.unlink()
        return {"peak MB": peak_megabytes()}

    return work


def gdalwarp(sources, target, side):
    """One call for each file, compressed as the product does it."""
    creation = ["TILED=YES", "COMPRESS=DEFLATE", "ZLEVEL=1", "PREDICTOR=2", "NUM_THREADS=ALL_CPUS"]
    options = [
        "-q",
        "-overwrite",
        "-r",
        "lanczos",
        "-multi",
        "-wo",
        "NUM_THREADS=ALL_CPUS",
        "-ts",
        *[str(2 * side)] * 2,
    ]
    options += [word for each in creation for word in ("-co", each)]
    own = {"PATH": os.environ["PATH"]}  # rasterio points the environment at its own GDAL

    def work():
        for source in sources:
            subprocess.run(["gdalwarp", *options, source, target], check=True, env=own)

    return work
