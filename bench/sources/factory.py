"""A user's `file.py:factory`, which may import the files beside it."""

import re
import sys
import types
from dataclasses import dataclass
from importlib import invalidate_caches
from pathlib import Path
from traceback import extract_tb
from typing import Any

import torch
from torch import nn

from mfcn.support.errors import InputError, describe, unknown
from mfcn.support.files import digest

PATTERN = re.compile(r"(.+\.py)(?::(\w+))?", re.IGNORECASE)
_neighbours: dict[str, Path] = {}  # modules that a factory imported from beside itself


def _is_beside(name: str, module: Any, folder: Path) -> bool:
    attributes = getattr(module, "__dict__", {})
    place = attributes.get("__file__") or next(iter(attributes.get("__path__") or []), None)
    top = folder / name.partition(".")[0]
    return isinstance(place, str) and (Path(place) == top.with_suffix(".py") or Path(place).is_relative_to(top))


@dataclass(frozen=True)
class Factory:
    path: Path
    name: str

    def build(self, scale: int, arguments: dict[str, Any], seed: int = 0) -> tuple[nn.Module | None, list[Path]]:
        """The network, or None where the factory has none at this scale, and the files that define it."""
        folder = self.path.resolve().parent
        # Two projects may each have a `blocks.py`, and one may have been edited since it was last loaded.
        while _neighbours:
            sys.modules.pop(_neighbours.popitem()[0], None)
        sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
        invalidate_caches()
        module = types.ModuleType(f"mfcn_factory_{digest(folder, self.path.name)}")
        module.__file__ = str(folder / self.path.name)
        before, wrote_bytecode = set(sys.modules), sys.dont_write_bytecode
        sys.modules[module.__name__], sys.dont_write_bytecode = module, True
        try:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(seed)
                exec(compile(self.path.read_bytes(), module.__file__, "exec"), vars(module))
                if not callable(factory := getattr(module, self.name, None)):
                    own = [k for k, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
                    raise unknown(f"factory in {self.path.name}", self.name, own)
                network = factory(scale, **arguments)
        except SystemExit as error:
            raise InputError(f"{self.path} exits when imported; guard its script part with __main__.") from error
        except InputError:
            raise
        except Exception as error:
            lines = [frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == module.__file__]
            place = f"{self.path.name}, line {lines[-1]}" if lines else f"{self.path.name}:{self.name}(scale)"
            raise InputError(f"{place}: {describe(error)}") from error
        finally:
            sys.dont_write_bytecode = wrote_bytecode
            for name in set(sys.modules) - before:
                if _is_beside(name, sys.modules[name], folder):
                    _neighbours[name] = Path(getattr(sys.modules[name], "__file__", None) or folder)
        if network is not None and not isinstance(network, nn.Module):
            raise InputError(
                f"{self.path.name}:{self.name} returned a {type(network).__name__}, not a torch.nn.Module."
            )
        return network, [self.path, *sorted(path for path in _neighbours.values() if path.is_file())]


def parse_factory(path: Path) -> Factory | None:
    """The factory that `path` names, if it has that form."""
    match = PATTERN.fullmatch(str(path))
    if match and not match[2]:
        raise InputError(f"Name the factory too, as {path.name}:factory.")
    return Factory(Path(match[1]), match[2]) if match else None
