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
from mfcn.zoo.weights import WEIGHTS, Weights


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
# Our own networks are made for use, and have budgets of their own: by scale, the steps and the scale to start from.
OWN_STEPS: dict[str, dict[int, tuple[int, int | None]]] = {
    "mfcn-lite": {3: (20_000, None), 4: (16_000, 3), 2: (12_000, 3)},
    "mfcn-max": {3: (14_000, None), 4: (8000, 3), 2: (8000, 3)},
    "mfcn-sensor": {2: (16_000, None), 3: (6000, 2), 4: (6000, 3)},
}
OWN_INPUT_SIDE = 32
SENSOR_DEGRADATION = "mtf=0.1..0.75,noise=0..2.5"
ROOM_MB = 4000  # holds the largest set whole
Digests = dict[str, dict[str, str]]  # data set → image → digest of its pixels


def _settings(weights: Weights, folder: Path, budget: str) -> dict[str, Any]:
    name, scale = weights.architecture, weights.scales[0]
    if name not in OWN_STEPS:
        has_own_rate = find_recipe("fast", name).rate != find_recipe("fast", None).rate
        shared = BUDGETS[budget]
        sizes = {"steps": shared.steps, "batch": shared.batch, "patch": shared.patch}
        return sizes | {"rate": None if has_own_rate else shared.rate}
    steps, start = OWN_STEPS[name][scale]
    return {
        "recipe": "careful",
        "steps": steps,
        "patch": OWN_INPUT_SIDE * scale,
        "init": start and folder / f"{name}-x{start}.safetensors",
        "degradations": SENSOR_DEGRADATION if name == "mfcn-sensor" else None,
        "memory_mb": ROOM_MB,
    }


def rates_to_try(job: TrainingJob, budget: str) -> list[float]:
    """Those among which a `job` of the zoo chooses at `budget`: its own alone, unless that budget has a search."""
    factors = (1,) if job.model in OWN_STEPS else BUDGETS[budget].rate_factors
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


def _in_training_order(weights: Weights) -> int:
    """A checkpoint comes after the one that it starts from."""
    own = OWN_STEPS.get(weights.architecture)
    return list(own).index(weights.scales[0]) if own else 0


def zoo_jobs(folder: Path, budget: str, only: Sequence[str] = (), **options: Any) -> Iterator[TrainingJob]:
    """Those that `folder` still lacks, of the networks in `only` or of all. `options` go to every job."""
    options = {key: value for key, value in options.items() if value is not None}
    bundled = sorted((weights for weights in WEIGHTS if not weights.download), key=_in_training_order)
    names = list(dict.fromkeys(weights.architecture for weights in bundled))

    @functools.cache
    def digests(training_data: tuple[str, ...]) -> Digests:
        return _digests(job)

    for name in [choose("network", name, names) for name in only] or names:
        for weights in (weights for weights in bundled if weights.architecture == name):
            own = {"model": name, "scales": weights.scales, "out": folder / weights.file, "half": True}
            own |= {"datasets": weights.training_data, **_settings(weights, folder, budget)}
            job = TrainingJob.parse(own | options)
            if not is_done(job, rates_to_try(job, budget), functools.partial(digests, weights.training_data)):
                yield job
