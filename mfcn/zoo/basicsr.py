"""Networks from a BasicSR option file, built by the user's own copy of basicsr.

`import basicsr` pulls in its whole training stack, and fails beside current torchvision. So its files are run
one by one, unmodified, with the package's `__init__` files skipped and nothing put in `sys.modules`.
"""

import builtins
import functools
import importlib.util
import re
import types
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from mfcn.support.errors import InputError, unknown
from mfcn.support.settings import plain_numbers, read_yaml

VIDEO_ONLY = {"torchvision", "distutils.version", "basicsr.ops.dcn"}  # imported for deformable convolution alone


class _NotLoaded:
    def __init__(self, *args: object, **kwargs: object) -> None:
        raise InputError("BasicSR's video networks, which need deformable convolution, are not supported.")


def _root() -> Path:
    spec = importlib.util.find_spec("basicsr")
    if spec is None or not spec.submodule_search_locations:
        raise InputError(
            "A BasicSR option file needs basicsr. Put a clone of BasicSR on PYTHONPATH, and pip install "
            "opencv-python-headless."
        )
    return Path(spec.submodule_search_locations[0])


def _definition(package: str, name: str, pattern: str = "*.py") -> Any:
    """The function or class that one of a package's files defines."""
    defines = re.compile(rf"^(def|class) {re.escape(name)}\b".encode(), re.MULTILINE)
    for path in sorted((_root() / package).glob(pattern)):
        if defines.search(path.read_bytes()):
            return getattr(load_module(f"{package}.{path.stem}"), name)
    return None


def _import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
    if level:
        name = importlib.util.resolve_name("." * level + name, globals["__spec__"].parent)
    if name in VIDEO_ONLY:
        return types.SimpleNamespace(**dict.fromkeys(fromlist or (), _NotLoaded))
    if name == "basicsr.utils":
        return types.SimpleNamespace(**{member: _definition("utils", member) for member in fromlist})
    if name.startswith("basicsr."):
        return load_module(name.removeprefix("basicsr."))
    return builtins.__import__(name, globals, locals, fromlist)


@functools.cache
def load_module(name: str) -> Any:
    """One file of basicsr, such as `metrics.psnr_ssim`."""
    spec = importlib.util.spec_from_file_location(f"basicsr.{name}", _root() / f"{name.replace('.', '/')}.py")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import}
    spec.loader.exec_module(module)
    return module


@dataclass
class Options:
    path: Path
    network: dict[str, Any]
    scale: int | None
    weights: str | None
    weights_keys: tuple[str, ...]  # where the state_dict is looked for in the weights file, as BasicSR does

    def find_weights(self) -> Path:
        """BasicSR takes paths from the root of its checkout, which lies somewhere above the option file."""
        if not self.weights:
            raise InputError(f"{self.path} has no path.pretrain_network_g; give 'weights' in an experiment file.")
        relative = Path(self.weights.replace("\\", "/")).expanduser()
        places = (folder / relative for folder in (*self.path.absolute().parents, Path()))
        if found := next((place for place in places if place.is_file()), None):
            return found
        raise InputError(f"{self.weights}, named in {self.path}, is not beside that file or in a folder above it.")

    def build(self) -> nn.Module:
        options = dict(self.network)
        name = str(options.pop("type"))
        if (architecture := _definition("archs", name, "*_arch.py")) is None:
            texts = (path.read_text("utf-8") for path in (_root() / "archs").glob("*_arch.py"))
            known = [found for text in texts for found in re.findall(r"REGISTRY.register.*\nclass (\w+)", text)]
            raise unknown("network_g type", name, sorted(known))
        network = architecture(**options)
        network.takes_luma = options.get("num_in_ch", options.get("in_chans")) == 1
        # SwinIR works in whole windows, and RRDBNet unshuffles its input below ×4.
        unshuffle = 4 // options.get("scale", 4) if name == "RRDBNet" else 1
        network.size_multiple = getattr(network, "window_size", None) or options.get("window_size", unshuffle)
        return network


def read_options(path: Path) -> Options:
    content = plain_numbers(read_yaml(path))
    network, paths = content.get("network_g"), content.get("path") or {}
    if not isinstance(network, dict) or "type" not in network:
        raise InputError(f"{path} is not a BasicSR option file: it has no network_g with a type.")
    scale = content.get("scale") or network.get("upscale") or network.get("scale")
    keys = (paths.get("param_key_g") or "params", "params")
    return Options(path, network, scale and int(scale), paths.get("pretrain_network_g"), keys)
