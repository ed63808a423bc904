"""The processes that `torchrun` started, or this one alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

from mfcn.engines.runtime import find_device


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def largest(self, *values: float) -> list[float]:
        """Each value's maximum over the team, so that all take the same decision."""
        if self.size == 1:
            return list(values)
        shared = torch.tensor(values, dtype=torch.float64, device=self.device).nan_to_num(float("inf"))
        distributed.all_reduce(shared, distributed.ReduceOp.MAX)
        return shared.tolist()

    def wait(self) -> None:
        """Until all have come this far."""
        self.largest(0)


@contextmanager
def join_team(device_name: str | None) -> Iterator[Team]:
    device, size = find_device(device_name), int(os.environ.get("WORLD_SIZE", 1))
    if device.type == "cuda":
        device = find_device(f"cuda:{os.environ['LOCAL_RANK']}") if size > 1 else device
        torch.cuda.set_device(device.index or 0)
    if size == 1:
        yield Team(device)
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Team(device, distributed.get_rank(), size)
    finally:
        distributed.destroy_process_group()
