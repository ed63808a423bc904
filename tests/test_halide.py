"""The engine `halide` against the networks as they are written."""

import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import TILES, bench, psnrs, read, write
from safetensors.torch import load_file
from torch import nn

import mfcn
from mfcn.engines import promotion
from mfcn.engines.model import Model
from mfcn.engines.runtime import Runtime
from mfcn.models.card import read_card
from mfcn.zoo.architectures import ARCHITECTURES

hl = pytest.importorskip("halide")
from mfcn.engines.halide import gradient_kernels, inference, kernels  # noqa: E402

RUNTIME = Runtime.choose("cpu", engine="halide")


def conv(inputs, outputs, side=3, **options):
    return nn.Conv2d(inputs, outputs, side, padding=side // 2, **options)


class Mixed(nn.Module):
    """As users write them: odd widths, PReLU, a dense block, and attention that the engine must leave to torch."""

    def __init__(self, scale=2):
        super().__init__()
        self.first, self.prelu, self.grow = conv(3, 20, 5), nn.PReLU(20), conv(20, 12, bias=False)
        self.join, self.squeeze, self.drop = conv(32, 20), conv(20, 20, 1), nn.Dropout(0.1)
        self.up = nn.Sequential(conv(20, 16 * scale**2), nn.PixelShuffle(scale), nn.LeakyReLU(0.2), conv(16, 3))

    def forward(self, x):
        x = self.prelu(self.first(x - 0.5))
        y = x + 0.2 * self.join(torch.cat([x, F.silu(self.grow(x))], 1))
        y = y * torch.sigmoid(self.squeeze(F.adaptive_avg_pool2d(y, 1)))
        return self.up(self.drop(y) - x / 2)


def test_any_size_and_batch_in_strips_of_any_height(monkeypatch):
    torch.manual_seed(0)
    chance = random.Random(0)
    for network, channels in ((Mixed(3), 3), *((mfcn.load(name, 3).model.network, 1) for name in ("mfcn", "span"))):
        model = Model(network, 3, RUNTIME)
        assert model.engine.name == "halide"
        for _ in range(8):
            monkeypatch.setattr(inference, "STRIP_BYTES", chance.choice([1, 50_000, 1 << 22]))
            monkeypatch.setattr(inference, "WINDOW_ROWS", chance.choice([1, 20]))
            low = torch.rand(chance.randint(1, 2), channels, chance.randint(1, 130), chance.randint(1, 13))
            with torch.no_grad():
                torch.testing.assert_close(model.enlarge_encoded(low), network(low), atol=2e-5, rtol=0)


def test_an_image_of_nan_leaves_nothing_behind():
    model, low = Model(mfcn.load().model.network, 2, RUNTIME), torch.rand(1, 1, 9, 9)
    before = model.enlarge_planes(low)
    assert model.enlarge_planes(low * torch.nan).isnan().all() and torch.equal(model.enlarge_planes(low), before)


def test_scores_are_eagers_on_every_image():
    options = {"datasets": "sample", "models": ["mfcn-lite", "span", "symrcn"], "scales": [2, 3], "device": "cpu"}
    fast, plain = (bench(**options, engine=engine, out=engine) for engine in ("halide", "eager"))
    assert all("halide" in case.environments[0].engine for case in fast.run.cases)
    assert all(psnrs(fast)[label] == pytest.approx(scores, abs=0.001) for label, scores in psnrs(plain).items())


@pytest.mark.parametrize("name", ["mfcn", "mfcn-lite", "mfcn-max", "span", "symrcn", "drrn", "own"])
def test_gradients_are_autograds(name):
    errors = []
    for seed in range(5):
        torch.manual_seed(seed)
        options = {"branched": True} if name in ("span", "mfcn-lite", "mfcn-max") else {}
        network = Mixed() if name == "own" else ARCHITECTURES[name].build(2, **options)
        module = promotion.Promotion(network.train(), RUNTIME).attempt(0)
        low, parameters = torch.rand(2, 3 if name in ("own", "mfcn-max") else 1, 5, 6), list(network.parameters())
        ours, theirs = (torch.autograd.grad(form.eval()(low).square().sum(), parameters) for form in (module, network))
        errors.append(max((a - b).norm() / b.norm() for a, b in zip(ours, theirs, strict=True)))
    # An activation that rounds to the other side of zero moves a gradient by about a hundredth.
    assert sorted(errors)[2] < 1e-4 and max(errors) < 0.1


OWN = """
    import os, signal, torch
    from torch import nn

    class Net(nn.Module):
        def __init__(self, scale):
            super().__init__()
            self.first, self.second = nn.Conv2d(3, 16, 3, padding=1), nn.Conv2d(16, 16, 3, padding=1)
            self.last = nn.Sequential(nn.Conv2d(16, 3 * scale**2, 3, padding=1), nn.PixelShuffle(scale))

        def forward(self, x):
            y = self.first(x)
            z = self.second(y.relu())
            pass
            return self.last(y + z) + 0.5
"""


@pytest.mark.parametrize(
    ("line", "engine"),
    [
        ("pass", "halide"),
        ("z = z * 2 if x.mean() > 0.3 else z", "eager"),  # it cannot be traced
        ("alias = y; alias += z", "eager"),  # it can, but to another result
    ],
)
def test_a_users_network_gets_the_engine_where_it_checks_out(tiles, line, engine):
    write("net.py", OWN.replace("pass", line))
    fast, plain = (bench(datasets=tiles, models="net.py:Net", engine=name, out=name) for name in ("halide", "eager"))
    assert fast.run.cases[0].environments[0].engine.endswith(engine)
    assert psnrs(fast)["net"] == pytest.approx(psnrs(plain)["net"], abs=0.001)


@pytest.mark.parametrize(("line", "engine"), [("pass", "halide"), ("z = z.softmax(1)", "eager")])
def test_by_default_a_users_network_moves_only_in_one_piece(monkeypatch, line, engine):
    monkeypatch.setattr(promotion, "WORTH_COMPILING", 1)
    write("net.py", OWN.replace("pass", line))
    enlarge = mfcn.load("net.py:Net", device="cpu")
    enlarge(read(TILES / "yell/road.png"))
    assert enlarge.model.engine.name == engine


def test_a_network_whose_trace_has_other_gradients_trains_unfused():
    write("net.py", OWN.replace("pass", "with torch.no_grad(): z = z * 2"))
    assert promotion.Promotion(mfcn.load("net.py:Net").model.network.train(), RUNTIME).attempt(0) is None


def test_small_jobs_compile_nothing_and_large_ones_move_to_the_engine(monkeypatch):
    code = f"import mfcn, sys; mfcn.upscale({str(TILES)!r}, 'big', device='cpu'); assert 'halide' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
    monkeypatch.setattr(promotion, "WORTH_COMPILING", 1e9)
    image = read(TILES / "yell/road.png")
    lite, other = (mfcn.load(name, device="cpu") for name in ("mfcn-lite", "srcnn"))
    small = lite(image[:40, :40])
    assert lite.model.engine.name != "halide"
    assert lite(image).shape == other(image).shape and np.abs(lite(image[:40, :40]).astype(int) - small).max() <= 1
    assert lite.model.engine.name == "halide" != other.model.engine.name


def test_everything_runs_without_halide(tiles):
    code = "import sys; sys.modules['halide'] = None; from mfcn.cli import main; main(sys.argv[1:])"
    command = [sys.executable, "-c", code, "bench", "--dataset", "tiles", "--model", "mfcn-lite", "--scale", "2"]
    assert subprocess.run(command, capture_output=True).returncode == 0
    assert (
        "the package halide" in subprocess.run([*command, "--engine", "halide"], capture_output=True, text=True).stderr
    )


def test_training_resumes_exactly_and_ends_where_eager_does(tiles, interrupted_at):
    options = {"datasets": tiles, "steps": 12, "batch": 3, "patch": 24, "device": "cpu", "precision": "fp32"}
    logs = [mfcn.train("mfcn-lite", 2, f"{name}.safetensors", engine=name, **options) for name in ("halide", "eager")]
    assert logs[0]["psnr"].iloc[-1] == pytest.approx(logs[1]["psnr"].iloc[-1], abs=0.02)
    with interrupted_at(5):
        mfcn.train("mfcn-lite", 2, "broken.safetensors", engine="halide", **options)
    mfcn.train("mfcn-lite", 2, "broken.safetensors", engine="halide", **options)
    torch.testing.assert_close(load_file("broken.safetensors"), load_file("halide.safetensors"), atol=0, rtol=0)


def pretend_cpu(monkeypatch, *, has_amx):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"amx_bf16": has_amx})


