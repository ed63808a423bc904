import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import TINY_NETWORK, case_of, mean, read, run, save, write
from safetensors.torch import load_file

import mfcn
from mfcn.models.card import read_card
from mfcn.models.contract import Contract
from mfcn.training import colours, stepper, trainer
from mfcn.training.corpus import Corpus, Reader
from mfcn.training.job import TrainingJob, open_data
from mfcn.training.muon import Muon
from mfcn.training.patches import Ground, Pool, random_numbers
from mfcn.training.recipe import find_recipe

TOLD = {"model": "mfcn-sensor", "recipe": "careful", "degradations": "mtf=0.1..0.6,noise=0..1"}
SMALL = {"datasets": "tiles", "batch": 4, "patch": 24, "device": "cpu", "precision": "fp32", "steps": 30}


@pytest.fixture(autouse=True)
def network(tiles):
    write("net.py", TINY_NETWORK)


def train(out, model="net.py:build", scales=2, **options):
    log = trainer.run_job(
        TrainingJob.parse({"model": model, "scales": scales, "out": f"{out}.safetensors", **SMALL, **options})
    )
    return load_file(f"{out}.safetensors"), log


def test_a_users_model_learns_and_appears_in_the_benchmark(cli, tiles):
    arguments = "net.py:build --scale 2 --dataset tiles --steps 250 --batch 8 --patch 24 --rate 0.01"
    assert cli("train", *arguments.split(), "--out", "models/mine.safetensors")[0] == 0
    assert Path("models/mine.log.csv").read_text().startswith("step,seconds,rate,mae,psnr\n1,")
    assert read("models/mine.curve.png").size
    save(tiles / "copy/renamed.tif", read(tiles / "yell/road.png"))
    result = run(datasets=tiles, models=["before=net.py:build", "models/mine.safetensors"])
    before, after = (case_of(result, "tiles", 2, label) for label in ("before", "mine"))
    assert mean(after, "psnr") > mean(before, "psnr") + 0.3 and after.budget.steps == 250
    assert "copy/renamed" in after.seen and "osbs/pines" not in after.seen  # that one was held out
    assert not case_of(result, "tiles", 3, "mine")
    assert "exists" in cli("train", *arguments.split(), "--out", "models/mine.safetensors")[1]


@pytest.mark.parametrize(
    "options", [{}, {"memory_mb": 0.05}, {"recipe": "paper"}, TOLD], ids=["fast", "paged", "paper", "told"]
)
def test_an_interrupted_run_ends_where_an_unbroken_one_would(interrupted_at, options):
    unbroken, log = train("unbroken", **options)
    with interrupted_at(12):
        train("broken", **options)
    assert not Path("broken.safetensors").exists()
    with pytest.raises(mfcn.InputError, match="other settings"):
        train("broken", seed=1, **options)
    resumed, resumed_log = train("broken", **options)
    torch.testing.assert_close(resumed, unbroken, atol=0, rtol=0)
    assert [row["mae"] for row in resumed_log] == [row["mae"] for row in log]
    other = train("other", seed=1, **options)[0]
    assert not any(torch.equal(other[name], unbroken[name]) for name in other)


def test_data_larger_than_memory_is_all_used(tiles):
    datasets = open_data(TrainingJob.parse({"model": "fsrcnn", "scales": 2, "out": "a", "datasets": tiles}))[0]
    whole, paged = (Corpus([Reader(datasets[0], Contract(), 2)], [1, 0.8], 24, limit) for limit in (1 << 30, 30_000))

    def size(corpus, page):
        return sum(pool.pixels.numel() for pool in corpus.load(page, torch.device("cpu")).pools.values())

    sizes = [size(paged, page) for page in range(len(paged.pages))]
    assert len(sizes) > 1 and sum(sizes) == size(whole, 0) and max(sizes) < sum(sizes) * 0.7


