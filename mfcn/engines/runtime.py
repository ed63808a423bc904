"""Where and how networks run: device, precision and engine."""

import platform
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from torch import nn

from mfcn.engines.folding import fold
from mfcn.engines.registry import ENGINES, Engine, own_engine
from mfcn.models.contract import Contract
from mfcn.support.errors import InputError, choose

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def find_device(name: str | None) -> torch.device:
    """The device called `name`; without one, CUDA if it is there."""
    name = (name or ("cuda" if torch.cuda.is_available() else "cpu")).strip().lower()
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", name):
        raise InputError(f"Unknown device '{name}'. Valid: cpu, cuda, cuda:N, mps.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"Device '{name}' is not there: torch sees {torch.cuda.device_count()} CUDA devices.")
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise InputError("Device 'mps' is not there.")
    return device


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = found[1] if found else platform.processor() or platform.machine()
    if device.type == "mps":
        return f"{processor} GPU"
    return f"{processor} ({torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads)"


def synchronise(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str
    engine: Engine  # that a network starts on
    compiling: Engine | None = None  # that it moves to, where it can and where that pays
    is_compiling_named: bool = False  # then it moves whether or not that pays

    @classmethod
    def choose(cls, device: str | None = None, precision: str = "fp32", engine: str | None = None) -> Self:
        """From names as users type them. By default CUDA if it is there, and the first engine that is available."""
        found, precision = find_device(device), choose("precision", precision, DTYPES)
        available = [name for name, each in ENGINES.items() if each.is_available(found, DTYPES[precision])]
        if (name := choose("engine", engine or available[0], ENGINES)) not in available:
            raise InputError(f"Engine '{name}' needs {ENGINES[name].needs}.")
        if not ENGINES[name].compiles:
            return cls(found, precision, ENGINES[name])
        start = next(ENGINES[other] for other in available if not ENGINES[other].compiles)
        return cls(found, precision, start, ENGINES[name], engine is not None)

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    def engine_for(self, network: nn.Module) -> Engine:
        """This runtime's, if `network` may be rewritten for it."""
        return self.engine if Contract.of(network).traceable else own_engine(network)

    def prepare(self, network: nn.Module, *, training: bool = False) -> nn.Module:
        """The module that runs `network` here. For `training`, it shares the network's parameters."""
        network, engine = network.train(training).to(self.device), self.engine_for(network)
        folded = fold(network, frozen=not training) if Contract.of(network).traceable else network
        return (engine.for_training if training else engine.for_inference)(folded, self.dtype)
