"""Measure and apply super-resolution models on remote-sensing imagery."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mfcn.support.errors import InputError, ModelError

if TYPE_CHECKING:
    from mfcn.api.enlarging import export, load, upscale
    from mfcn.api.measuring import Results, benchmark, open_run
    from mfcn.api.training import train

if Path(__file__).with_name("bench").is_file():
    raise ImportError("This checkout lacks its symbolic links. Run `pip install .`, and work in another folder.")

__version__ = "0.7.6"
__all__ = ["InputError", "ModelError", "Results", "benchmark", "export", "load", "open_run", "train", "upscale"]
_MODULES = dict.fromkeys(["Results", "benchmark", "open_run"], "measuring") | {"train": "training"}
_MODULES |= dict.fromkeys(["export", "load", "upscale"], "enlarging")


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'mfcn' has no attribute {name!r}")
    return getattr(import_module(f"mfcn.api.{_MODULES[name]}"), name)