@pytest.mark.slow
def test_two_processes_train_as_one():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port} -m mfcn train"
    job = (
        "fsrcnn --scale 2 --dataset tiles --batch 5 --patch 24 --steps 10 --recipe paper --precision fp32 --device cpu"
    )
    subprocess.run([sys.executable, *launch.split(), *job.split(), "--out", "two.safetensors"], check=True)
    one, _ = train("one", "fsrcnn", batch=5, steps=10, recipe="paper")
    torch.testing.assert_close(load_file("two.safetensors"), one, atol=2e-5, rtol=0)  # ten steps move them by 7e-4


def test_divergence_stops_and_keeps_the_last_good_state(monkeypatch):
    monkeypatch.setattr(trainer, "SAVE_EVERY_SECONDS", 0)
    with pytest.raises(mfcn.ModelError, match=r"diverged.*wild\.state\.safetensors"):
        train("wild", rate=1e6, steps=200)
    assert all(tensor.isfinite().all() for tensor in load_file("wild.state.safetensors").values())
    assert not Path("wild.safetensors").exists()


def test_overflow_drops_batches_until_the_loss_scale_fits(monkeypatch):
    exact = train("exact")[1][-1]["psnr"]
    monkeypatch.setattr(stepper, "FIRST_LOSS_SCALE", 2.0**36)
    weights, log = train("half", precision="fp16", steps=60)
    assert all(tensor.isfinite().all() for tensor in weights.values()) and log[-1]["psnr"] > exact


def test_fine_tuning_starts_from_the_bundle_and_remembers_its_images():
    fresh, tuned = (
        train(name, "fsrcnn", init=init, steps=5)[1][-1]["psnr"] for name, init in (("a", None), ("b", "bundled"))
    )
    card = read_card(Path("b.safetensors"))
    assert tuned > fresh + 3 and card.training.budget.fine_tuned
    assert {name: len(ids) for name, ids in card.training.images.items()} == {
        "ucmerced": 600,
        "resisc45": 100,
        "tiles": 5,
    }


def test_a_budget_in_minutes_ends_by_itself():
    _, log = train("timed", steps=None, minutes=0.02)
    assert log[-1]["seconds"] >= 1.2 and log[-1]["step"] == read_card(Path("timed.safetensors")).training.budget.steps


def test_recipes():
    paper, fast = find_recipe("paper", "mfcn"), find_recipe("fast", "srcnn")
    assert [paper.rate_at(step, step / paper.steps) for step in (0, 199_999, 200_001)] == pytest.approx(
        [1e-4, 1e-4, 1e-5]
    )
    assert [paper.patch_for([scale]) for scale in (2, 3, 4)] == [70, 75, 76]
    assert [fast.rate_at(*at) for at in ((99, 0.01), (500, 0.2), (900, 0.6))] == pytest.approx([1.5e-3, 3e-3, 1.5e-3])
    own = find_recipe(str(write("r.yaml", "Base: fast\nrate: 5e-4")), "srcnn", steps=7)
    assert (own.rate, own.muon_decay, own.steps) == (5e-4, 0.02, 7)


def test_fine_tuning_max_takes_a_lower_rate_unless_one_is_given():
    def rate(**options):
        job = TrainingJob.parse({"model": "MFCN-max", "scales": 2, "out": "a.safetensors", **options})
        return job.settled_recipe().rate

    own = str(write("r.yaml", "base: fast\nrate: 5.0e-4"))
    assert [rate(), rate(init="bundled")] == [1e-3, 3e-4]
    assert [rate(init="bundled", rate=2e-3), rate(init="bundled", recipe=own)] == [2e-3, 5e-4]


def test_a_unit_gradient_makes_the_size_of_the_loss_irrelevant():
    def trained(name, keys):
        recipe = write(f"{name}.yaml", f"{{steps: 1, rate: 0.01, mse_from: 0, {keys}}}")
        return train(name, recipe=str(recipe), steps=3)[0]

    usual = trained("usual", "unit_gradient: true")
    torch.testing.assert_close(trained("faint", "unit_gradient: true, mse_weight: 1.0e-6"), usual, atol=1e-4, rtol=0)
    assert any((tensor - usual[key]).abs().max() > 1e-2 for key, tensor in trained("raw", "mse_weight: 1.0e-6").items())


