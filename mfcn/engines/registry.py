"""The engines, each a way to run a network."""

import importlib.util
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import torch
from torch import nn

from mfcn.engines import onednn
from mfcn.engines.eager import Eager
from mfcn.engines.fusion import fuse
from mfcn.engines.graphs import Graphed
from mfcn.engines.halide.threads import lending_threads

Prepare = Callable[[nn.Module, torch.dtype], nn.Module]


@dataclass(frozen=True)
class Engine:
    """Both functions take a folded network and the precision to compute in, and return the module to call."""

    name: str
    needs: str = ""  # for the message where it is not available
    is_available: Callable[[torch.device, torch.dtype], bool] = lambda device, dtype: True
    for_inference: Prepare = Eager
    for_training: Prepare = Eager
    is_torch: bool = True  # torch cannot see another runtime's parameters, memory or arithmetic
    compiles: bool = False  # it takes seconds to start, so small jobs stay on the next engine
    running: Callable[[], AbstractContextManager[None]] = nullcontext  # around a whole enlargement, colour included


def _has_tensor_cores(device: torch.device, dtype: torch.dtype) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)


def _triton(network: nn.Module, dtype: torch.dtype) -> nn.Module:
    from mfcn.engines.triton import triton_kernel

    return Graphed(Eager(fuse(network, triton_kernel, dtype), dtype))


def _has_halide(device: torch.device, dtype: torch.dtype) -> bool:
    return device.type == "cpu" and dtype == torch.float32 and bool(importlib.util.find_spec("halide"))


def _halide(network: nn.Module, dtype: torch.dtype) -> nn.Module:
    from mfcn.engines.halide.engine import prepare

    return prepare(network, dtype)


EAGER = Engine("eager")
HALIDE = Engine(
    "halide",
    "a CPU, fp32 and the package halide, which installs on Python 3.13",
    _has_halide,
    _halide,
    _halide,
    compiles=True,
    running=lending_threads,
)
ONEDNN = Engine("onednn", "an x86 CPU with arithmetic in that precision", onednn.is_available, onednn.prepare)
TRITON = Engine("triton", "a CUDA device of compute capability 8.0 or more", _has_tensor_cores, _triton)
# The default is the first that is available, so one that stands after `eager` runs only by name.
ENGINES = {engine.name: engine for engine in (HALIDE, ONEDNN, EAGER, TRITON)}


def own_engine(network: nn.Module) -> Engine:
    """The engine that runs `network` as it is. One that wraps another runtime has the attribute `own_engine`."""
    return getattr(network, "own_engine", EAGER)
