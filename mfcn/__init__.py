"""Measure and apply super-resolution models on remote-sensing imagery."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mfcn.support.errors import InputError, ModelError

if TYPE_CHECKING:
    from mfcn.api import Results, benchmark, export, load, open_run, train, upscale

__version__ = "0.3.0"
__all__ = ["InputError", "ModelError", "Results", "benchmark", "export", "load", "open_run", "train", "upscale"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'mfcn' has no attribute {name!r}")
    return getattr(import_module("mfcn.api"), name)
