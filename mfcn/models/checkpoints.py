"""Reading and writing weights. Nothing here runs pickled code."""

import pickle
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from mfcn.models.card import METADATA_KEY, Card
from mfcn.models.legacy_weights import read_legacy_weights
from mfcn.support.errors import InputError, listing
from mfcn.support.files import write_file

WRAPPER_KEYS = ("params_ema", "params", "state_dict", "model_state_dict", "model")


class WrongShapeError(InputError):
    """Weights do not fit a network, as when they are for another scale."""


def _read_file(path: Path) -> Any:
    if path.suffix.lower() == ".safetensors":
        return load_file(path)
    if zipfile.is_zipfile(path):
        return torch.load(path, map_location="cpu", weights_only=True)
    return read_legacy_weights(path.read_bytes())


def read_weights(path: Path, keys: Sequence[str] = ()) -> dict[str, Tensor]:
    """The state_dict in `path`: bare, or under the first that it has of `keys` and the usual wrappers."""
    try:
        content = _read_file(path)
    except pickle.UnpicklingError as error:
        raise InputError(f"{path} is damaged or holds pickled code, which is never run. Save a state_dict.") from error
    except Exception as error:  # a damaged pickle may raise anything
        raise InputError(f"{path} cannot be read as weights: {error}") from error
    if isinstance(content, Mapping):
        wrapped = (content.get(name) for name in (*keys, *WRAPPER_KEYS))
        content = next((inner for inner in wrapped if isinstance(inner, Mapping)), content)
    if not isinstance(content, Mapping) or not all(isinstance(value, Tensor) for value in content.values()):
        raise InputError(f"{path} holds no state_dict, bare or under {', '.join(WRAPPER_KEYS)}.")
    return {_unwrapped(str(name)): tensor for name, tensor in content.items()}


def _unwrapped(name: str) -> str:
    """Without the prefixes that DataParallel and torch.compile add."""
    while name.startswith(("module.", "_orig_mod.")):
        name = name.partition(".")[2]
    return name


def with_blank_output(network: nn.Module, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """`weights` from another scale, with zeros for the one layer whose shape depends on the scale."""
    own = network.state_dict()
    unfit = [name for name, tensor in weights.items() if name in own and tensor.shape != own[name].shape]
    is_one_layer = len({name.partition(".")[0] for name in unfit}) == 1 and len({len(own[n]) for n in unfit}) == 1
    return weights | {name: torch.zeros_like(own[name]) for name in unfit} if is_one_layer else weights


def load_weights(network: nn.Module, weights: Mapping[str, Tensor], path: Path) -> None:
    """Give `network` the `weights` that were read from `path`. Every tensor must fit."""
    own = network.state_dict()
    names = {_unwrapped(name): name for name in own}
    problems = {
        "missing": [name for name in names if name not in weights],
        "unexpected": [name for name in weights if name not in names],
        "of another shape (another scale?)": [
            f"{name} {tuple(tensor.shape)} for {tuple(own[names[name]].shape)}"
            for name, tensor in weights.items()
            if name in names and tensor.shape != own[names[name]].shape
        ],
    }
    if found := [f"{kind}: {listing(tensors, 3)}" for kind, tensors in problems.items() if tensors]:
        raise WrongShapeError(f"{path} does not fit the network. Tensors {'; '.join(found)}.")
    network.load_state_dict({names[name]: tensor for name, tensor in weights.items()})


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> None:
    copies = {name: t.detach().to("cpu", copy=True).contiguous() for name, t in tensors.items()}
    write_file(path, save(copies, metadata))


def save_checkpoint(path: Path, weights: Mapping[str, Tensor], card: Card) -> None:
    save_tensors(path, weights, {METADATA_KEY: card.model_dump_json()})
