"""The jobs that make every bundled checkpoint."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mfcn.models.card import read_card
from mfcn.support.errors import InputError, choose
from mfcn.training.job import TrainingJob, open_data
from mfcn.training.recipe import find_recipe
from mfcn.zoo.weights import WEIGHTS


@dataclass(frozen=True)
class SharedBudget:
    """What each of the networks that are compared gets. None leaves a setting to the recipe."""

    steps: int | None = None
    batch: int | None = None
    patch: int | None = None
    rate: float | None = None  # unless the recipe has one for that very network
    rate_factors: tuple[float, ...] = (0.5, 1, 2)  # the multiples of it that are tried on validation


BUDGETS = {
    "full": SharedBudget(),
    "medium": SharedBudget(steps=12_000, batch=16, rate=1e-3),
    "small": SharedBudget(steps=5000, batch=9, patch=48, rate=1e-3, rate_factors=(1,)),
}


@dataclass(frozen=True)
class Stage:
    """One run on the way to the checkpoints of a network of our own."""

    scale: int
    steps: int
    start: str | None = None  # the stage whose checkpoint it starts from
    recipe: str = "careful"
    rate: float | None = None


# These networks are made for use, and have budgets of their own. A stage's name ends its checkpoint's name.
OWN_STAGES = {
    "mfcn-lite": {"x3": Stage(3, 20_000), "x4": Stage(4, 16_000, "x3"), "x2": Stage(2, 12_000, "x3")},
    "mfcn-max": {
        "start": Stage(3, 14_000),
        "x3": Stage(3, 2000, "start", "colourful", rate=1e-4),
        "x4": Stage(4, 7000, "start", "colourful"),
        "x2": Stage(2, 7000, "start", "colourful"),
    },
    "mfcn-sensor": {"x2": Stage(2, 16_000), "x3": Stage(3, 6000, "x2"), "x4": Stage(4, 6000, "x3")},
}
OWN_INPUT_SIDE = 32
SENSOR_DEGRADATION = "mtf=0.1..0.75,noise=0..2.5"
ROOM_MB = 4000  # holds the largest set whole
Digests = dict[str, dict[str, str]]  # data set → image → digest of its pixels


def _shared_runs(name: str, folder: Path, budget: SharedBudget) -> Iterator[dict[str, Any]]:
    has_own_rate = find_recipe("fast", name).rate != find_recipe("fast", None).rate
    rate = None if has_own_rate else budget.rate
    settings = {"steps": budget.steps, "batch": budget.batch, "patch": budget.patch, "rate": rate}
    for weights in (weights for weights in WEIGHTS if weights.architecture == name):
        yield {"scales": weights.scales, "out": folder / weights.file, **settings}


def _own_runs(name: str, folder: Path) -> Iterator[dict[str, Any]]:
    def checkpoint(stage_name: str) -> Path:
        file = f"{name}-{stage_name}.safetensors"
        return folder / file if any(weights.file == file for weights in WEIGHTS) else folder / "starts" / file

    for stage_name, stage in OWN_STAGES[name].items():
        yield {
            "scales": stage.scale,
            "out": checkpoint(stage_name),
            "init": stage.start and checkpoint(stage.start),
            "recipe": stage.recipe,
            "steps": stage.steps,
            "rate": stage.rate,
            "patch": OWN_INPUT_SIDE * stage.scale,
            "degradations": SENSOR_DEGRADATION if name == "mfcn-sensor" else None,
            "memory_mb": ROOM_MB,
        }


def rates_to_try(job: TrainingJob, budget: str) -> list[float]:
    """Those among which a `job` of the zoo chooses at `budget`: its own alone, unless that budget has a search."""
    factors = (1,) if job.model in OWN_STAGES else BUDGETS[budget].rate_factors
    return [job.settled_recipe().rate * factor for factor in factors]


def _digests(job: TrainingJob) -> Digests:
    return {data.name or data.label: {each.id: each.digest for each in data.images()} for data in open_data(job)[0]}


def is_done(job: TrainingJob, rates: Sequence[float] = (), digests: Callable[[], Digests] | None = None) -> bool:
    """Whether the checkpoint that is there came from `job`. Another one is an error, unless it is to be overwritten.

    Args:
        job: What should have made it.
        rates: Those that it may have had, if not only the job's own.
        digests: Gives those of the job's training images, to save reading them again.
    """
    if not job.out.exists():
        return False
    card, recipe = read_card(job.out), job.settled_recipe()
    wanted = recipe.model_dump(mode="json", exclude={"models", "base", "rate"}, exclude_defaults=True)
    wanted |= {"patch": recipe.patch_for(job.scales), "batch": recipe.batch, "seed": job.seed}
    stated = card.training.settings | card.training.budget.model_dump() if card else {}
    is_alike = wanted.items() <= stated.items() and stated.get("rate") in (rates or [recipe.rate])
    if card and is_alike and card.training.images == (digests() if digests else _digests(job)):
        return True
    if job.overwrite:
        return False
    raise InputError(
        f"{job.out} had another budget, seed or data, which a zoo must share. Use --overwrite to replace it."
    )


def zoo_jobs(folder: Path, budget: str, only: Sequence[str] = (), **options: Any) -> Iterator[TrainingJob]:
    """Those that `folder` still lacks, of the networks in `only` or of all. `options` go to every job."""
    options = {key: value for key, value in options.items() if value is not None}
    data_of = {weights.architecture: weights.training_data for weights in WEIGHTS if not weights.download}

    @functools.cache
    def digests(training_data: tuple[str, ...]) -> Digests:
        return _digests(job)

    for name in [choose("network", name, data_of) for name in only] or data_of:
        for run in _own_runs(name, folder) if name in OWN_STAGES else _shared_runs(name, folder, BUDGETS[budget]):
            job = TrainingJob.parse({"model": name, "datasets": data_of[name], "half": True} | run | options)
            if not is_done(job, rates_to_try(job, budget), functools.partial(digests, data_of[name])):
                yield job
