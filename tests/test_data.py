import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import PACKAGE, TILES, UTM, noise, read, run, save, save_raster, write

import mfcn
from mfcn.bench.experiment import plan_experiment
from mfcn.data.catalogue import read_catalogue, read_ids
from mfcn.data.dataset import open_dataset
from mfcn.data.leaks import Leak, find_leaks
from mfcn.data.spec import DatasetSpec

EXPERIMENT = """\
title: Trial
datasets:
  - {source: in/tiles, split: in/ids.txt}
models:
  - bicubic
  - source: fsrcnn
scales: [2]
protocol: rgb
save_images: false
"""


def opened(source):
    return open_dataset(DatasetSpec.parse(source), read_catalogue())


def sha256(path):
    return "sha256:" + hashlib.sha256(Path(path).read_bytes()).hexdigest()


def test_archive_is_downloaded_checked_and_then_left_alone(cli, server):
    declare = f"tiny:\n  root: tiles\n  download: {{url: '{server}/tiny.zip', checksum: '%s'}}"
    write("sets.yaml", declare % ("sha256:" + "0" * 64))
    status, output = cli("datasets", "download", "tiny", "--datasets-file", "sets.yaml")
    assert status == 2 and "does not match" in output and not list(Path("data").iterdir())
    write("sets.yaml", declare % sha256("served/tiny.zip"))
    for _ in range(2):
        assert len(run(datasets="tiny", datasets_file="sets.yaml", models="bicubic", scales=2).datasets[0].images) == 6
        Path("served/tiny.zip").unlink(missing_ok=True)
    assert [path.name for path in Path("data").iterdir()] == ["tiles"]


def test_listed_files_are_downloaded(cli, server):
    write("files.txt", f"yell/road.png {sha256('served/files/yell/road.png')}")
    write("sets.yaml", f"tiny: {{root: a/b, download: {{url: '{server}/files/', files: files.txt}}}}")
    assert cli("datasets", "download", "tiny", "--datasets-file", "sets.yaml")[0] == 0
    assert sha256("data/a/b/yell/road.png") == sha256("served/files/yell/road.png")


def test_splits_have_their_sizes_and_keep_training_apart():
    def ids(name, split):
        return set(read_ids(read_catalogue()[name].splits[split].ids))

    standard = [ids("ucmerced", split) for split in ("standard-train", "standard")]
    assert [sorted({int(image[-2:]) for image in each}) for each in standard] == [[*range(50)], [*range(50, 100)]]
    assert [len(each) for each in standard] == [1050, 1050]
    assert ids("ucmerced", "extended") < standard[0] - ids("ucmerced", "val")
    assert max(int(image[-3:]) for image in ids("resisc45", "extended")) <= 200
    cities = [{image.partition("_20")[0] for image in ids("naip", split)} for split in ("train", "val", "test")]
    assert cities[2] == {"bishop", "eureka"} and not cities[2] & (cities[0] | cities[1])
    for name, sizes in (("ucmerced", [600, 42, 100, 1049]), ("resisc45", [100, 13, 100, 4500])):
        train, val, test, full = (ids(name, split) for split in ("train", "val", "test", "full"))
        assert [len(ids) for ids in (train, val, test, full)] == sizes
        assert not (train | val) & (test | full) and not train & val
    assert sum(path.stat().st_size for path in (PACKAGE / "sample").rglob("*")) < 2e6


def test_other_pixels_than_the_references_give_a_notice_and_absent_figures_are_named(tiles):
    write(
        "sets.yaml",
        """
        mine:
          root: tiles
          splits: {test: {pixels: abc}}
          figures:
            - {title: Gone, image: yell/nothing, scale: 2}
            - {title: Road, image: YELL/road.png, scale: 2, box: [4, 6, 20, 10]}
        """,
    )
    results = mfcn.benchmark(datasets="mine", datasets_file="sets.yaml", models="bicubic", scales=2, timing=False)
    page, (gone, stand_in, road) = results.report.read_text("utf-8"), results.run.figures
    assert not results.failures and "differ from the copy" in page
    assert "Gone ×2 (mine) is missing" in page and not gone.panels and stand_in.image == "yell/deadfall"
    assert (road.image, road.box) == ("yell/road", (4, 6, 20, 10))


