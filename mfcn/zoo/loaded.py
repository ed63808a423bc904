"""A network with all that is known of where it came from."""

import functools
import hashlib
import inspect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from mfcn.engines.model import Model
from mfcn.engines.runtime import Runtime
from mfcn.engines.surroundings import Surroundings
from mfcn.models.card import Card, read_card
from mfcn.models.checkpoints import load_weights
from mfcn.models.contract import Contract
from mfcn.support.files import digest, digest_files
from mfcn.zoo.spec import ModelSpec


@dataclass
class LoadedModel:
    network: nn.Module
    spec: ModelSpec
    files: Sequence[Path] = ()  # that it was read from, besides its modules and weights
    card: Card | None = None
    surroundings: Surroundings | None = None  # None for our own networks
    weights_file: Path | None = None

    def model(self, scale: int, runtime: Runtime) -> Model:
        """Ready to enlarge by `scale` on `runtime`."""
        return Model(self.network, scale, runtime, ensemble=self.spec.ensemble, surroundings=self.surroundings)

    def load(self, path: Path, keys: Sequence[str] = ()) -> None:
        """Take the weights in `path`, where they may lie under one of `keys`."""
        load_weights(self.network, path, keys)
        self.card, self.weights_file = read_card(path), path

    @functools.cached_property
    def _weights_digest(self) -> str:
        tensors = (t for t in (*self.network.parameters(), *self.network.buffers()) if not nn.parameter.is_lazy(t))
        return digest(
            *(digest(t.detach().cpu().flatten().contiguous().view(torch.uint8).numpy().data) for t in tensors)
        )

    @property
    def provenance(self) -> str:
        """Names the model and its weights for an output's metadata, without the user's folders."""
        source = Path(self.spec.source.replace("\\", "/")).name + (" with self-ensemble" if self.spec.ensemble else "")
        if path := self.weights_file or next(iter(self.files), None):
            with path.open("rb") as file:
                return f"model {source}, weights {path.name} (sha256 {hashlib.file_digest(file, 'sha256').hexdigest()})"
        return f"model {source}, weights {self._weights_digest if list(self.network.parameters()) else 'none'}"

    @functools.cached_property
    def fingerprint(self) -> str:
        """Of its description. A change means another model; no change proves nothing, as it may read any file."""
        files = [*self.files, *_defining_files(self.network), *(self.surroundings.files if self.surroundings else [])]
        code = sorted({digest_files([path]) for path in files if path.is_file()})
        return digest(code, self._weights_digest, Contract.of(self.network), self.spec.arguments, self.spec.ensemble)


def _defining_files(network: nn.Module) -> Iterable[Path]:
    for kind in {kind for layer in network.modules() for kind in type(layer).__mro__}:
        forward = vars(kind).get("forward")
        if inspect.isfunction(forward) and not kind.__module__.startswith("torch."):
            yield Path(inspect.unwrap(forward).__code__.co_filename)
