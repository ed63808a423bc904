"""Scoring and timing, spread over a Ray cluster."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from torch import Tensor

from mfcn.bench.results import Timing
from mfcn.bench.running.worker import Advance, Method, Outcome, Task, Worker
from mfcn.bench.scoring.inputs import Batch
from mfcn.support.errors import InputError, describe


def _score(worker: Worker, task: Task, batches: list[Batch]) -> Outcome:
    return worker.score(replace(task, batches=batches))


class ClusterWorker:
    """`Worker`'s methods, run by the cluster's workers. Images travel with the tasks."""

    def __init__(self, address: str, device: str | None, precision: str, engine: str | None) -> None:
        from mfcn.support.pool import Pool

        self.pool = Pool(address, device, lambda device: Worker(device, precision, engine))
        self.close = self.pool.close

    def identity(self) -> str:
        ((_, found),) = self.pool.spread(lambda worker, _: worker.identity(), [(None,)])
        if isinstance(found, Exception):
            raise InputError(f"The cluster cannot run this: {describe(found)}")
        return f"ray {found}"

    def score_all(self, tasks: Iterable[Task], advance: Advance) -> Iterator[Outcome]:
        def calls() -> Iterator[tuple[Task, Any]]:
            batches = shared = None
            for task in tasks:
                if batches is not task.batches:  # one copy serves every model
                    batches, shared = task.batches, self.pool.share(task.batches)
                yield replace(task, batches=[]), shared

        for task, outcome in self.pool.spread(_score, calls()):
            outcome = Outcome(task.key, error=describe(outcome)) if isinstance(outcome, Exception) else outcome
            advance(len(outcome.part.scores) if outcome.part else 0)
            yield outcome

    def score(self, task: Task) -> Outcome:
        return next(self.score_all([task], lambda count: None))

    def time(self, method: Method, low: Tensor, stored: list[Timing]) -> list[Timing] | str:
        self.pool.take_whole_node()
        ((_, found),) = self.pool.spread(Worker.time, [(method, low, stored)])
        return describe(found) if isinstance(found, Exception) else found
