"""Where and how networks run: device, precision and engine."""

import ctypes
import functools
import platform
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch

from mfcn.engines import onednn
from mfcn.support.errors import InputError, choose

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
ENGINES = ("eager", "onednn", "triton")


def find_device(name: str | None) -> torch.device:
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


@functools.cache
def reuse_freed_memory() -> None:
    """Have glibc keep freed feature maps. Otherwise each layer faults in fresh pages, at a third of the time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 40 << 20)  # keeping larger ones would fragment the heap without bound
        libc.mallopt(trim_threshold, 512 << 20)


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str
    engine: str

    @classmethod
    def choose(cls, device: str | None = None, precision: str = "fp32", engine: str | None = None) -> Self:
        found, precision = find_device(device), choose("precision", precision, DTYPES)
        has_onednn = found.type == "cpu" and onednn.is_available(DTYPES[precision])
        engine = choose("engine", engine or ("onednn" if has_onednn else "eager"), ENGINES)
        if engine == "onednn" and not has_onednn:
            raise InputError(f"Engine 'onednn' needs an x86 CPU with {precision} arithmetic as the device.")
        if engine == "triton" and (found.type != "cuda" or torch.cuda.get_device_capability(found) < (8, 0)):
            raise InputError("Engine 'triton' needs a CUDA device of compute capability 8.0 or more.")
        if found.type == "cpu":
            reuse_freed_memory()
        return cls(found, precision, engine)

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]
