"""The jobs that make every bundled checkpoint at one budget."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mfcn.bench.sources.zoo import SCALES, ZOO
from mfcn.bench.training.job import Job
from mfcn.bench.training.recipe import Recipe, find_recipe
from mfcn.models.card import read_card
from mfcn.support.errors import InputError, choose

# `small` made the bundled checkpoints; `full` is the recipe's own budget.
BUDGETS: dict[str, dict[str, Any]] = {"full": {}, "small": {"steps": 5000, "batch": 9, "patch": 48}}
SMALL_BATCH_RATE = 1e-3


def _is_done(job: Job, recipe: Recipe) -> bool:
    if not job.out.exists():
        return False
    card = read_card(job.out)
    wanted = (recipe.steps, recipe.batch, recipe.patch_for(job.scales))
    if card is None or (card.training.budget.steps, card.training.budget.batch, card.training.budget.patch) != wanted:
        raise InputError(f"{job.out} had another budget; a zoo needs one. Train into an empty folder.")
    return True


def zoo_jobs(folder: Path, budget: str, **options: Any) -> Iterator[Job]:
    """Those that `folder` still lacks. `options` go to every job."""
    budget = choose("budget", budget, BUDGETS)
    options = BUDGETS[budget] | {key: value for key, value in options.items() if value is not None}
    for builtin in (builtin for builtin in ZOO.values() if builtin.trained):
        sizes = {key: options.get(key) for key in ("steps", "batch", "patch")}
        recipe = find_recipe("fast", builtin.name, **sizes)
        has_own_rate = recipe.rate != find_recipe("fast", None).rate
        rate = SMALL_BATCH_RATE if budget == "small" and not has_own_rate else None
        for scales in [list(SCALES)] if builtin.one_for_all_scales else [[scale] for scale in SCALES]:
            out = builtin.checkpoint(scales[0], folder)
            job = Job.parse(
                {"model": builtin.name, "scales": scales, "out": out, "rate": rate, "half": True, **options}
            )
            if not _is_done(job, recipe):
                yield job
