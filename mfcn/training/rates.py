"""The small search for a learning rate, which is the same for every network that is compared."""

import math
from collections.abc import Callable
from itertools import pairwise

from mfcn.support.errors import DivergenceError
from mfcn.support.files import write_file
from mfcn.support.progress import notice
from mfcn.training.bundle import Zoo
from mfcn.training.job import TrainingJob
from mfcn.training.progress import last_validation, state_path
from mfcn.training.trainer import run_job

FOLDER = "rates"
TRIAL_SCALE = 3  # of a network that has weights for each scale; its trials rank the rates for them all
TRIAL_SHARE = 1 / 12  # of the budget's steps


def _trial(job: TrainingJob, rate: float) -> TrainingJob:
    return job.model_copy(
        update={
            "rate": rate,
            "steps": math.ceil(job.settled_recipe().steps * TRIAL_SHARE),
            "scales": job.scales if len(job.scales) > 1 else [TRIAL_SCALE],
            "out": job.out.parent / FOLDER / f"{job.model}-{rate:g}.safetensors",
        }
    )


def _score(zoo: Zoo, trial: TrainingJob) -> float:
    """Its PSNR on validation. It is trained only if its checkpoint is not there yet."""
    if not zoo.is_done(trial):
        try:
            run_job(trial)
        except DivergenceError:  # an answer too, unlike other failures, such as running out of memory
            return -math.inf
    return last_validation(trial.out)


def _best_first(zoo: Zoo, job: TrainingJob) -> list[TrainingJob]:
    """`job` at each rate that it may take, by the validation scores of their trials."""
    rates = zoo.rates_to_try(job)
    if len(rates) == 1:
        return [job]
    scores = {rate: _score(zoo, _trial(job, rate)) for rate in rates}
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    found = ", ".join(f"{score:.3f} dB at {rate:g}" for rate, score in scores.items())
    notice(f"Rates for {job.model}: {found}. Taking {ranked[0]:g}.")
    return [job.model_copy(update={"rate": rate}) for rate in ranked]


def train_at_best_rate(zoo: Zoo, job: TrainingJob, train: Callable[[TrainingJob], object]) -> None:
    """Train at the rate whose short trial scores highest on validation, or at the next if the long run diverges.

    Args:
        zoo: Says which rates are tried. The trials are kept in the folder `rates` within its own.
        job: One of the zoo's.
        train: Carries out the long run.
    """
    candidates = _best_first(zoo, job)
    for candidate, following in pairwise(candidates):
        # Without this note, a call that is repeated could not continue the run at the next rate.
        note = job.out.parent / FOLDER / f"{job.out.stem}-{candidate.rate:g}.diverged.txt"
        if job.overwrite:
            note.unlink(missing_ok=True)
        if not note.exists():
            try:
                train(candidate)
                return
            except DivergenceError:
                state_path(job.out).unlink(missing_ok=True)
                write_file(note, f"{job.out.stem} diverged at this rate. Delete this file to try the rate again.\n")
        notice(f"{job.out.stem} diverged at {candidate.rate:g}. Taking {following.rate:g}.")
    train(candidates[-1])
