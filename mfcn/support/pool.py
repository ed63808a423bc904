"""A pool of Ray actors: one for each GPU of the cluster, or else one for each CPU."""

import functools
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from mfcn.support.errors import InputError, ModelError, needs_extra
from mfcn.support.files import code_fingerprint

with needs_extra("ray"):
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

RETRIES = 3  # after a worker dies
SETTLE_SECONDS = 3  # the exit of other processes would slow the first model timed


class _Actor:
    """Builds its worker at the first call, so that a failure is that call's error."""

    def __init__(self, fingerprint: str, build: Callable[[], Any]) -> None:
        self.fingerprint, self.worker = fingerprint, functools.cache(build)

    def call(self, work: Callable[..., Any], *arguments: Any) -> Any:
        if self.fingerprint != code_fingerprint():
            raise InputError("A node of the cluster has another version of mfcn-bench.")
        return work(self.worker(), *arguments)


def _fetch(reference: Any) -> Any:
    try:
        return ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        return error.cause
    except ray.exceptions.RayError as error:
        return ModelError(f"the cluster gave up on it: {error}")


class Pool:
    """Each actor holds the worker that `build(device)` makes there.

    CUDA reads its visible devices once in a process, so a process must keep one GPU for life, as an actor does.
    """

    def __init__(self, address: str, device: str | None, build: Callable[[str], Any]) -> None:
        self.is_own_connection, self.has_whole_node = not ray.is_initialized(), False
        try:
            if self.is_own_connection:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, ValueError) as error:
            raise InputError(f"No Ray cluster answers at '{address}': {error}") from error
        has_gpus = bool(ray.cluster_resources().get("GPU"))
        device = (device or ("cuda" if has_gpus else "cpu")).lower()
        if device not in ("cpu", "cuda") or (device == "cuda" and not has_gpus):
            raise InputError(f"This cluster offers {'cpu and cuda' if has_gpus else 'cpu'}, not {device}.")
        self.build, self.resource = functools.partial(build, device), "GPU" if device == "cuda" else "CPU"
        count = max(int(ray.available_resources().get(self.resource, 0)), 1)
        self.actors = [self._start(num_cpus=1, num_gpus=int(device == "cuda")) for _ in range(count)]

    def _start(self, **resources: Any) -> Any:
        options = {"max_restarts": -1, "max_task_retries": RETRIES, **resources}
        return ray.remote(**options)(_Actor).remote(code_fingerprint(), self.build)

    def close(self) -> None:
        self.actors.clear()  # Ray ends an actor that nobody holds
        if self.is_own_connection:
            ray.shutdown()

    def take_whole_node(self) -> None:
        """From now on, one actor with every CPU and GPU of the largest node, so that nothing else runs there."""
        if self.has_whole_node:
            return
        self.actors.clear()
        nodes = (node for node in ray.nodes() if node["Alive"])
        node = max(nodes, key=lambda node: (node["Resources"].get(self.resource, 0), node["NodeID"]))
        cpus, gpus = (node["Resources"].get(name, 0) for name in ("CPU", "GPU"))
        place = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        self.actors = [self._start(num_cpus=cpus, num_gpus=gpus, scheduling_strategy=place)]
        self.has_whole_node = True
        time.sleep(SETTLE_SECONDS)

    def share(self, value: Any) -> Any:
        """A stand-in for `value` as an argument, which travels once however many calls take it."""
        return ray.put(value)

    def spread(self, work: Callable[..., Any], calls: Iterable[tuple[Any, ...]]) -> Iterator[tuple[Any, Any]]:
        """Run `work(worker, *call)` for all `calls`. Yields each one's first argument and its result or error."""
        calls, free, running = iter(calls), 2 * self.actors, {}  # each actor has its next call waiting
        while True:
            while free and (call := next(calls, None)):
                running[free[-1].call.remote(work, *call)] = (free[-1], call[0])
                free.pop()
            if not running:
                return
            (finished,), _ = ray.wait(list(running))
            actor, first = running.pop(finished)
            free.append(actor)
            yield first, _fetch(finished)
