"""What only a real GPU can show. `test_devices.py` has what a simulated one can."""

import numpy as np
import pytest
import torch
from helpers import PACKAGE, read_raster, run

import mfcn
from mfcn.training import stepper

pytestmark = pytest.mark.cuda
ENGINES = ["eager", "triton"]


@pytest.mark.parametrize("engine", ENGINES)
def test_scores_are_those_of_the_cpu(tiles, engine):
    models = ["bicubic", "srcnn", "fsrcnn", "vdsr", "drrn", "symrcn", "mfcn", "edsr", "span", "mfcn-lite", "mfcn-max"]
    on_gpu = run(datasets=tiles, models=models, scales=3, device="cuda", engine=engine, out="gpu")
    on_cpu = run(datasets=tiles, models=models, scales=3, device="cpu", out="cpu")
    assert len(on_gpu.cases) == len(models)
    for first, second in zip(on_cpu.cases, on_gpu.cases, strict=True):
        assert second.scores["psnr"] == pytest.approx(first.scores["psnr"], abs=0.002)


@pytest.mark.parametrize("engine", ENGINES)
def test_timing_names_the_gpu(tiles, engine):
    (case,) = run(datasets=tiles, models=["mfcn"], scales=2, device="cuda", engine=engine, timing=True).cases
    assert case.timing.environment.device == torch.cuda.get_device_name()


def test_a_scene_is_enlarged_as_on_the_cpu():
    scene = PACKAGE / "sample/scene.tif"
    on_gpu = read_raster(mfcn.upscale(scene, "gpu.tif", device="cuda", tile=96))
    on_cpu = read_raster(mfcn.upscale(scene, "cpu.tif", device="cpu"))
    assert np.abs(on_gpu.astype(int) - on_cpu).max() <= 1


def validation_after_training(model, out, **options):
    log = mfcn.train(model, 2, f"{out}.safetensors", datasets="tiles", batch=8, patch=24, steps=300, **options)
    return log.psnr.iloc[-1]


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("mfcn", {}),
        ("mfcn", {"compile": True}),
        ("mfcn-max", {"recipe": "colourful"}),
        ("drrn", {"recipe": "growing"}),
    ],
    ids=str,
)
def test_graphs_train_as_plain_steps_do(tiles, monkeypatch, model, options):
    graphed = validation_after_training(model, "graphed", **options)
    monkeypatch.setattr(stepper.Stepper, "step", lambda *given, step=stepper.Stepper.step: step(*given[:-1], False))
    plain = validation_after_training(model, "plain", **options | {"compile": False})
    assert graphed == pytest.approx(plain, abs=0.1)
