"""Training one model, or every bundled one."""

import functools
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from mfcn.api import Place
from mfcn.reports.figures.style import render
from mfcn.reports.figures.training import draw_training
from mfcn.support.files import write_file
from mfcn.support.ownership import CURVE_SUFFIX
from mfcn.support.progress import notice
from mfcn.training.bundle import Zoo
from mfcn.training.job import TrainingJob
from mfcn.training.progress import Log
from mfcn.training.rates import train_at_best_rate
from mfcn.training.repeats import repeated_jobs, repeats_of
from mfcn.training.trainer import run_job


def train(model: Place, scale: int | Sequence[int | str], out: Place, **options: Any) -> pd.DataFrame:
    """Train a model, write its checkpoint, log and curve, and return the log.

    Args:
        model: A built-in name or `file.py:factory`.
        scale: The factor, or several for a network that serves all scales.
        out: The `.safetensors` file to write.
        **options: Those of `mfcn train`, with `datasets` for `--dataset`, and `arguments` for the network.
    """
    return pd.DataFrame(_run(TrainingJob.parse({"model": str(model), "scales": scale, "out": Path(out), **options})))


def train_zoo(
    folder: Place, budget: str = "full", only: Sequence[str] = (), repeats: bool = False, **options: Any
) -> None:
    """Train every bundled checkpoint that is not there yet.

    Args:
        folder: Where they go.
        budget: `full`, `medium` or `small`, for the networks that share one.
        only: The networks to train, if not all.
        repeats: Train only those checkpoints that are repeated, and then their other seeds and longer runs.
        **options: Those of `mfcn train`, for each job.
    """
    zoo = Zoo(Path(folder), budget, **options)
    jobs = repeated_jobs(zoo, only) if repeats else list(zoo.jobs(only))
    for job in zoo.lacking(jobs):
        train_at_best_rate(zoo, job, _run)
    if repeats:
        for repeat in chain.from_iterable(map(repeats_of, jobs)):
            if not zoo.is_done(repeat):
                _run(repeat)


def _run(job: TrainingJob) -> Log:
    if log := run_job(job):
        curve = render(functools.partial(draw_training, job.out.stem, log), "png")["png"]
        write_file(job.out.with_suffix(CURVE_SUFFIX), curve)
        notice(f"Wrote {job.out}, with its log and curve beside it.")
    return log
