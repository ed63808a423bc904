"""Each kind of extension is one record in one table, and enlarging stands by itself."""

import csv
import shutil
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from helpers import PACKAGE, REPOSITORY, bench, model_file, read
from torch import nn

import mfcn
from mfcn.bench.metrics import METRICS, Metric
from mfcn.data.catalogue import read_catalogue
from mfcn.engines.fusion import fuse
from mfcn.engines.registry import ENGINES, Engine
from mfcn.engines.runtime import Runtime
from mfcn.support.downloads import Download
from mfcn.zoo.architectures import ARCHITECTURES
from mfcn.zoo.weights import Weights, find_weights


def test_a_new_metric_reaches_the_tables_the_statistics_the_csv_and_the_gate(cli, tiles, monkeypatch):
    mae = Metric("MAE", lambda pair: (pair.truth - pair.output).abs().mean((2, 3)), ".3f", 0.01, lower_is_better=True)
    monkeypatch.setitem(METRICS, "mae", mae)
    results = bench(datasets=tiles, models=["bicubic", "fsrcnn"])
    bicubic, network = results.tables["quality"]["×2 MAE"]
    assert network < bicubic and rf"\textbf{{{network:.3f}}}" in results.latex()
    assert list(results.tables["paired-mae-tiles"]["MAE Δ"]) == pytest.approx([bicubic - network])
    assert results.compare("bicubic", "mae")["wins"][0] > 0.5
    with Path("run/scores.csv").open() as file:
        assert [float(row["mae"]) for row in csv.DictReader(file)] == list(results.scores["mae"])
    results.run.cases[0].scores["mae"][0] += 1
    results.run.save(Path("moved"))
    status, output = cli("check", "moved", "--against", "run")
    assert status == 1 and "FAILED tiles ×2 bicubic mae" in output
    Path("loose.yaml").write_text("MAE: 1")
    assert cli("check", "moved", "--against", "run", "--thresholds", "loose.yaml")[0] == 0


class MatrixConvolution(nn.Module):
    """A convolution that torch does not see as one."""

    def __init__(self, convolution):
        super().__init__()
        self.convolution = convolution

    def forward(self, x, skip=0):
        weight, bias = self.convolution.live()
        padded = F.pad(x, [side for side in self.convolution.padding for _ in range(2)])
        windows = padded.unfold(2, weight.shape[2], 1).unfold(3, weight.shape[3], 1)
        output = torch.einsum("nchwyx,ocyx->nohw", windows, weight) + skip
        return self.convolution.activation.apply_(output if bias is None else output + bias[:, None, None])


@pytest.mark.parametrize(
    ("name", "branched"), [("mfcn", False), ("span", True), ("mfcn-lite", True), ("fsrcnn", False)]
)
def test_an_engine_replaces_every_convolution_that_training_runs(monkeypatch, name, branched):
    engine = Engine("matrix", for_training=lambda network, dtype: fuse(network, MatrixConvolution, dtype))
    monkeypatch.setitem(ENGINES, "matrix", engine)
    network = ARCHITECTURES[name].build(2, **{"branched": True} if branched else {})
    low, parameters = torch.rand(5, 1, 8, 9), list(network.parameters())
    expected = torch.autograd.grad(network(low).square().sum(), parameters)
    module = Runtime.choose("cpu", engine="matrix").prepare(network, training=True)
    with torch.profiler.profile(record_shapes=True) as profile:
        found = torch.autograd.grad(module(low).square().sum(), parameters)
    inputs = [event.input_shapes[0] for event in profile.events() if event.name == "aten::convolution"]
    assert not [shape for shape in inputs if shape[0] == len(low) and shape[2:] == [8, 9]]
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours - theirs).norm() <= 1e-3 * theirs.norm() + 1e-9


def test_weights_with_an_address_are_fetched_and_checked(server, monkeypatch):
    content = Path(shutil.copy(find_weights("srcnn", 3).path(), "served/theirs.safetensors")).read_bytes()
    for checksum, folder in (("0" * 64, "wrong"), (sha256(content).hexdigest(), "right")):
        download = Download(url=f"{server}/theirs.safetensors", checksum=f"sha256:{checksum}")
        record = Weights("srcnn", (3,), f"{folder}/theirs.safetensors", download)
        if folder == "wrong":
            with pytest.raises(mfcn.InputError, match="does not match"):
                record.path()
    assert record.path().read_bytes() == content and not list(Path("data/wrong").iterdir())


def test_enlarging_imports_nothing_of_measuring_and_leaves_the_allocator_alone(tiles):
    code = f"""
import ctypes, sys, mfcn, mfcn.cli, mfcn.support.allocator as allocator
mfcn.load()([[0.5]])
mfcn.upscale("tiles", "big", {model_file("own", "return up")!r})
assert not allocator.reuse_freed_memory.cache_info().currsize
mfcn.cli.app(["upscale", {str(PACKAGE / "sample/scene.tif")!r}, "big.tif"], standalone_mode=False)
assert not [name for name in sys.modules if name.startswith(("mfcn.bench", "mfcn.reports", "mfcn.training"))]
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert read("big/yell/road.png").shape == (96, 96, 3)


def test_a_checkout_without_links_gets_a_clear_message():
    Path("mfcn").mkdir()
    shutil.copy(PACKAGE / "__init__.py", "mfcn")
    shutil.copytree(PACKAGE / "support", "mfcn/support")
    Path("mfcn/bench").write_text("../bench")
    assert (
        "symbolic links" in subprocess.run([sys.executable, "-c", "import mfcn"], capture_output=True, text=True).stderr
    )


def test_the_top_level_data_set_file_names_paths_that_exist_beside_it():
    for entry in read_catalogue(REPOSITORY / "datasets.yaml").values():
        assert all(split.ids is None or split.ids.is_file() for split in entry.splits.values())
    assert len(bench(datasets="sample", datasets_file=REPOSITORY / "datasets.yaml", models="bicubic").scores) == 6
