"""A score belongs to its model as it is now: not to another model, nor to what a folder held before."""

import importlib
import itertools
import os
import random
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TINY_NETWORK, bench, model_file, psnrs, read, save, write
from safetensors.torch import load_file, save_file

import mfcn

UPSAMPLERS = """
    from torch import nn

    def near(scale):
        return nn.Upsample(scale_factor=scale, mode="nearest")

    def cubic(scale):
        return nn.Upsample(scale_factor=scale, mode="bicubic")
"""
SETTING = "float(open('setting.txt').read())"


@pytest.mark.data
def test_two_factories_of_one_file_keep_their_own_scores():
    write("up.py", UPSAMPLERS)
    results = bench(datasets="set5", models=["near=up.py:near", "cubic=up.py:cubic"], scales=4)
    assert list(results.summary["psnr"]) == pytest.approx([26.2583, 28.6323], abs=1e-4)


def test_projects_keep_their_own_modules_even_when_they_import_late(tiles):
    for name, offset in (("one", 0.0), ("two", 0.05)):
        write(f"{name}/blocks.py", f"OFFSET = {offset}")
        model_file("net", "from blocks import OFFSET\nreturn up + OFFSET")
        shutil.move("net.py", name)
    together = psnrs(bench(datasets=tiles, models=["one=one/net.py:Model", "two=two/net.py:Model"]))
    assert together["one"] == psnrs(bench(datasets=tiles, models="one=one/net.py:Model", out="alone"))["one"]
    assert together["one"] != together["two"]


def test_one_network_object_is_never_two_models(tiles, monkeypatch):
    monkeypatch.setattr(torch, "kept_by_a_library", torch.nn.Upsample(scale_factor=2), raising=False)
    write(
        "kept.py",
        "import torch\ndef build(scale, mode):\n    net = torch.kept_by_a_library\n    net.mode = mode\n    return net",
    )
    models = [
        {"label": mode, "source": "kept.py:build", "arguments": {"mode": mode}} for mode in ("nearest", "bicubic")
    ]
    with pytest.raises(mfcn.InputError, match="one network object"):
        bench(datasets=tiles, models=models)


def sibling_helper(offset):
    write("common/helper.py", f"OFFSET = {offset}")
    model_file("net", "return up + helper.OFFSET")
    write("project/net.py", "import sys\nsys.path.append('common')\nimport helper\n" + Path("net.py").read_text())
    return "project/net.py:Model"


def file_read_in_forward(offset):
    write("setting.txt", str(offset))
    return model_file("net", f"return up + {SETTING}")


def setting_for_large_images_only(offset):
    write("setting.txt", str(offset))
    return model_file("net", f"return up + {SETTING} * (x.shape[-1] != 24)")