@pytest.mark.skipif(not torch.ops.mkldnn._is_mkldnn_bf16_supported(), reason="needs bfloat16 arithmetic")
@pytest.mark.parametrize(("has_amx", "precision"), [(True, "bf16"), (False, "fp32")])
def test_training_leaves_torch_only_without_amx_and_continues_as_it_began(
    tiles, monkeypatch, interrupted_at, has_amx, precision
):
    monkeypatch.setattr(promotion, "WORTH_COMPILING", 1)
    options = {"datasets": tiles, "steps": 3, "batch": 9, "patch": 48, "device": "cpu"}
    pretend_cpu(monkeypatch, has_amx=has_amx)
    mfcn.train("mfcn-lite", 2, "unbroken.safetensors", **options)
    assert read_card(Path("unbroken.safetensors")).training.settings["precision"] == precision
    with interrupted_at(1):
        mfcn.train("mfcn-lite", 2, "moved.safetensors", **options)
    pretend_cpu(monkeypatch, has_amx=not has_amx)
    mfcn.train("mfcn-lite", 2, "moved.safetensors", **options)
    torch.testing.assert_close(load_file("moved.safetensors"), load_file("unbroken.safetensors"), atol=0, rtol=0)


@pytest.mark.slow
@pytest.mark.skipif("avx2" not in hl.get_host_target().to_string(), reason="needs AVX2")
def test_the_schedule_for_avx2_on_two_threads(monkeypatch):
    system = "-".join(hl.get_host_target().to_string().split("-")[:3])
    monkeypatch.setenv("HL_JIT_TARGET", f"{system}-avx-avx2-fma-f16c-sse41")
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    chosen = "any_size or gradients_are_autograds and own"
    subprocess.run([sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__, "-k", chosen], check=True)


@pytest.mark.slow
def test_the_schedule_for_neon_compiles():
    machine, formula = kernels.Machine("arm-64-linux-no_runtime"), ("sigmoid", ("convolution", 0))
    for pipeline, arguments in (
        kernels.define_step(machine, (64,), 48, 3, formula),
        kernels.define_step(machine, (1,), 32, 3, formula),
        kernels.define_weights(machine),
        gradient_kernels.define_winograd_gradient(machine, 64, 48),
        gradient_kernels.define_direct_gradient(machine, 64, 32, 1),
        gradient_kernels.define_kernel_gradient(machine),
    ):
        pipeline.compile_to_assembly("kernel.s", arguments, "kernel", machine.target)
        assert ".4s" in Path("kernel.s").read_text()
