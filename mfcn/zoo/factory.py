"""A user's `file.py:factory`, which may import the files beside it."""

import copy
import re
import sys
import types
from dataclasses import dataclass
from importlib import invalidate_caches
from pathlib import Path
from traceback import extract_tb
from typing import Any

from torch import nn

from mfcn.support.errors import InputError, describe, unknown
from mfcn.support.files import digest

PATTERN = re.compile(r"(.+\.py)(?::(\w+))?", re.IGNORECASE)


@dataclass(frozen=True)
class Factory:
    path: Path
    name: str

    def build(self, scale: int, arguments: dict[str, Any]) -> nn.Module | None:
        """The network, or None where the factory has none at this scale. Call it within `Surroundings`."""
        folder = self.path.resolve().parent
        sys.path.insert(0, str(folder))
        invalidate_caches()
        module = types.ModuleType(f"mfcn_factory_{digest(folder, self.path.name)}")
        module.__file__ = str(folder / self.path.name)
        sys.modules[module.__name__] = module
        try:
            exec(compile(self.path.read_bytes(), module.__file__, "exec"), vars(module))
            if not callable(factory := getattr(module, self.name, None)):
                own = [k for k, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
                raise unknown(f"factory in {self.path.name}", self.name, own)
            network = factory(scale, **copy.deepcopy(arguments))
        except SystemExit as error:
            raise InputError(f"{self.path} exits when imported; guard its script part with __main__.") from error
        except InputError:
            raise
        except Exception as error:
            lines = [frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == module.__file__]
            place = f"{self.path.name}, line {lines[-1]}" if lines else f"{self.path.name}:{self.name}(scale)"
            raise InputError(f"{place}: {describe(error)}") from error
        if network is not None and not isinstance(network, nn.Module):
            raise InputError(f"{self.path.name}:{self.name} returned a {type(network).__name__}, not a torch Module.")
        return network


def parse_factory(path: Path) -> Factory | None:
    """The factory that `path` names, if it has that form."""
    match = PATTERN.fullmatch(str(path))
    if match and not match[2]:
        raise InputError(f"Name the factory too, as {path.name}:factory.")
    return Factory(Path(match[1]), match[2]) if match else None
