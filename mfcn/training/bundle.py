"""The jobs that make every bundled checkpoint, and which of them are done."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from mfcn.models.card import read_card
from mfcn.support.errors import InputError, choose
from mfcn.training.budgets import BUDGETS, OWN_STAGES, SharedBudget
from mfcn.training.job import TrainingJob, open_data
from mfcn.training.recipe import find_recipe
from mfcn.zoo.weights import WEIGHTS

OWN_INPUT_SIDE = 32
SENSOR_DEGRADATION = "mtf=0.1..0.75,noise=0..2.5"
ROOM_MB = 4000  # holds the largest set whole
Digests = dict[str, dict[str, str]]  # data set → image → digest of its pixels


def _shared_runs(name: str, folder: Path, budget: SharedBudget) -> Iterator[dict[str, Any]]:
    has_own_rate = find_recipe("fast", name).rate != find_recipe("fast", None).rate
    settings = {"steps": budget.steps, "batch": budget.batch, "patch": budget.patch}
    settings_of_network = {"rate": None if has_own_rate else budget.rate, "recipe": budget.recipes.get(name, "fast")}
    for weights in (weights for weights in WEIGHTS if weights.architecture == name):
        yield {"scales": weights.scales, "out": folder / weights.file, **settings, **settings_of_network}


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


class Zoo:
    """The bundled networks, as they are trained into one folder.

    Args:
        folder: Where the checkpoints go.
        budget: The name of the budget that the compared networks share.
        **options: Keys of every job; None leaves one as it is.
    """

    def __init__(self, folder: Path, budget: str, **options: Any) -> None:
        self.folder, self.budget = folder, BUDGETS[choose("budget", budget, BUDGETS)]
        self.options = {key: value for key, value in options.items() if value is not None}
        self._digests: dict[str, Digests] = {}

    def jobs(self, only: Sequence[str] = ()) -> Iterator[TrainingJob]:
        """Done or not, of the networks in `only` or of all. A job follows the one that it starts from."""
        data_of = {weights.architecture: weights.training_data for weights in WEIGHTS if not weights.download}
        for name in [choose("network", name, data_of) for name in only] or data_of:
            runs = _own_runs(name, self.folder) if name in OWN_STAGES else _shared_runs(name, self.folder, self.budget)
            for run in runs:
                yield TrainingJob.parse({"model": name, "datasets": data_of[name], "half": True} | run | self.options)

    def lacking(self, jobs: Iterable[TrainingJob]) -> Iterator[TrainingJob]:
        """Those of the zoo's `jobs` that are not done at any rate that their search could take."""
        return (job for job in jobs if not self.is_done(job, self.rates_to_try(job)))

    def rates_to_try(self, job: TrainingJob) -> list[float]:
        """Those among which `job` chooses: its own alone, unless its budget has a search."""
        factors = (1,) if job.model in OWN_STAGES else self.budget.rate_factors
        return [job.settled_recipe().rate * factor for factor in factors]

    def _training_images(self, job: TrainingJob) -> Digests:
        if (key := job.model_dump_json(include={"datasets"})) not in self._digests:
            self._digests[key] = {
                data.name or data.label: {image.id: image.digest for image in data.images()}
                for data in open_data(job)[0]
            }
        return self._digests[key]

    def is_done(self, job: TrainingJob, rates: Sequence[float] = ()) -> bool:
        """Whether the checkpoint that is there came from `job`. Another is an error, unless it is to be overwritten.

        Args:
            job: What should have made it.
            rates: Those that it may have had, if not only the job's own.
        """
        if not job.out.exists():
            return False
        card, recipe = read_card(job.out), job.settled_recipe()
        wanted = recipe.model_dump(mode="json", exclude={"models", "base", "rate"}, exclude_defaults=True)
        wanted |= {"patch": recipe.patch_for(job.scales), "batch": recipe.batch, "seed": job.seed}
        stated = card.training.settings | card.training.budget.model_dump() if card else {}
        is_alike = wanted.items() <= stated.items() and stated.get("rate") in (rates or [recipe.rate])
        if card and is_alike and card.training.images == self._training_images(job):
            return True
        if job.overwrite:
            return False
        raise InputError(
            f"{job.out} had another budget, seed or data, which a zoo must share. Use --overwrite to replace it."
        )
