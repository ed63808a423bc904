"""Sharing the cores between torch's threads and Halide's.

torch's spin for milliseconds after each operation, which would halve the kernels' speed. They can be stopped, but
starting them again right after a kernel may stall for as long.
"""

import ctypes
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

_lent: ContextVar[int] = ContextVar("threads", default=0)


@functools.cache
def _pause_openmp() -> Callable[[int], object]:
    return getattr(ctypes.CDLL(torch._C.__file__), "omp_pause_resource_all", lambda kind: None)


def thread_count() -> int:
    """How many threads the kernels may use: as many as torch."""
    return _lent.get() or torch.get_num_threads()


def stop_torchs_threads() -> None:
    """Until torch needs them again. For training, where it has real work between the passes."""
    _pause_openmp()(1)


@contextmanager
def lending_threads() -> Iterator[None]:
    """The kernels get all threads, and torch keeps one. For inference, where it has little else to do."""
    before, token = torch.get_num_threads(), _lent.set(thread_count())
    try:
        if before > 1:
            stop_torchs_threads()
            torch.set_num_threads(1)
        yield
    finally:
        _lent.reset(token)
        if before > 1:
            torch.set_num_threads(before)
