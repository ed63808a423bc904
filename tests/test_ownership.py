"""Our outputs are never inputs, results are replaced only when asked, and a place has one writer."""

import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import COMMAND, PACKAGE, bench, model_file, read, save, write

import mfcn


def test_our_own_outputs_are_never_read_as_inputs(cli, tiles, monkeypatch):
    monkeypatch.chdir(tiles)
    save("big/mine.png", read("yell/road.png")[::-1])
    for command in (
        "bench --dataset . --model bicubic --scale 2 --no-timing --save-images",
        "upscale yell big --model bicubic",
        "datasets export . --scale 2 --out .",
        "train fsrcnn --scale 2 --dataset . --steps 1 --batch 2 --patch 24 --out m.safetensors",
    ):
        assert cli(*command.split())[0] == 0
    assert len(bench(datasets=".", models="bicubic").scores) == 7
    assert len(list(mfcn.upscale(".", "../all", "bicubic").rglob("*.png"))) == 7


@pytest.mark.parametrize(
    "other",
    [
        {"models": "srcnn"},
        {"models": "fsrcnn=srcnn"},
        {"scales": 3},
        {"protocol": "rgb"},
        {"ensemble": True},
        {"datasets": "elsewhere/tiles"},
        {"timing": False},
    ],
    ids=str,
)
def test_bench_replaces_other_results_only_when_asked(tiles, other):
    shutil.copytree(tiles, "elsewhere/tiles")
    options = {"datasets": tiles, "models": "fsrcnn", "timing": "timing" in other}
    held = bench(**options).folder.joinpath("results.json").read_bytes()
    with pytest.raises(mfcn.InputError, match=r"tiles ×2 fsrcnn.*--overwrite"):
        bench(**options | other)
    assert Path("run/results.json").read_bytes() == held
    assert not bench(**options | other, overwrite=True).failures


def test_a_run_may_grow_and_its_project_may_move(tiles, here, monkeypatch):
    Path("project").mkdir()
    shutil.move(tiles, "project")
    monkeypatch.chdir("project")
    model = model_file("net", "return up")
    bench(datasets="tiles", models=model)
    monkeypatch.chdir(shutil.copytree(here / "project", here / "moved"))
    assert len(bench(datasets="tiles", models=[model, "bicubic"], scales=[2, 3]).summary) == 4


def test_two_experiment_files_of_one_name_do_not_share_results(cli, tiles):
    for folder, model in (("p", "bicubic"), ("q", "fsrcnn")):
        write(f"{folder}/experiment.yaml", f"datasets: ../tiles\nmodels: {model}\nscales: 2\ntiming: false")
    assert [cli("bench", f"{folder}/experiment.yaml")[0] for folder in "ppq"] == [0, 0, 2]
    assert list(mfcn.open_run("runs/experiment").summary["model"]) == ["bicubic"]


def test_report_replaces_other_results_only_when_asked(cli, tiles):
    for name in ("bicubic", "fsrcnn"):
        bench(datasets=tiles, models=f"Mine={name}", out=name)
    held = Path("fsrcnn/results.json").read_bytes()
    assert cli("report", "bicubic", "--out", "fsrcnn")[0] == 2 and Path("fsrcnn/results.json").read_bytes() == held
    assert cli("report", "bicubic", "--out", "fsrcnn", "--overwrite")[0] == 0


@pytest.mark.parametrize(
    "command",
    [
        "bench --dataset tiles --scale 2 --no-timing --out run --model",
        "upscale scene.tif big.tif --overwrite --tile 1000 --model",
        "upscale tiles big --model",
    ],
)
def test_a_second_writer_is_turned_away(cli, tiles, command):
    shutil.copy(PACKAGE / "sample/scene.tif", ".")
    second = [*COMMAND, *command.split(), "bicubic"]
    body = f"""
        if not os.path.exists('second.txt') and (x.shape[-1] != 24 or os.path.exists('run')):
            import subprocess
            subprocess.run({second!r}, stderr=open('second.txt', 'w'))
        return up
    """
    assert subprocess.run([*COMMAND, *command.split(), model_file("net", body)], capture_output=True).returncode == 0
    assert "Another call is writing" in Path("second.txt").read_text() and not list(Path().rglob("*.lock"))


@pytest.mark.parametrize(
    "second",
    [
        {"datasets": "other", "models": "Mine=bicubic"},
        {"datasets": "other", "models": "Mine=fsrcnn", "ensemble": True},
        {"datasets": "tiles", "models": "Mine=bicubic", "scales": 3},
    ],
)
def test_two_models_never_merge_into_one_row(tiles, second):
    shutil.copytree(tiles / "yell", "other")
    bench(datasets=tiles, models="Mine=fsrcnn", out="first")
    bench(**second)
    with pytest.raises(mfcn.InputError, match="different models as 'Mine'"):
        mfcn.open_run("first", "run", out="both")


def test_merging_goes_by_what_a_model_does(tiles):
    shutil.copytree(tiles / "yell", "other")
    body = "return up + float(open('setting.txt').read())"
    for out, data, offset, remark in (("a", tiles, 0, ""), ("b", "other", 0, "  # edited"), ("c", "other", 0.01, "")):
        write("setting.txt", str(offset))
        bench(datasets=data, models=model_file("net", body + remark), out=out)
    assert len(mfcn.open_run("a", "b", out="same").summary) == 2
    with pytest.raises(mfcn.InputError, match="different models"):
        mfcn.open_run("a", "c", out="different")
