"""The jobs that make every bundled checkpoint at one budget."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from mfcn.models.card import read_card
from mfcn.support.errors import InputError, choose
from mfcn.training.job import TrainingJob, open_data
from mfcn.training.recipe import Recipe, find_recipe
from mfcn.zoo.weights import WEIGHTS

# `small` made the bundled checkpoints; `full` is the recipe's own budget.
BUDGETS: dict[str, dict[str, Any]] = {"full": {}, "small": {"steps": 5000, "batch": 9, "patch": 48}}
SMALL_BATCH_RATE = 1e-3
Digests = dict[str, dict[str, str]]  # data set → image → digest of its pixels


def _is_done(job: TrainingJob, recipe: Recipe, digests: Callable[[], Digests]) -> bool:
    """Whether the checkpoint that is there came from this job."""
    if not job.out.exists():
        return False
    card = read_card(job.out)
    wanted = recipe.model_dump(mode="json", exclude={"models", "base"})
    wanted |= {"patch": recipe.patch_for(job.scales), "rate": job.rate or recipe.rate, "seed": job.seed}
    stated = card.training.settings | card.training.budget.model_dump() if card else {}
    if card and wanted.items() <= stated.items() and card.training.images == digests():
        return True
    if job.overwrite:
        return False
    raise InputError(
        f"{job.out} had another budget, seed or data, which a zoo must share. Use --overwrite to replace it."
    )


def zoo_jobs(folder: Path, budget: str, **options: Any) -> Iterator[TrainingJob]:
    """Those that `folder` still lacks. `options` go to every job."""
    budget = choose("budget", budget, BUDGETS)
    options = BUDGETS[budget] | {key: value for key, value in options.items() if value is not None}

    @functools.cache
    def digests() -> Digests:
        """Of the training images, which all jobs share."""
        return {data.name or data.label: {each.id: each.digest for each in data.images()} for data in open_data(job)[0]}

    for weights in (weights for weights in WEIGHTS if not weights.download):
        sizes = {key: options.get(key) for key in ("steps", "batch", "patch")}
        recipe = find_recipe("fast", weights.architecture, **sizes)
        has_own_rate = recipe.rate != find_recipe("fast", None).rate
        rate = SMALL_BATCH_RATE if budget == "small" and not has_own_rate else None
        own = {"model": weights.architecture, "scales": weights.scales, "out": folder / weights.file, "rate": rate}
        job = TrainingJob.parse({**own, "datasets": weights.training_data, "half": True, **options})
        if not _is_done(job, recipe, digests):
            yield job
