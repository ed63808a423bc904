"""Networks as research repositories hold them, loaded by an experiment file alone; and seeds of one model."""

import re
from pathlib import Path
from statistics import fmean, stdev

import pytest
import torch
from helpers import TINY_NETWORK, bench, psnrs, write
from safetensors.torch import save_file

import mfcn

BLOCK = """
    from torch import nn

    def enlarger(scale):
        return nn.Upsample(scale_factor=scale, mode="bicubic")
"""
NETWORK = """
    import torch
    {imports}

    class Net(torch.nn.Module):
        def __init__(self, {parameters}):
            super().__init__()
            self.up = block.enlarger({scale})
            {more}

        def forward(self, x):
            return {output}
"""
USUAL = {"imports": "import block", "parameters": "scale", "scale": "scale", "more": "", "output": "self.up(x)"}
# What differs in the code, and the keys that the model's entry needs.
KINDS = {
    "relative import": ({"imports": "from . import block"}, {}),
    "import from above": ({"imports": "from ..common import block"}, {}),
    "package import": ({"imports": "from model import block"}, {}),
    "import from the root": ({"imports": "from common import block"}, {}),
    "another name": ({"parameters": "in_nc=3, nf=64, upscale=4", "scale": "upscale"}, {}),
    "an odd name": ({"parameters": "in_nc=3, r=4", "scale": "r"}, {"arguments": {"r": {"scale": None}}}),
    "required arguments": ({"parameters": "a, b, upscale=4", "scale": "upscale"}, {"arguments": {"a": 3, "b": 3}}),
    "a residual scale": ({"parameters": "s, scale=0.1", "scale": "s"}, {}),
    "moves to a GPU": ({"more": "self.cuda()(torch.rand(1, 3, 8, 8).cuda())"}, {}),
    "BGR": ({"output": "self.up(x) * (x[:, 2].mean() > x[:, 0].mean())"}, {"bgr": True}),
    "0 to 255": ({"output": "self.up(x) * (x.max() > 2)"}, {"value_range": 255}),
    "one size": ({"output": "self.up(x.view(1, 3, 16, 16))"}, {"input_size": 16}),
}


def clone(name, **changes):
    for folder in ("model", "common"):
        write(f"{name}/{folder}/block.py", BLOCK)
    return f"{write(f'{name}/model/net.py', NETWORK.format(**USUAL | changes))}:Net"


def test_repositories_load_as_they_are(tiles):
    reddish = Path(tiles / "soap")
    models = [{"label": kind, "source": clone(kind, **code), **keys} for kind, (code, keys) in KINDS.items()]
    results = bench(datasets=reddish, models=[f"plain={clone('plain')}", *models], scales=[2, 3])
    assert not results.failures
    scores = psnrs(results)
    for kind in KINDS:
        assert scores[kind] == pytest.approx(scores["plain"], abs=1e-3), kind


def test_a_network_without_a_scale_argument_has_its_own_scale(tiles):
    models = [
        f"none={clone('none', parameters='', scale=3)}",
        f"wide={clone('wide', parameters='channels=3', scale=4)}",
    ]
    results = bench(datasets=tiles, models=models, scales=[2, 3, 4])
    assert [(case.model, case.scale, case.status) for case in results.run.cases] == [
        ("none", 3, "ok"),
        ("wide", 4, "ok"),
    ]


@pytest.fixture
def seeds(tiles):
    write("net.py", TINY_NETWORK)
    scope = {}
    exec(Path("net.py").read_text(), scope)
    for seed in range(3):
        torch.manual_seed(seed)
        save_file(scope["build"](2).state_dict(), f"s{seed}.safetensors")
    return [f"s{seed}.safetensors" for seed in range(3)]


def test_seeds_are_one_row_with_a_mean_and_a_deviation(tiles, seeds):
    entry = {
        "label": "Mine",
        "source": "net.py:build",
        "seeds": seeds,
        "citation": "A & B 2026",
        "training_data": "5% of X",
    }
    apart = [{"label": file, "source": "net.py:build", "weights": file} for file in seeds]
    results = bench(datasets=tiles, models=[entry, *apart], timing=True)
    joined, *single = results.summary["psnr"]
    assert joined == pytest.approx(fmean(single)) and results.summary["psnr_deviation"][0] == pytest.approx(
        stdev(single)
    )
    row = re.search(r"Mine & .*", mfcn.open_run("run").latex())[0]
    assert rf"$\pm$ {stdev(single):.2f}" in row and r"5\% of X" in row and r"A \& B 2026" in results.latex("models")
    assert results.tables["quality"]["×2 PSNR deviation"][0] == pytest.approx(stdev(single))
    assert "must also exceed Student" in results.latex("findings")
    assert results.run.cases[0].timing and results.run.figures[0].panels[0].model == "Mine"
    assert (results.compare("Mine")["seed_margin"] > stdev(single)).all() and results.compare("Mine")[
        "within_noise"
    ].all()


def test_seeds_on_the_command_line_and_their_mistakes(cli, tiles, seeds):
    for seed in (0, 1):
        mfcn.train("fsrcnn", 2, f"c{seed}.safetensors", datasets=tiles, steps=2, batch=2, patch=24, seed=seed)
    arguments = ["bench", "--dataset", tiles, "--no-timing", "--out", "run", "--model"]
    status, output = cli(*arguments, "Mine=c0.safetensors,c1.safetensors")
    assert status == 0 and " ± " in output and "5 of tiles" in output
    assert "two or more different" in cli(*arguments, "Mine=c0.safetensors,c0.safetensors")[1]
    Path(seeds[1]).write_text("damaged")
    (failure,) = bench(datasets=tiles, models={"source": "net.py:build", "seeds": seeds}, out="broken").failures
    assert "seed 2" in failure