def external_onnx_weights(offset):
    onnx = pytest.importorskip("onnx")
    helper, side = onnx.helper, ["n", 3, "h", "w"]
    nodes = [helper.make_node("Add", ["x", "offset"], ["y"])]
    ends = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, side)] for name in "xy"]
    weights = [onnx.numpy_helper.from_array(np.full(1, offset, np.float32), "offset")]
    graph = helper.make_graph(nodes, "add", *ends, weights)
    Path("weights.bin").unlink(missing_ok=True)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    onnx.save(model, "model.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    return "model.onnx"


@pytest.mark.parametrize(
    "make", [sibling_helper, file_read_in_forward, setting_for_large_images_only, external_onnx_weights]
)
def test_an_edit_gives_what_a_fresh_folder_gives_and_fails_the_gate(cli, tiles, make):
    options = {"datasets": tiles, "scales": 3}
    before = psnrs(bench(**options, models=make(0.01)))
    shutil.copytree("run", "reference")
    model = make(0.05)
    edited, fresh = (bench(**options, models=model, out=out) for out in ("run", "fresh"))
    assert before != psnrs(edited) == psnrs(fresh) and edited.run.figures == fresh.run.figures
    assert cli("check", "run", "--against", "reference")[0] == 1


def test_a_module_that_a_notebook_imported_is_read_again_and_left_alone(tiles, monkeypatch):
    write("notebook_helper.py", "OFFSET = 0.01")
    os.utime("notebook_helper.py", (0, 1000.1))
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    imported, path = importlib.import_module("notebook_helper"), list(sys.path)
    os.utime(imported.__spec__.cached, (0, 1000.2))
    model = model_file("net", "return up + notebook_helper.OFFSET")
    write("net.py", "import notebook_helper\n" + Path("net.py").read_text())
    before = psnrs(bench(datasets=tiles, models=model))
    write("notebook_helper.py", "OFFSET = 0.05")
    os.utime("notebook_helper.py", (0, 1000.3))  # within one second, and of one size: Python sees no change
    assert psnrs(bench(datasets=tiles, models=model)) != before
    assert sys.modules.pop("notebook_helper") is imported and sys.path == path


def test_continuing_runs_the_model_on_a_few_images_only():
    for index in range(40):
        save(f"many/{index}.png", np.random.default_rng(index).integers(0, 256, (32, 32, 3), np.uint8))
    model = model_file("net", "open('calls', 'a').write('x' * len(x))\nreturn up")
    first = psnrs(bench(datasets="many", models=model))
    Path("calls").unlink()
    assert psnrs(bench(datasets="many", models=model)) == first and len(Path("calls").read_text()) <= 6


ODD_MODELS = {
    "random": "import random, numpy\nreturn up + (torch.randn_like(up) + random.random() + numpy.random.rand()) / 20",
    "batch": "return up - up.mean() + 0.4",
}


@pytest.mark.parametrize("kind", ODD_MODELS)
def test_each_image_scores_as_if_it_were_alone(tiles, kind):
    model = model_file("odd", ODD_MODELS[kind])
    results = bench(datasets=tiles, models=model)
    scores, figure = dict(zip(results.scores["image"], results.scores["psnr"], strict=True)), results.run.figures[0]
    assert figure.panels[0].scores["psnr"] == pytest.approx(scores[figure.image], abs=1e-6)
    save("one/road.png", read(tiles / "yell/road.png"))
    assert psnrs(bench(datasets="one", models=model, out="alone"))["odd"] == [
        pytest.approx(scores["yell/road"], abs=1e-6)
    ]


def test_a_model_that_cannot_repeat_itself_is_refused(tiles):
    (failure,) = bench(datasets=tiles, models=model_file("drift", "return up + self.calls / 100")).failures
    assert "two different outputs" in failure


def torch_settings():
    backends = torch.backends
    switches = (backends, backends.mkldnn.matmul, backends.mkldnn.conv, backends.cuda.matmul, backends.cudnn.conv)
    return [switch.fp32_precision for switch in switches], torch.get_default_dtype(), torch.get_num_threads()


@pytest.mark.parametrize(
    "line",
    [
        "torch.backends.fp32_precision = 'ieee'",
        "torch.backends.fp32_precision = 'bf16'",
        "torch.set_float32_matmul_precision('medium')",
        "torch.set_default_dtype(torch.float64)",
        "torch.set_num_threads(3)",
    ],
)
def test_a_factorys_torch_settings_reach_nobody_else(tiles, line):
    plain, before = psnrs(bench(datasets=tiles, models="fsrcnn", out="plain")), torch_settings()
    model = model_file("net", "return up")
    write("net.py", f"import torch\n{line}\n" + Path("net.py").read_text())
    results = bench(datasets=tiles, models=[model, "fsrcnn"])
    assert not results.failures and psnrs(results)["fsrcnn"] == plain["fsrcnn"] and torch_settings() == before


@pytest.mark.parametrize("precision", ["ieee", "bf16"])
def test_a_notebooks_torch_settings_move_no_score_and_are_left_as_found(tiles, monkeypatch, precision):
    plain = psnrs(bench(datasets=tiles, models="fsrcnn", out="plain"))
    monkeypatch.setattr(torch.backends, "fp32_precision", precision)
    torch.set_default_dtype(torch.float64)
    try:
        before = torch_settings()
        with torch.autocast("cpu"):
            assert psnrs(bench(datasets=tiles, models="fsrcnn")) == plain
            assert mfcn.load("fsrcnn")(read(tiles / "yell/road.png")).shape == (96, 96, 3)
        assert torch_settings() == before
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("seed", range(3))
def test_scores_depend_on_no_other_model_nor_the_order_nor_the_folders_past(tiles, seed):
    write("up.py", UPSAMPLERS)
    write("net.py", TINY_NETWORK)
    sources = ["bicubic", "fsrcnn", "up.py:near", "up.py:cubic", "net.py:build"]
    sources += [model_file(name, body).partition("=")[2] for name, body in ODD_MODELS.items()]
    sources.append(model_file("greedy", "x.zero_()\ntorch.manual_seed(5)\nreturn up").partition("=")[2])
    alone, chance, names = {}, random.Random(seed), itertools.count()
    for _ in range(3):
        chosen = dict(zip("abcd", chance.sample(sources, chance.randint(2, 4)), strict=False))
        found = psnrs(bench(datasets=tiles, models=[f"{k}={v}" for k, v in chosen.items()], overwrite=True))
        for label, source in chosen.items():
            if source not in alone:
                alone[source] = psnrs(bench(datasets=tiles, models=f"m={source}", out=f"alone{next(names)}"))["m"]
            assert found[label] == alone[source], source


def test_a_folder_is_enlarged_again_once_the_model_or_a_file_has_changed(cli, tiles):
    write("up.py", UPSAMPLERS)
    road = read(tiles / "yell/road.png")

    def enlarged(model):
        mfcn.upscale(tiles, "big", model, overwrite=True)
        return (read("big/yell/road.png") == mfcn.load(model)(road)).all()

    assert enlarged("up.py:near") and enlarged("up.py:cubic")
    assert enlarged(file_read_in_forward(0.01)) and enlarged(model := file_read_in_forward(0.05))
    save("big/yell/road.png", road)
    assert cli("upscale", tiles, "big", "--model", model)[0] == 2 and enlarged(model)


STOPPING = """if os.path.exists("stop") and self.training and torch.is_grad_enabled():
                signal.raise_signal(signal.SIGINT)
            return"""


@pytest.mark.parametrize("change", ["init", "code", "setting", "nothing"])
def test_training_continues_only_from_the_present_inputs(tiles, capsys, change):
    source = "\n    import os, signal" + TINY_NETWORK.replace("return nn.f", f"{STOPPING} nn.f").replace("0.1", SETTING)
    write("net.py", source)
    write("setting.txt", "0.1")
    options = {"datasets": tiles, "steps": 4, "batch": 2, "patch": 24, "device": "cpu", "precision": "fp32"}
    mfcn.train("net.py:build", 2, "start.safetensors", **options)
    options |= {"init": "start.safetensors", "overwrite": True}
    write("stop", "")
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        mfcn.train("net.py:build", 2, "mine.safetensors", **options)
    signal.signal(signal.SIGINT, handler)
    Path("stop").unlink()
    if change == "init":
        save_file({name: 2 * tensor for name, tensor in load_file("start.safetensors").items()}, "start.safetensors")
    write("net.py", source.replace("nn.ReLU()", "nn.Tanh()") if change == "code" else source)
    write("setting.txt", "0.3" if change == "setting" else "0.1")
    capsys.readouterr()
    for name in ("mine", "fresh"):
        mfcn.train("net.py:build", 2, f"{name}.safetensors", **options)
    assert ("Continuing" in capsys.readouterr().err) == (change == "nothing")
    torch.testing.assert_close(load_file("mine.safetensors"), load_file("fresh.safetensors"), atol=0, rtol=0)
