"""Training again with other seeds and for longer, to measure what a ranking is worth."""

from collections.abc import Iterator, Sequence
from typing import Any

from mfcn.models.card import read_card
from mfcn.support.errors import choose
from mfcn.training.bundle import Zoo
from mfcn.training.job import TrainingJob

REPEATED = ("mfcn", "mfcn-a", "mfcn-b", "symrcn")  # the paper's claims set these closest together
REPEATED_SCALE = 4
FURTHER_SEEDS = 2
STEP_MULTIPLES = {"mfcn": (2, 4)}


def repeated_jobs(zoo: Zoo, only: Sequence[str] = ()) -> list[TrainingJob]:
    """The jobs of `zoo` that are repeated, of the networks in `only` or of all."""
    names = [choose("repeated network", name, REPEATED) for name in only] or REPEATED
    return [job for job in zoo.jobs(names) if REPEATED_SCALE in job.scales]


def repeats_of(first: TrainingJob) -> Iterator[TrainingJob]:
    """Those of a finished job, at the rate that it took. They go to the folder `repeats` beside its checkpoint."""
    card = read_card(first.out)
    assert card
    seeds = range(first.seed + 1, first.seed + 1 + FURTHER_SEEDS)
    changes: dict[str, dict[str, Any]] = {f"seed{seed}": {"seed": seed} for seed in seeds}
    for multiple in STEP_MULTIPLES.get(first.model, ()):
        changes[f"times{multiple}"] = {"steps": multiple * card.training.budget.steps}
    for suffix, change in changes.items():
        out = first.out.parent / "repeats" / f"{first.out.stem}-{suffix}.safetensors"
        yield first.model_copy(update={"out": out, "rate": card.training.settings["rate"], **change})
