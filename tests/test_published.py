"""Against numbers and files that others made."""

import numpy as np
import pytest
import torch
from helpers import TILES, case_of, mean, read, run, write

import mfcn
from mfcn.bench.leaderboard import read_board
from mfcn.bench.scoring.protocols import Luma
from mfcn.data.catalogue import read_catalogue
from mfcn.data.dataset import content_digest, open_dataset
from mfcn.data.leaks import find_leaks
from mfcn.data.spec import DatasetSpec
from mfcn.engines.registry import ENGINES
from mfcn.engines.runtime import Runtime
from mfcn.imaging.resize import resize_8bit
from mfcn.zoo.architectures import ARCHITECTURES
from mfcn.zoo.loading import require_source
from mfcn.zoo.spec import ModelSpec
from mfcn.zoo.weights import find_weights

pytestmark = pytest.mark.data

# By their authors' own code under protocol `y`, at ×2 and ×4. Where three decimals are known, they are given.
KNOWN = {
    "srcnn": {"ucmerced": (None, "27.48"), "resisc45": (None, "30.14")},
    "vdsr": {"ucmerced": ("33.80", "27.89"), "resisc45": ("36.03", "30.55")},
    "fenet": {"set5": ("37.90", "32.02"), "ucmerced": ("34.09", "28.205"), "resisc45": ("36.305", "30.736")},
    "imdn": {"set5": ("38.00", "32.21"), "ucmerced": ("34.493", "28.319"), "resisc45": ("36.343", "30.745")},
    "rlfn": {"set5": ("38.07", "32.24"), "ucmerced": ("34.505", "28.397"), "resisc45": ("36.355", "30.782")},
    "efdn": {"set5": (None, "32.08"), "ucmerced": (None, "28.289"), "resisc45": (None, "30.744")},
    "spanf": {"set5": (None, "31.77"), "ucmerced": (None, "28.117"), "resisc45": (None, "30.638")},
}
PUBLISHED = [name for name in ARCHITECTURES if name.endswith("@authors")]


def opened(source):
    return open_dataset(DatasetSpec.parse(source), read_catalogue())


def present(path):
    return path if path.exists() else pytest.skip(f"{path.name} is not beside the data")


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_set5_inputs_equal_matlabs(data, scale):
    folder = present(data / f"Set5/LR_bicubic/X{scale}")
    for image in opened("set5").images():
        height, width = (side // scale * scale for side in image.picture.pixels.shape[1:])
        ours = resize_8bit(torch.from_numpy(image.picture.pixels[:, :height, :width]), 1 / scale)
        assert (ours.permute(1, 2, 0).numpy() == read(folder / f"{image.id}x{scale}.png")).all()


def test_classic_gives_the_published_bicubic_row(data):
    present(data / "Set5")
    cases = run(datasets="set5", models="bicubic", protocol="classic").cases
    assert [f"{mean(c, 'psnr'):.2f}/{mean(c, 'ssim'):.4f}" for c in cases] == [
        "33.66/0.9299",
        "30.39/0.8682",
        "28.42/0.8104",
    ]


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("srcnn", {2: 36.66, 3: 32.75, 4: 30.48}),
        ("fsrcnn", {2: 37.00, 3: 33.16, 4: 30.71}),
        ("vdsr", {3: 33.66}),  # one file serves every scale
    ],
)
def test_the_demos_weights_give_their_published_psnr(name, published):
    cases = run(datasets="set5", models=f"{name}@authors", scales=list(published), protocol="classic").cases
    assert {case.scale: mean(case, "psnr") for case in cases} == pytest.approx(published, abs=0.015)


@pytest.mark.parametrize("name", KNOWN)
def test_published_rows_have_their_known_scores(name):
    """Set5 is scored here. The others are the leaderboard's, which its own tests check against the models."""
    stored = read_board(Luma.record()).run
    for dataset, scores in KNOWN[name].items():
        for scale, known in ((scale, known) for scale, known in zip((2, 4), scores, strict=True) if known):
            result = run(datasets="set5", models=f"{name}@authors", scales=scale) if dataset == "set5" else stored
            found = mean(case_of(result, dataset, scale, f"{name}@authors"), "psnr")
            assert found == pytest.approx(float(known), abs=0.002 if len(known) == 6 else 0.0051), (dataset, scale)


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_networks_run_on_every_engine_enlarge_scenes_and_fine_tune(tiles, name):
    image = read(TILES / "yell/road.png")[:40, :56]
    low = torch.from_numpy(image).permute(2, 0, 1)[None]
    loaded = require_source(ModelSpec.parse(name), 4)
    engines = [each for each, engine in ENGINES.items() if engine.is_available(torch.device("cpu"), torch.float32)]
    outputs = [loaded.model(4, Runtime.choose("cpu", engine=engine)).enlarge_rgb(low) for engine in engines]
    assert max((output - outputs[0]).abs().max() for output in outputs) < 0.02
    enlarge = mfcn.load(name, 4)
    assert enlarge(image[:3, :5]).shape == (12, 20, 3)
    scene = read(TILES / "yell/road.png")[:96, :96, 0].astype("uint16") * 40
    whole, tiled = (mfcn.load(name, 4, tile=tile)(scene).astype(int) for tile in (None, 64))
    assert (
        np.abs(whole - mfcn.load("bicubic", 4)(scene)).mean() < 0.2 * scene.std() and np.abs(whole - tiled).mean() < 40
    )
    log = mfcn.train(
        name, 4, "tuned.safetensors", datasets=tiles, steps=2, batch=2, patch=32, rate=1e-3, precision="fp32"
    )
    change = np.abs(mfcn.load("tuned.safetensors", 4)(image).astype(int) - enlarge(image))
    assert 0 < change.mean() < 3 and log["mae"][0] < 30


def test_a_changed_published_file_is_refused(data, monkeypatch):
    weights = find_weights("rlfn@authors", 2)
    write(f"other/{weights.file}", "not theirs")
    monkeypatch.setenv("MFCN_DATA", "other")
    with pytest.raises(mfcn.InputError, match="not the published file"):
        mfcn.load("rlfn@authors")


def test_test_split_is_the_references_and_shares_no_pixels_with_training():
    test = opened("ucmerced")
    assert content_digest({image.id: image.digest for image in test.images()}) == test.expected_digest
    assert find_leaks(test, opened("ucmerced:train")) == []