@pytest.mark.parametrize("share", [0, 0.25, 1])
def test_false_colours_take_their_share_of_patches_and_reach_saturation(share):
    patches = torch.from_numpy(read("tiles/yell/road.png")[:8, :8].copy()).permute(2, 0, 1).float().expand(400, 3, 8, 8)
    random = torch.rand(400, colours.RANDOM_NUMBERS, generator=torch.Generator().manual_seed(0))
    made = colours.with_false_colours(patches, share, random)
    assert (made != patches).flatten(1).any(1).float().mean() == pytest.approx(share, abs=0.05)
    assert made.min() >= 0 and made.max() <= 255
    assert ((made.amax(1) - made.amin(1)).mean((1, 2)).max() > 240) == bool(share)


def test_muon_equals_torchs():
    torch.manual_seed(0)
    ours = torch.randn(8, 6, 3, 3)
    theirs, start = (ours.permute(0, 2, 3, 1).flatten(1).clone() for _ in range(2))
    muon = Muon([ours], 0.1, torch.bfloat16)
    oracle = torch.optim.Muon([theirs], lr=0.01, weight_decay=0.1, adjust_lr_fn="match_rms_adamw")
    for _ in range(5):
        ours.grad = torch.randn_like(ours)
        theirs.grad = ours.grad.permute(0, 2, 3, 1).flatten(1).clone()
        muon.step(torch.tensor(0.01), torch.tensor(1.0))
        oracle.step()
    assert (ours.permute(0, 2, 3, 1).flatten(1) - theirs).norm() < 0.03 * (theirs - start).norm()


def test_patches_are_true_crops_in_all_eight_orientations():
    image = torch.arange(3 * 5 * 6, dtype=torch.uint8).view(3, 5, 6)
    crops = [image[:, top : top + 4, left : left + 4] for top in range(2) for left in range(3)]
    turned = [form.rot90(turns, (1, 2)) for crop in crops for form in (crop, crop.flip(2)) for turns in range(4)]
    drawn = Pool([Ground(image)], 4).draw(random_numbers(0, 0, 2000)).pixels
    assert {tuple(patch.flatten().tolist()) for patch in drawn} == {tuple(t.flatten().tolist()) for t in turned}


@pytest.mark.parametrize("engine", ["eager", "halide"])
def test_drrn_grows_its_recursions_and_continues_at_the_depth_where_it_stopped(interrupted_at, engine):
    if engine == "halide":
        pytest.importorskip("halide")
    write("two.yaml", "base: growing\nearly_recursions: [1, 2]\nsizes: [1]")
    validation = save("val/a.png", read("tiles/yell/road.png")[:16, :16]).parent
    options = {"model": "drrn", "steps": 6, "batch": 1, "patch": 8, "val": str(validation), "engine": engine}
    plain, plain_log = train("plain", **options)
    unbroken, log = train("unbroken", recipe="two.yaml", **options)
    assert not torch.equal(plain["first.weight"], unbroken["first.weight"]) and log[0]["mae"] != plain_log[0]["mae"]
    for step in (1, 2):  # as it grows, and between growths
        with interrupted_at(step):
            train("broken", recipe="two.yaml", **options)
    torch.testing.assert_close(train("broken", recipe="two.yaml", **options)[0], unbroken, atol=0, rtol=0)
    stored = run(datasets=str(validation), models=["unbroken.safetensors"], scales=2).cases[0]
    assert mean(stored, "psnr") == pytest.approx(log[-1]["psnr"], abs=1e-3)  # it ended with all 25


def test_only_drrn_takes_a_recipe_that_grows():
    with pytest.raises(mfcn.InputError, match="only drrn"):
        train("a", "fsrcnn", recipe="growing")
