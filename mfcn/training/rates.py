"""The small search for a learning rate, which is the same for every network that is compared."""

import math

from mfcn.support.errors import ModelError
from mfcn.support.progress import notice
from mfcn.training.bundle import Zoo
from mfcn.training.job import TrainingJob
from mfcn.training.progress import last_validation
from mfcn.training.trainer import run_job

TRIAL_SCALE = 3  # of a network that has weights for each scale; its rate serves them all
TRIAL_SHARE = 1 / 12  # of the budget's steps


def _trial(job: TrainingJob, rate: float) -> TrainingJob:
    return job.model_copy(
        update={
            "rate": rate,
            "steps": math.ceil(job.settled_recipe().steps * TRIAL_SHARE),
            "scales": job.scales if len(job.scales) > 1 else [TRIAL_SCALE],
            "out": job.out.parent / "rates" / f"{job.model}-{rate:g}.safetensors",
        }
    )


def _score(zoo: Zoo, trial: TrainingJob) -> float:
    """Its PSNR on validation. It is trained only if its checkpoint is not there yet."""
    if not zoo.is_done(trial):
        try:
            run_job(trial)
        except ModelError:  # it diverged, which is an answer too
            return -math.inf
    return last_validation(trial.out)


def with_best_rate(zoo: Zoo, job: TrainingJob) -> TrainingJob:
    """A `job` of `zoo`, with the rate whose short trial scores highest on validation.

    The trials are kept in the folder `rates` beside the job's checkpoint.
    """
    rates = zoo.rates_to_try(job)
    if len(rates) == 1:
        return job
    scores = {rate: _score(zoo, _trial(job, rate)) for rate in rates}
    best = max(scores, key=scores.__getitem__)
    found = ", ".join(f"{score:.3f} dB at {rate:g}" for rate, score in scores.items())
    notice(f"Rates for {job.model}: {found}. Taking {best:g}.")
    return job.model_copy(update={"rate": best})