VARIANTS = {
    "byte order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "Windows paths": lambda text: text.replace("/", "\\"),
    "blank lines": lambda text: "\n" + text.replace("\n", "  \n\n"),
    "letter case": lambda text: text.upper().replace("IN/TILES", "in/tiles").replace("IN/IDS.TXT", "in/ids.txt"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_files_as_people_save_them_read_like_clean_ones(tiles, variant):
    shutil.copytree(tiles, "project/in/tiles")

    def outcome(change):
        Path("project/in/ids.txt").write_bytes(change("yell/road\nsoap/snags.png\n").encode())
        Path("project/e.yaml").write_bytes(change(EXPERIMENT).encode())
        result = run(path=Path("project/e.yaml"), out=f"run{id(change)}")
        return result.protocol, result.datasets, [(case.name, case.scores) for case in result.cases]

    assert outcome(VARIANTS[variant]) == outcome(str)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("modles: [mfcn]", "Unknown key 'modles'. Did you mean 'models'?"),
        ("models: [{source: mfcn, wieghts: a}]", "models[0]: Unknown key 'wieghts'. Did you mean 'weights'?"),
        ("models: [mfnc]", "Did you mean 'mfcn'?"),
        ("datasets: [ucmercd]", "Did you mean 'ucmerced'?"),
        ("datasets: ['ucmerced:tset']", "Did you mean 'test'?"),
        ("protocol: rbg", "Did you mean 'rgb'?"),
        ("scales: [1]", "scales[0]"),
        ("scales: [2]\nscales: [3]", "'scales' is given twice"),
        ("models: [mfcn, MFCN]", "Two models"),
        ("models: [a", "not valid YAML"),
        ("[" * 5000, "not valid YAML"),
        ("device: gpu", "Unknown device"),
        ("crops: [{dataset: smaple, image: a, scale: 2}]", "Did you mean 'sample'?"),
    ],
    ids=lambda value: value[:25],
)
def test_mistakes_name_the_key_and_the_nearest_valid_one(cli, text, message):
    status, output = cli("bench", write("e.yaml", text))
    assert status == 2 and message in output


def test_own_models_join_a_named_suite_and_builtin_names_choose_from_it():
    def labels(**options):
        return [spec.label for spec in plan_experiment(**options).models]

    assert labels() == [*labels(suite="paper", datasets="sample"), "mfcn-lite"] and len(labels()) == 8
    assert labels(suite="modern") == ["edsr", "span", "mfcn", "mfcn-lite", "mfcn-max"]
    assert labels(suite="sample", models="mine=m.py:f") == [*labels(), "mine"]
    assert labels(suite="paper", models=["mfcn", "mine=m.py:f"]) == ["mfcn", "mine"]
    assert labels(models="mine=m.py:f") == ["mine"]
    assert plan_experiment().out == Path("runs/sample") != plan_experiment(protocol="rgb").out


def test_a_scene_is_cut_into_tiles_that_hold_data():
    pixels = read(TILES / "yell/deadfall.png").transpose(2, 0, 1).astype(np.uint16) * 8 + 1
    pixels[:, :96, :96] = 0
    save_raster("scene.tif", pixels, nodata=0, **UTM)
    results = mfcn.benchmark(datasets="scene.tif", models=["bicubic", "mfcn"], scales=2, timing=False)
    assert results.run.datasets[0].images == ["row000000_col000096", "row000096_col000000", "row000096_col000096"]
    bicubic, network = results.summary["psnr"][:2]
    assert network > bicubic and "band-scene-x2" in results.tables and "Peak: 2047" in results.latex()


def test_leaks_are_found_through_shifts_and_names(cli):
    ground = noise(300, 300, 3)
    ground[:40] = 0
    save("train/a.png", ground[:128, :128])
    save("train/b.png", noise(128, 128, 3, seed=1))
    save("test/shifted.tif", ground[101:229, 37:165])
    save("test/only_flat_ground_in_common.png", ground[:128, 170:298])
    assert find_leaks(opened("train"), opened("test")) == [Leak("a", "shifted", 37, 101, 91, 27)]
    assert cli("datasets", "leaks", "train", "test")[0] == 1
    assert cli("datasets", "leaks", "train")[0] == 0
