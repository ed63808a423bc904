"""From what the user named to a network with its weights."""

import functools
import glob
import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from mfcn.bench.experiment import ANY_SCALE, ModelSpec
from mfcn.bench.sources.basicsr import read_options
from mfcn.bench.sources.factory import Factory, parse_factory
from mfcn.bench.sources.onnx import OnnxNetwork
from mfcn.bench.sources.spandrel import SpandrelNetwork
from mfcn.bench.sources.zoo import SCALES, ZOO
from mfcn.engines.host import exact_float32
from mfcn.engines.model import Model
from mfcn.engines.runtime import Runtime
from mfcn.engines.surroundings import Surroundings, drop_stale_bytecode
from mfcn.imaging.pictures import find_images
from mfcn.models.card import Card, read_card
from mfcn.models.contract import Contract
from mfcn.models.weights import WrongShapeError, load_weights
from mfcn.support.errors import InputError, describe, unknown
from mfcn.support.files import digest, digest_files

LIBRARY_FOLDER = re.compile(r"(site|dist)-packages|python\d[\d.]*t?|Lib|bin")
NETWORK_KEYS = ("weights", "arguments", "ensemble", "value_range")


@dataclass
class Loaded:
    network: nn.Module
    spec: ModelSpec
    files: Sequence[Path] = ()  # that it was read from, besides its modules and weights
    card: Card | None = None
    surroundings: Surroundings | None = None  # None for our own networks

    def model(self, scale: int, runtime: Runtime) -> Model:
        return Model(self.network, scale, runtime, ensemble=self.spec.ensemble, surroundings=self.surroundings)

    @property
    def parameters(self) -> int | None:
        return None if isinstance(self.network, OnnxNetwork) else sum(p.numel() for p in self.network.parameters())

    @functools.cached_property
    def fingerprint(self) -> str:
        """Of its description. A change means another model; no change proves nothing, as it may read any file."""
        files = [*self.files, *_defining_files(self.network), *(self.surroundings.files if self.surroundings else [])]
        code = sorted({digest_files([path]) for path in files if path.is_file()})
        tensors = (t for t in (*self.network.parameters(), *self.network.buffers()) if not nn.parameter.is_lazy(t))
        weights = (digest(t.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data) for t in tensors)
        return digest(code, *weights, Contract.of(self.network), self.spec.arguments, self.spec.ensemble)


def _defining_files(network: nn.Module) -> Iterable[Path]:
    for kind in {kind for layer in network.modules() for kind in type(layer).__mro__}:
        forward = vars(kind).get("forward")
        if inspect.isfunction(forward) and not kind.__module__.startswith("torch."):
            yield Path(inspect.unwrap(forward).__code__.co_filename)


def _with_weights(loaded: Loaded, path: Path | None, scale: int) -> Loaded | None:
    if path:
        loaded.card = read_card(path)
        if loaded.card and scale not in loaded.card.scales:
            return None
        load_weights(loaded.network, path)
    return loaded


def _from_builtin(spec: ModelSpec, name: str, scale: int, weights: Path | None) -> Loaded | None:
    builtin = ZOO[name]
    if builtin.trained and weights is None:
        if scale not in SCALES:
            return None
        weights = builtin.checkpoint(scale)
    with torch.random.fork_rng(devices=[]):
        return _with_weights(Loaded(builtin.build(scale, spec.arguments), spec), weights, scale)


def from_users_code(spec: ModelSpec, build: Callable[[], nn.Module | None], seed: int = 0) -> Loaded | None:
    """What `build` returns, in surroundings of its own; None if it returns no network."""
    drop_stale_bytecode()
    surroundings = Surroundings()
    with surroundings.entered(seed):
        network: Any = build()
    if network is not None and spec.value_range:
        network.value_range = spec.value_range
    return None if network is None else Loaded(network, spec, surroundings=surroundings)


def _from_factory(spec: ModelSpec, factory: Factory, scale: int, weights: Path | None) -> Loaded | None:
    loaded = from_users_code(spec, lambda: factory.build(scale, spec.arguments))
    return loaded and _with_weights(loaded, weights, scale)


def _is_project_file(file: Path, checkpoint: Path) -> bool:
    """A checkpoint from a stranger must not be able to call into an installed library."""
    is_near = file.is_relative_to(checkpoint.resolve().parent.parent) or file.is_relative_to(Path.cwd())
    return is_near and file.is_file() and not any(map(LIBRARY_FOLDER.fullmatch, file.parent.parts))


def _from_checkpoint(spec: ModelSpec, path: Path, card: Card, scale: int) -> Loaded | None:
    if scale not in card.scales:
        return None
    spec = spec.model_copy(update={"arguments": card.options})
    if card.architecture in ZOO:
        return _from_builtin(spec, card.architecture, scale, path)
    factory = parse_factory(path.parent / card.architecture)
    if factory is None or not _is_project_file(factory.path.resolve(), path):
        raise InputError(
            f"{path} needs its network, {card.architecture}, which is not among your project's files. Put it back, "
            "or name the factory as the source and this file as its 'weights'."
        )
    return _from_factory(spec, factory, scale, path)


def _from_basicsr(spec: ModelSpec, path: Path, scale: int, weights: Path | None) -> Loaded | None:
    options = read_options(path)
    if options.scale not in (scale, None):
        return None
    loaded = from_users_code(spec.model_copy(update={"arguments": options.network}), options.build)
    assert loaded
    load_weights(loaded.network, weights or options.find_weights(), options.weights_keys)
    return loaded


