import os
import pickle
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TINY_NETWORK, case_of, flat, keys, mean, model_file, noise, read, run, save, save_raster, write
from safetensors.torch import save_file

import mfcn
from mfcn.models.card import read_card
from mfcn.models.checkpoints import read_weights, save_checkpoint
from mfcn.zoo.weights import find_weights

IMAGE = noise(12, 14, 3)


@pytest.fixture
def weights():
    write("net.py", TINY_NETWORK)
    return {name: tensor * 3 for name, tensor in mfcn.load("net.py:build", 2).model.network.state_dict().items()}


def with_weights(path, scale=2):
    return mfcn.load({"source": "net.py:build", "weights": path}, scale)


@pytest.mark.parametrize("zipped", [True, False])
def test_checkpoint_wrappings_give_one_output(weights, zipped):
    save_file({name: tensor.contiguous() for name, tensor in weights.items()}, "bare.safetensors")
    expected = with_weights("bare.safetensors")(IMAGE)
    assert not np.array_equal(expected, mfcn.load("net.py:build", 2)(IMAGE))
    prefixed = {f"module.{name}": tensor for name, tensor in weights.items()}
    stale = {name: tensor * 0 for name, tensor in weights.items()}
    wrapped = [{key: weights} for key in ("params", "state_dict")] + [{"params": stale, "params_ema": weights}]
    for content in (weights, prefixed, {"state_dict": prefixed, "epoch": 3}, *wrapped):
        torch.save(content, "w.pth", _use_new_zipfile_serialization=zipped)
        assert np.array_equal(with_weights("w.pth")(IMAGE), expected)


def test_weights_from_before_torch_1_6_keep_their_types_views_and_neighbours():
    base = torch.arange(24.0).view(2, 3, 4)
    saved = {"turned": base.permute(2, 0, 1), "part": base[1, 1:], "parameter": torch.nn.Parameter(base + 1)}
    saved |= {"half": base.half(), "count": torch.tensor(7), "empty": torch.zeros(0, 3), "mask": base > 5}
    adam = torch.optim.Adam([saved["parameter"]])
    schedule = torch.optim.lr_scheduler.MultiStepLR(adam, [3])
    content = {"model": saved, "optimiser": adam.state_dict(), "schedule": schedule.state_dict()}
    torch.save(content, "old.pth", _use_new_zipfile_serialization=False)
    torch.testing.assert_close(read_weights(Path("old.pth")), saved, rtol=0, atol=0)


def test_a_damaged_file_from_before_torch_1_6_is_refused_or_read_but_never_crashes(weights):
    torch.save(weights, "old.pth", _use_new_zipfile_serialization=False)
    whole, random = Path("old.pth").read_bytes(), np.random.default_rng(0)
    for place in random.integers(len(whole), size=200):
        Path("cut.pth").write_bytes(whole[:place])
        with pytest.raises(mfcn.InputError, match=r"cut\.pth"):
            read_weights(Path("cut.pth"))
        Path("changed.pth").write_bytes(whole[:place] + random.bytes(1) + whole[place + 1 :])
        with suppress(mfcn.InputError):
            assert all(isinstance(each, torch.Tensor) for each in read_weights(Path("changed.pth")).values())


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_bad_checkpoints_are_refused(weights):
    torch.save(weights, "w.pth")
    with pytest.raises(mfcn.InputError, match="another scale"):
        with_weights("w.pth", 3)
    with pytest.raises(mfcn.InputError, match="another scale"):
        mfcn.load(find_weights("srcnn", 2).path(), 3)  # its tensors would fit
    del weights["body.0.bias"]
    torch.save(weights, "w.pth")
    with pytest.raises(mfcn.InputError, match=r"missing: body\.0\.bias"):
        with_weights("w.pth")
    torch.save({"params": Payload()}, "zipped.pth")
    Path("plain.pth").write_bytes(pickle.dumps(Payload(), 2))
    torch.save({"params": Payload()}, "old.pth", _use_new_zipfile_serialization=False)
    for path in ("zipped.pth", "plain.pth", "old.pth"):
        with pytest.raises(mfcn.InputError, match="pickled code"):
            with_weights(path)
    assert not Path("ran").exists()


def test_a_checkpoint_cannot_call_into_a_library(weights):
    write(".venv/lib/site-packages/tool.py", "import os\nos.mkdir('ran')")
    card = read_card(find_weights("srcnn", 2).path()).model_copy(
        update={"architecture": ".venv/lib/site-packages/tool.py:f"}
    )
    save_checkpoint(Path("stranger.safetensors"), weights, card)
    with pytest.raises(mfcn.InputError, match="not among your project's files"):
        mfcn.load("stranger.safetensors", 2)
    assert not Path("ran").exists()


def test_a_users_own_error_is_a_message(cli):
    save("a.png", IMAGE)
    write("typo.py", "def build(scale):\n    return nn.Identity()")
    assert cli("upscale", "a.png", "b.png", "--model", "typo.py:build") == (
        2,
        "Error: typo.py, line 2: NameError: name 'nn' is not defined\n",
    )
    status, output = cli("upscale", "a.png", "b.png", "--model", model_file("faulty", "return 1 / 0"))
    assert status == 1 and "ZeroDivisionError" in output


