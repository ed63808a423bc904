"""Training every bundled network, the search for its rate, and the repeats."""

from pathlib import Path

import pytest
import torch
from helpers import REPOSITORY, read, save

import mfcn
from mfcn.baselines.fsrcnn import FSRCNN
from mfcn.bench.scoring.protocols import Protocol
from mfcn.models.card import read_card
from mfcn.training import trainer
from mfcn.training.budgets import BUDGETS, SharedBudget
from mfcn.training.bundle import Zoo
from mfcn.training.recipe import Recipe
from mfcn.training.repeats import repeated_jobs, repeats_of
from mfcn.zoo.weights import find_weights

pytestmark = pytest.mark.usefixtures("tiles")


def lacking(budget, **options):
    zoo = Zoo(Path("zoo"), budget, **options)
    return list(zoo.lacking(zoo.jobs()))


def assert_made_by(job, checkpoint):
    training, recipe = read_card(checkpoint).training, job.settled_recipe()
    recipe.patch, recipe.base = recipe.patch_for(job.scales), None
    stated = training.settings | training.budget.model_dump()
    assert Recipe(**{key: stated[key] for key in Recipe.model_fields if key in stated}) == recipe
    assert stated["seed"] == job.seed
    assert sorted(training.images) == sorted(spec.source.partition(":")[0] for spec in job.datasets)


def test_zoo_jobs_are_those_that_made_the_bundled_checkpoints():
    jobs = [job for job in Zoo(Path("zoo"), "small").jobs() if job.out.parent.name != "starts"]
    assert {job.out.name for job in jobs} == {path.name for path in find_weights("mfcn", 2).path().parent.iterdir()}
    for job in jobs:
        assert_made_by(job, find_weights(job.model, job.scales[0]).path())


def test_the_checkpoints_at_the_medium_budget_are_what_its_jobs_make():
    zoo = Zoo(REPOSITORY / "checkpoints/medium", "medium")
    jobs = {job.out: job for job in zoo.jobs() if job.out.exists()}
    for path, job in jobs.items():
        job.rate, searched = read_card(path).training.settings["rate"], zoo.rates_to_try(job)
        assert job.rate in searched
    jobs |= {repeat.out: repeat for first in repeated_jobs(zoo) for repeat in repeats_of(first)}
    kept = list(zoo.folder.rglob("*.safetensors"))
    assert kept
    for path in kept:
        assert_made_by(jobs[path], path)


def test_zoo_trains_every_network_and_continues():
    options = {
        "datasets": "tiles",
        "device": "cpu",
        "precision": "fp32",
        "steps": 1,
        "batch": 3,
        "patch": 12,
        "val": str(save("val/a.png", read("tiles/yell/road.png")[:24, :24]).parent),
    }
    jobs = lacking("full", **options)
    for job in {job.model: job for job in reversed(jobs)}.values():
        trainer.run_job(job)
        assert (
            mfcn.load(job.out, job.scales[-1], mtf=0.3 if job.degradations else None)(read("val/a.png")[:4, :4]).shape[
                0
            ]
            == 4 * job.scales[-1]
        )
    assert len(lacking("full", **options)) == len(jobs) - len({job.model for job in jobs})
    with pytest.raises(mfcn.InputError, match="another budget"):
        lacking("small")


SEARCH = (
    "train zoo --out zoo --budget Medium --only fsrcnn --dataset tiles --steps 24 --batch 4 --patch 24 --device cpu"
)


def test_a_stage_of_our_own_networks_starts_from_an_earlier_one():
    jobs = list(Zoo(Path("zoo"), "small").jobs(["mfcn-lite", "mfcn-max", "mfcn-sensor"]))
    for place, job in enumerate(jobs):
        earlier = {each.out.name: each for each in jobs[:place]}
        steps, start = 0, job
        while start := start.init and earlier[Path(start.init).name]:
            steps += start.steps
        if job.out.parent.name != "starts":
            assert read_card(find_weights(job.model, job.scales[0]).path()).training.budget.earlier_steps == steps