def _from_whole_file(spec: ModelSpec, path: Path, scale: int) -> Loaded | None:
    kind = OnnxNetwork if path.suffix.lower() == ".onnx" else SpandrelNetwork
    loaded = from_users_code(spec, lambda: kind(path))
    assert loaded and isinstance(loaded.network, OnnxNetwork | SpandrelNetwork)
    loaded.files = [path, *path.parent.glob(f"{glob.escape(path.name)}?data")]  # ONNX may keep its weights apart
    return loaded if round(loaded.network.scale) in (scale, 1) else None


@exact_float32()
def _load(spec: ModelSpec, scale: int) -> Loaded | None:
    stated = spec.weights.get(scale) if isinstance(spec.weights, dict) else spec.weights
    path, weights = spec.locate(spec.source, scale=scale), spec.locate(stated, scale=scale) if stated else None
    if scale not in (spec.scales or [scale]) or (spec.weights and not (weights and weights.is_file())):
        return None
    if spec.builtin:
        return _from_builtin(spec, spec.builtin, scale, weights)
    if factory := parse_factory(path):
        return _from_factory(spec, factory, scale, weights)
    if not path.is_file():
        return None
    if path.suffix.lower() in (".yml", ".yaml"):
        return _from_basicsr(spec, path, scale, weights)
    if card := read_card(path):
        return _from_checkpoint(spec, path, card, scale)
    return _from_whole_file(spec, path, scale)


def load_source(spec: ModelSpec, scale: int) -> Loaded | None:
    """None where the model does not exist at this scale."""
    try:
        return _load(spec, scale)
    except WrongShapeError:
        # One weights file that fits the network at another scale is a model of that scale alone.
        if isinstance(spec.weights, str) and "{scale}" not in spec.weights and not spec.scales:
            for other in set(SCALES) - {scale}:
                with suppress(WrongShapeError):
                    if _load(spec, other):
                        return None
        raise


def is_output_folder(spec: ModelSpec) -> bool:
    if spec.builtin:
        return False
    return "{dataset}" in spec.source or any(spec.locate(spec.source, scale=scale).is_dir() for scale in ANY_SCALE)


def _holds_outputs(folder: Path) -> bool:
    return not (folder / "__init__.py").exists() and bool(find_images(folder, with_outputs=True))


def _usable_keys(spec: ModelSpec, paths: list[Path]) -> tuple[str, set[str]]:
    """What kind of source it is, and which of the keys that shape a network it can use."""
    if spec.builtin:
        return "a built-in model", {"weights", "arguments", "ensemble"} if ZOO[spec.builtin].trained else {"ensemble"}
    if is_output_folder(spec):
        return "a folder of finished outputs", set()
    if parse_factory(paths[0]):
        return "a factory", set(NETWORK_KEYS)
    if paths[0].suffix.lower() in (".yml", ".yaml"):
        return "a BasicSR option file", {"weights", "ensemble", "value_range"}
    with suppress(InputError):  # a damaged file fails its own cases
        if any(path.is_file() and read_card(path) for path in paths):
            return "a checkpoint, which holds its own weights and arguments", {"ensemble"}
    return "a file that holds its own network and weights", {"ensemble", "value_range"}


def require_files(spec: ModelSpec) -> None:
    """Refuse a mistyped name or path, or a key that would be ignored, before any work starts."""
    paths = [spec.locate(spec.source, scale=scale) for scale in ANY_SCALE]
    is_labelled = spec.label.rstrip("+") != spec.builtin
    if spec.builtin and is_labelled and not spec.weights and _holds_outputs(paths[0]):
        raise InputError(
            f"'{spec.source}' is a built-in model and also a folder of images. Write ./{spec.source} for the folder, "
            "or leave out the label for the model."
        )
    if not spec.builtin and not is_output_folder(spec):
        factory = parse_factory(paths[0])
        if not any(path.is_file() for path in ([factory.path] if factory else paths)):
            place = factory.path if factory else spec.locate(spec.source)
            raise InputError(f"{unknown('model', spec.source, ZOO)} Nor is {place} a file or a folder.")
    kind, usable = _usable_keys(spec, paths)
    if unused := [key for key in NETWORK_KEYS if getattr(spec, key) and key not in usable]:
        raise InputError(f"{spec.label}: '{unused[0]}' would be ignored, as {spec.source} is {kind}. Remove the key.")
    stated = spec.weights.values() if isinstance(spec.weights, dict) else filter(None, [spec.weights])
    for text in stated:
        if not any(spec.locate(text, scale=scale).is_file() for scale in ANY_SCALE):
            raise InputError(f"The weights of {spec.label}, {spec.locate(text)}, are not there.")


def require_source(spec: ModelSpec, scale: int) -> Loaded:
    require_files(spec)
    if is_output_folder(spec):
        raise InputError(f"{spec.source} is a folder of outputs, not a network.")
    try:
        loaded = load_source(spec, scale)
    except InputError:
        raise
    except Exception as error:  # from onnxruntime, basicsr or spandrel
        raise InputError(f"{spec.source} cannot be loaded: {describe(error)}") from error
    if loaded:
        return loaded
    raise InputError(f"{spec.label} does not exist at ×{scale}: its weights are for another scale.")


def describe_source(spec: ModelSpec) -> str:
    """For the report, without the user's folders."""
    if spec.builtin and not spec.weights:
        return ZOO[spec.builtin].credit
    name = Path(spec.source.replace("\\", "/")).name
    return f"finished outputs in {name}" if is_output_folder(spec) else name
