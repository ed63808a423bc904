"""The same work, spread over a Ray cluster."""

import functools
import itertools
import logging
import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from mfcn.bench.experiment import ModelSpec
from mfcn.bench.running.worker import Advance, Outcome, Subject, Task, Timings, Worker
from mfcn.bench.sources.loading import require_source
from mfcn.engines.runtime import Runtime
from mfcn.scenes.folder import Job, Result, do_job
from mfcn.scenes.upscaler import Upscaler
from mfcn.support.errors import InputError, ModelError, describe, needs_extra
from mfcn.support.files import code_fingerprint

with needs_extra("ray"):
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

RETRIES = 3  # after a worker dies
SETTLE_SECONDS = 3  # Ray ends spare workers after a second, and their exit would slow the first model timed
Choice = tuple[str, str, str | None, str]  # device, precision, engine, and a name for this call


@contextmanager
def connect(address: str) -> Iterator[None]:
    if ray.is_initialized():  # the caller's own connection
        yield
        return
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"No Ray cluster answers at '{address}': {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


class _Cluster:
    def __init__(self, device: str | None, precision: str, engine: str | None) -> None:
        resources = ray.cluster_resources()
        device = (device or ("cuda" if resources.get("GPU") else "cpu")).lower()
        if device not in ("cpu", "cuda") or (device == "cuda" and not resources.get("GPU")):
            raise InputError(f"This cluster offers {'cpu and cuda' if resources.get('GPU') else 'cpu'}, not {device}.")
        self.choice: Choice = (device, precision, engine, uuid.uuid4().hex)
        self.gpus = int(device == "cuda")
        self.kind = "GPU" if self.gpus else "CPU"
        self.slots = max(int(resources.get(self.kind, 0)), 1)

    def remote(self, function: Callable[..., Any], **options: Any) -> Any:
        usual = {"num_cpus": 1, "num_gpus": self.gpus, "max_retries": RETRIES, "max_calls": 0}
        return ray.remote(**usual | options)(function).remote

    def spread(self, submit: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
        """Each item with its result or its error, as they finish, with a bounded number under way."""
        items = iter(items)
        running: dict[Any, Any] = {}
        while True:
            running |= {submit(item): item for item in itertools.islice(items, 2 * self.slots - len(running))}
            if not running:
                return
            (finished,), _ = ray.wait(list(running))
            yield running.pop(finished), _fetch(finished)


def _fetch(reference: Any) -> Any:
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        return error.cause
    except ray.exceptions.RayError as error:
        return ModelError(f"the cluster gave up on it: {error}")


@functools.lru_cache(1)  # Ray's processes outlive a call, and its networks must not
def _worker(choice: Choice) -> Worker:
    return Worker(Runtime.choose(*choice[:3]))


def _identity(choice: Choice, harness: str) -> str:
    _require_same_code(harness)
    return _worker(choice).identity()


def _require_same_code(harness: str) -> None:
    if harness != code_fingerprint():
        raise InputError("A node of the cluster has another version of mfcn-bench.")


def _score(choice: Choice, harness: str, task: Task, batches: Any) -> Outcome:
    _require_same_code(harness)
    return _worker(choice).score(replace(task, batches=batches))


def _time(choice: Choice, threads: int, wait: float, subject: Subject, low: Tensor, stored: Timings) -> Timings | str:
    time.sleep(wait)
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        return _worker(choice).time(subject, low, stored)
    finally:
        torch.set_num_threads(before)


class ClusterWorker(_Cluster):
    """`Worker`'s methods, run by the cluster's workers. Images travel with the tasks."""

    def __init__(self, device: str | None, precision: str, engine: str | None) -> None:
        super().__init__(device, precision, engine)
        self.harness, self.is_settled = code_fingerprint(), False
        nodes = (node for node in ray.nodes() if node["Alive"])
        node = max(nodes, key=lambda node: (node["Resources"].get(self.kind, 0), node["NodeID"]))
        # Taking every CPU and GPU of one node keeps all other work off it while it is timed.
        self.threads = int(node["Resources"].get("CPU", 1))
        self.whole_node = {
            "num_cpus": self.threads,
            "num_gpus": node["Resources"].get("GPU", 0),
            "scheduling_strategy": NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
        }

    def identity(self) -> str:
        found = _fetch(self.remote(_identity, **self.whole_node)(self.choice, self.harness))
        if isinstance(found, Exception):
            raise InputError(f"The cluster cannot run this: {describe(found)}")
        return f"ray {self.threads} {found}"

    def score_all(self, tasks: Iterable[Task], advance: Advance) -> Iterator[Outcome]:
        score = self.remote(_score)
        shared: tuple[Any, Any] = (None, None)

        def submit(task: Task) -> Any:
            nonlocal shared
            if shared[0] is not task.batches:  # one copy serves every model
                shared = (task.batches, ray.put(task.batches))
            return score(self.choice, self.harness, replace(task, batches=[]), shared[1])

        for task, outcome in self.spread(submit, tasks):
            advance(sum(len(batch.ids) for batch in task.batches))
            yield Outcome(task.key, error=describe(outcome)) if isinstance(outcome, Exception) else outcome

    def score(self, task: Task) -> Outcome:
        return next(self.score_all([task], lambda count: None))

    def time(self, subject: Subject, low: Tensor, stored: Timings) -> Timings | str:
        wait, self.is_settled = 0 if self.is_settled else SETTLE_SECONDS, True
        found = _fetch(self.remote(_time, **self.whole_node)(self.choice, self.threads, wait, subject, low, stored))
        return describe(found) if isinstance(found, Exception) else found


_upscalers: dict[object, Upscaler] = {}


def _upscale(choice: Choice, spec: ModelSpec, fingerprint: str, scale: int, tile: int | None, job: Job) -> Result:
    if (key := (choice, fingerprint, scale, tile)) not in _upscalers:
        loaded = require_source(spec, scale)
        if loaded.fingerprint != fingerprint:
            raise ModelError("the model's files are different on this node")
        _upscalers.clear()
        _upscalers[key] = Upscaler(loaded.model(scale, Runtime.choose(*choice[:3])), tile)
    return do_job(_upscalers[key], job)


def upscale_jobs(
    device: str | None, precision: str, model: tuple[ModelSpec, str, int, int | None], jobs: Iterable[Job]
) -> Iterator[Result]:
    """`model` is its spec, fingerprint, scale and tile. Every node must see the files at the same paths."""
    cluster = _Cluster(device, precision, None)
    submit = functools.partial(cluster.remote(_upscale), cluster.choice, *model)
    for job, result in cluster.spread(submit, jobs):
        yield (job, result) if isinstance(result, Exception) else result