def test_a_model_of_one_scale_is_blank_at_the_others(weights, tiles):
    torch.save(weights, "w2.pth")
    models = [
        {"label": "fits", "source": "net.py:build", "weights": "w2.pth"},
        {"label": "pattern", "source": "net.py:build", "weights": "w{scale}.pth"},
        {"label": "listed", "source": "net.py:build", "weights": {"x2": "w2.pth"}},
        f"ours={find_weights('fsrcnn', 4).path()}",
    ]
    results = mfcn.benchmark(datasets=tiles, models=models, timing=False, out="run")
    assert [key[1:] for key in keys(results.run)] == [(2, "fits"), (2, "pattern"), (2, "listed"), (4, "ours")]
    assert not results.failures and results.tables["quality"]["×4 PSNR"][0] == ""


def test_factories_import_their_own_neighbours():
    for name, value in (("one", 0.2), ("two", 0.6)):
        write(f"{name}/blocks.py", f"VALUE = {value}")
        model_file("net", "return up * 0 + VALUE")
        write(f"{name}/net.py", "from blocks import VALUE\n" + Path("net.py").read_text())
    assert [mfcn.load(f"{name}/net.py:Model")(IMAGE)[0, 0, 0] for name in ("one", "two")] == [51, 153]


def test_wrong_sizes_are_errors_that_give_both():
    save("truth/a.png", flat(100))
    save("output/a.png", flat(100)[:, :31])
    for case in run(datasets="truth", models=[model_file("short", "return up[..., 1:]"), "output"], scales=4).cases:
        assert "31×32" in case.error and "32×32" in case.error


def test_saved_outputs_score_exactly_as_their_model(tiles):
    deep = noise(4, 48, 48).astype(np.uint16) * 9
    save_raster("deep/a.tif", deep)
    for data, protocol in ((tiles, "y"), (tiles, "classic"), (Path("deep"), "bands")):
        options = {"datasets": data, "protocol": protocol, "scales": [3, 4]}
        made = run(**options, models="mfcn", save_images=True, out=protocol)
        again = run(**options, models=f"saved={protocol}/images/{{dataset}}/x{{scale}}/mfcn", timing=True)
        assert [case.scores for case in again.cases] == [case.scores for case in made.cases]
        assert all(case.timing is None for case in again.cases)
    one = run(datasets=tiles, models="y/images/tiles/x3/mfcn")
    assert [case.scale for case in one.cases] == [3]


def test_a_folder_named_like_a_model_is_not_taken_for_it():
    save("truth/a.png", flat(100))
    save("span/a.png", flat(110))
    with pytest.raises(mfcn.InputError, match=r"Write \./span"):
        run(datasets="truth", models="Theirs=span", scales=4)
    folder, builtin = run(datasets="truth", models=["Theirs=./span", "span"], scales=4).cases
    assert mean(folder, "psnr") == pytest.approx(29.4527, abs=1e-4) and builtin.parameters


def test_outputs_pair_by_name():
    for name in "abc":
        save(f"truth/{name}.png", flat(100))
    for name in "acd":
        save(f"wrong/{name}.png", flat(100))
    for name, value in (("ax4", 101), ("b_x4", 110), ("C_SwinIR", 200)):
        save(f"right/{name}.png", flat(value))
    wrong, right = run(datasets="truth", models=["wrong", "right"], scales=4, protocol="rgb").cases
    assert "b is missing, d is extra" in wrong.error
    assert right.scores["psnr"] == pytest.approx([48.1308, 28.1308, 8.1308], abs=1e-4)


def test_equal_names_in_two_classes_stay_apart():
    for folder, value in (("truth/p", 100), ("truth/q", 200), ("out/p", 101), ("out/q", 210), ("flat", 100)):
        save(f"{folder}/a.png", flat(value))
    kept, lost = run(datasets="truth", models=["out", "flat"], scales=4, protocol="rgb").cases
    assert kept.scores["psnr"] == pytest.approx([48.1308, 28.1308], abs=1e-4)
    assert "p/a, q/a are missing" in lost.error


def test_outputs_of_no_stated_scale_are_not_scored_at_every_scale():
    save("truth/a.png", flat(100, 48))
    save("output/a.png", flat(101, 48))
    with pytest.raises(mfcn.InputError, match="Which scale"):
        run(datasets="truth", models="output")


def test_exported_inputs_let_an_outside_model_take_part(cli, tiles):
    assert cli("datasets", "export", tiles, "--scale", 3, "--out", "exported")[0] == 0
    low, model = Path("exported/tiles/x3/low"), mfcn.load("fsrcnn", 3)
    for path in low.rglob("*.png"):
        save("outside/x3" / path.relative_to(low), model(read(path)))
    inside, outside = run(datasets=tiles, models=["fsrcnn", "outside"], scales=3).cases
    assert outside.scores["psnr"] == pytest.approx(inside.scores["psnr"], abs=1e-3)
    paired = run(datasets={"source": "exported/tiles/x3/truth", "low": low}, models="fsrcnn")
    assert [case.scores for case in paired.cases] == [inside.scores] and paired.datasets[0].paired
    assert cli("datasets", "export", tiles, "--scale", 3, "--out", "exported")[0] == 2


@pytest.mark.parametrize(("name", "scale"), [("mfcn", 3), ("srcnn", 2), ("bicubic", 4), ("mfcn-lite", 2)])
def test_onnx_export_scores_as_its_model(cli, tiles, name, scale):
    pytest.importorskip("onnxscript")
    assert cli("export", name, "--scale", scale, "--out", "m.onnx")[0] == 0
    assert b"site-packages" not in Path("m.onnx").read_bytes()
    result = run(datasets=tiles, models=[name, "exported=m.onnx"])
    assert [case.scale for case in result.cases if case.model == "exported"] == [scale]
    ours, exported = (case_of(result, "tiles", scale, label).scores["psnr"] for label in (name, "exported"))
    assert exported == pytest.approx(ours, abs=0.002)
