"""A user's code runs as it would in a process of its own: with its own imports, settings and random numbers."""

import functools
import random
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import ModuleType

import numpy as np
import torch

from mfcn.engines.host import keeping_settings

LIBRARY_FOLDERS = (Path(sysconfig.get_path("stdlib")), Path(torch.__file__).parent.parent)
_shared = {"__main__", "__mp_main__", "mfcn"}  # the names of modules that all models have in common


def _file_of(module: object) -> str:
    return getattr(module, "__dict__", {}).get("__file__") or ""


@functools.cache
def _is_in_library(place: str) -> bool:
    path = Path(place)
    return bool({"site-packages", "dist-packages"} & set(path.parts)) or any(map(path.is_relative_to, LIBRARY_FOLDERS))


def _is_users(package: object) -> bool:
    place = _file_of(package) or next(iter(getattr(package, "__dict__", {}).get("__path__") or []), None)
    return isinstance(place, str) and not _is_in_library(place)


def _take_users_modules() -> dict[str, ModuleType]:
    """Remove from `sys.modules` all that is not an installed library, and return it."""
    packages = {name: name.partition(".")[0] for name in sys.modules.keys() - _shared}
    # Compiled code cannot be imported a second time.
    compiled = {packages[name] for name in packages if _file_of(sys.modules[name]).endswith(tuple(EXTENSION_SUFFIXES))}
    users = {name for name in set(packages.values()) - _shared - compiled if _is_users(sys.modules.get(name))}
    _shared.update(name for name, package in packages.items() if package not in users)
    return {name: sys.modules.pop(name) for name, package in packages.items() if package in users}


def drop_stale_bytecode() -> None:
    """Python would trust it after an edit that was made within one second and kept the file's size."""
    modules = _take_users_modules()
    sys.modules.update(modules)
    for module in modules.values():
        cached = getattr(getattr(module, "__spec__", None), "cached", None)
        with suppress(OSError):
            if cached and Path(cached).stat().st_mtime_ns <= Path(_file_of(module)).stat().st_mtime_ns:
                Path(cached).unlink()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Python's, NumPy's and torch's random numbers start from `seed`, and are afterwards as they were."""
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed % 2**32)
        for generator in (torch.default_generator, *torch.cuda.default_generators):
            undo.callback(generator.set_state, generator.get_state())
            generator.manual_seed(seed)
        yield


class Surroundings:
    """What one model has imported. Other models, and the host program, never see it, nor it theirs."""

    def __init__(self) -> None:
        self.modules: dict[str, ModuleType] = {}
        self.path = list(sys.path)
        self._is_entered = False

    @property
    def files(self) -> list[Path]:
        """The source files of the user's modules that the model has imported."""
        return [Path(file) for file in map(_file_of, self.modules.values()) if file]

    @contextmanager
    def entered(self, seed: int = 0) -> Iterator[None]:
        """Run the model's code, with random numbers from `seed`. Entering again from within costs nothing."""
        if self._is_entered:
            yield
            return
        hosts_modules, hosts_path, hosts_bytecode = _take_users_modules(), sys.path, sys.dont_write_bytecode
        sys.modules.update(self.modules)
        sys.path, sys.dont_write_bytecode, self._is_entered = self.path, True, True
        try:
            with keeping_settings(), seeded(seed):
                yield
        finally:
            self.modules, self.path, self._is_entered = _take_users_modules(), sys.path, False
            sys.path, sys.dont_write_bytecode = hosts_path, hosts_bytecode
            sys.modules.update(hosts_modules)
