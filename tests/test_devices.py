"""What can be checked of the GPU paths without a GPU."""

import subprocess
import sys
import weakref
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import PACKAGE, TINY_NETWORK, bench, model_file, psnrs, read_raster, save_raster, write
from safetensors.torch import load_file

import mfcn
from mfcn.bench.scoring import lpips
from mfcn.engines import graphs

SENSOR = "bench --dataset deep --scale 2 --model lanczos --model mfcn-sensor --degradation spread --metric scc"


def on_a_second_device(*commands):
    script = Path(__file__).with_name("standin.py")
    done = subprocess.run(
        [sys.executable, script, *(f"{c} --device cuda" for c in commands)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-1500:] + done.stderr[-3000:]


def test_bench_and_upscale_run_on_a_device_with_cudas_rules(cli, tiles):
    write("net.py", TINY_NETWORK)
    save_raster("deep/a.tif", read_raster(PACKAGE / "sample/scene.tif")[:, :48, :48].astype(np.uint16) * 9, nodata=0)
    models = ["bicubic", "srcnn", "mfcn-lite", "net.py:build"]
    chosen = " ".join(f"--model {model}" for model in models)
    scoring = f"bench --dataset tiles --scale 2 {chosen} --no-timing --save-images --out device"
    on_a_second_device(
        scoring,
        scoring,
        "bench --dataset deep --scale 2 --model fsrcnn --out bands",
        f"{SENSOR} --metric consistency --no-timing --out sensor",
        "upscale deep/a.tif device.tif --tile 32",
        "upscale tiles big --model net.py:build",
    )
    on_device, on_cpu = psnrs(mfcn.open_run("device")), psnrs(bench(datasets=tiles, models=models, device="cpu"))
    assert all(on_device[label] == pytest.approx(on_cpu[label], abs=0.002) for label in on_cpu)
    assert cli(*f"{SENSOR} --metric consistency --no-timing --out cpu --device cpu".split())[0] == 0
    assert cli("check", "sensor", "--against", "cpu")[0] == 0
    difference = read_raster("device.tif").astype(int) - read_raster(
        mfcn.upscale("deep/a.tif", "cpu.tif", device="cpu")
    )
    assert np.abs(difference).max() <= 1


def test_training_runs_on_a_device_with_cudas_rules_and_never_waits_for_it(tiles):
    job = "--scale 2 --dataset tiles --steps 4 --batch 2 --patch 24"
    on_a_second_device(
        f"train mfcn-lite {job} --precision fp16 --out half.safetensors",
        f"train mfcn-sensor {job} --recipe careful --degradation mtf=0.2,noise=1 --out sensor.safetensors",
        f"train mfcn-max {job} --recipe colourful --init bundled --out colour.safetensors",
        f"train fsrcnn {job} --precision fp32 --recipe paper --out device.safetensors",
    )
    options = {"datasets": tiles, "steps": 4, "batch": 2, "patch": 24, "precision": "fp32", "recipe": "paper"}
    mfcn.train("fsrcnn", 2, "cpu.safetensors", device="cpu", **options)
    torch.testing.assert_close(load_file("device.safetensors"), load_file("cpu.safetensors"), atol=2e-5, rtol=0)


@pytest.mark.parametrize(
    "message",
    [
        "MPS backend out of memory (MPS allocated: 17.45 GB)",
        "DefaultCPUAllocator: not enough memory: you tried to allocate 9 bytes.",
        "DefaultCPUAllocator: can't allocate memory",
    ],
)
def test_running_out_of_memory_is_recognised_on_every_system(message):
    model = model_file("large", f"if x.shape[-1] > 80:\n    raise RuntimeError({message!r})\nreturn up")
    assert mfcn.load(model)(np.ones((100, 100), np.uint8)).shape == (200, 200)


def test_lpips_takes_few_images_and_fewer_when_memory_runs_out(monkeypatch):
    counts = []

    def distances(truth, output):
        counts.append(len(truth))
        if len(truth) > 3:
            raise torch.OutOfMemoryError
        return output[:, 0, 0, 0]

    monkeypatch.setattr(lpips, "_distances", distances)  # stands in for VGG-16, which is a download
    images = torch.arange(20.0).view(20, 1, 1, 1).expand(20, 3, 256, 256)
    assert lpips.lpips(SimpleNamespace(colour_without_gaps=(images, images))).tolist() == list(range(20))
    assert counts[:3] == [8, 4, 2]


def test_cuda_graphs_share_one_pool_and_their_number_is_bounded(monkeypatch):
    pools, alive = [], weakref.WeakSet()

    class Graph:
        def __init__(self, work, pool):
            self.work, self.output, self.memory = work, work(), pool or object()
            pools.append(self.memory)
            alive.add(self)

        def pool(self):
            return self.memory

        def replay(self):
            self.output.copy_(self.work())

    monkeypatch.setattr(graphs, "capture", lambda work, pool: ((graph := Graph(work, pool)), graph.output))
    monkeypatch.setattr(torch.cuda, "device", lambda device: nullcontext())
    for network in [graphs.Graphed(torch.nn.Tanh()) for _ in range(10)]:
        for x in (torch.rand(size) for size in (3, 4, 3, 5)):
            assert torch.equal(network(x), x.tanh())
    assert len(pools) == 30 and len(set(pools)) == 1 and len(alive) == graphs.KEPT_GRAPHS