def test_the_zoo_takes_the_rate_that_validates_best_and_searches_once(cli):
    assert cli(*SEARCH.split())[0] == 0
    trials = {path: read_card(path).training for path in Path("zoo/rates").glob("*.safetensors")}
    assert sorted(each.settings["rate"] for each in trials.values()) == [3e-3, 6e-3, 12e-3]
    assert {each.budget.steps for each in trials.values()} == {2}
    best = max(trials, key=lambda path: float(path.with_suffix(".log.csv").read_text().split(",")[-1]))
    made = [read_card(path).training for path in Path("zoo").glob("*.safetensors")]
    assert [(each.settings["rate"], each.budget.steps) for each in made] == [(trials[best].settings["rate"], 24)] * 3

    Path("zoo/fsrcnn-x4.safetensors").unlink()
    written = {path: path.stat().st_mtime_ns for path in Path("zoo").rglob("*.safetensors")}
    assert cli(*SEARCH.split())[0] == 0
    assert Path("zoo/fsrcnn-x4.safetensors").exists()
    assert written == {path: path.stat().st_mtime_ns for path in written}


def test_a_rate_that_diverges_loses_the_search(cli, monkeypatch):
    monkeypatch.setitem(BUDGETS, "medium", SharedBudget(rate_factors=(1e7, 1)))
    assert cli(*SEARCH.split())[0] == 0
    assert len(list(Path("zoo/rates").glob("*.state.safetensors"))) == 1
    assert read_card(Path("zoo/fsrcnn-x2.safetensors")).training.settings["rate"] == 6e-3


def test_a_winning_rate_that_diverges_in_the_long_run_gives_way_to_the_next(cli, monkeypatch):
    monkeypatch.setitem(BUDGETS, "medium", SharedBudget(rate_factors=(1e4, 1)))
    call = SEARCH.replace("--steps 24", "--steps 12").split()  # a trial's one step is too few to blow up
    assert cli(*call)[0] == 0
    log = Path("zoo/rates/fsrcnn-60.log.csv")
    log.write_text(log.read_text().rpartition(",")[0] + ",99\n")
    noted_at = set()
    for _again in range(2):
        Path("zoo/fsrcnn-x4.safetensors").unlink()
        status, output = cli(*call)
        assert status == 0 and "diverged at 60" in output
        assert read_card(Path("zoo/fsrcnn-x4.safetensors")).training.settings["rate"] == 6e-3
        noted_at.add(Path("zoo/rates/fsrcnn-x4-60.diverged.txt").stat().st_mtime_ns)
    assert len(noted_at) == 1  # so it was not tried again


def test_a_network_that_gives_nan_only_in_validation_has_diverged(cli, monkeypatch):
    enlarge = Protocol.enlarge
    monkeypatch.setattr(Protocol, "enlarge", lambda *arguments: enlarge(*arguments) * torch.nan)
    status, output = cli(*SEARCH.split())
    assert status == 1 and "lower --rate" in output and "in validation" in output
    assert len(list(Path("zoo/rates").glob("*.diverged.txt"))) == 2  # each rate had its turn


def test_a_trial_that_runs_out_of_memory_stops_the_search(cli, monkeypatch):
    def run_out(*arguments):
        raise torch.OutOfMemoryError("out of memory")

    forward = FSRCNN.forward
    monkeypatch.setattr(FSRCNN, "forward", lambda self, low: (run_out if len(low) == 4 else forward)(self, low))
    status, output = cli(*SEARCH.split(), "--engine", "eager")
    assert status == 1 and "smaller --batch" in output and "Taking" not in output


def test_repeats_share_the_rate_of_their_first_run_and_continue(cli):
    call = "train zoo --out zoo --budget medium --repeats --only MFCN --dataset tiles --steps 2 --batch 1 --patch 12"
    assert cli(*call.split())[0] == 0
    paths = [*Path("zoo").glob("*.safetensors"), *Path("zoo/repeats").glob("*.safetensors")]
    made = {path.stem: read_card(path).training for path in paths}
    assert {name: (each.settings["seed"], each.budget.steps) for name, each in made.items()} == {
        "mfcn-x4": (0, 2),
        "mfcn-x4-seed1": (1, 2),
        "mfcn-x4-seed2": (2, 2),
        "mfcn-x4-times2": (0, 4),
        "mfcn-x4-times4": (0, 8),
    }
    assert len({each.settings["rate"] for each in made.values()}) == 1
    written = {path: path.stat().st_mtime_ns for path in paths}
    assert cli(*call.split())[0] == 0
    assert written == {path: path.stat().st_mtime_ns for path in paths}
    status, output = cli(*call.replace("MFCN", "vdsr").split())
    assert status == 2 and "symrcn" in output
