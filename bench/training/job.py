"""What to train, on which images, from which start."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import nn

from mfcn.bench.data.catalogue import read_catalogue
from mfcn.bench.data.dataset import Dataset, open_dataset
from mfcn.bench.experiment import DatasetSpec, ModelSpec, Scales, Text
from mfcn.bench.sources.factory import parse_factory
from mfcn.bench.sources.loading import Loaded, from_users_code, require_files
from mfcn.bench.sources.zoo import ZOO
from mfcn.engines.folding import substitute
from mfcn.models.branches import Branches
from mfcn.models.card import read_card
from mfcn.models.contract import Contract
from mfcn.models.weights import load_weights
from mfcn.support.errors import InputError
from mfcn.support.settings import Arguments, Located, OneOrMore, Settings

PAPER_DATA = ("ucmerced:train", "resisc45:train")
HELD_OUT_EVERY, MOST_HELD_OUT = 10, 16


class Job(Settings):
    model: Text
    scales: Scales
    out: Located
    datasets: Annotated[list[DatasetSpec], OneOrMore] = Field(default_factory=list)
    val: Annotated[list[DatasetSpec], OneOrMore] = Field(default_factory=list)
    datasets_file: Located | None = None
    arguments: Arguments = Field(default_factory=dict)
    recipe: Text = "fast"
    steps: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    batch: PositiveInt | None = None
    patch: PositiveInt | None = None
    rate: PositiveFloat | None = None
    seed: NonNegativeInt = 0
    init: Text | None = None  # `bundled`, or a weights file
    device: str | None = None
    precision: str | None = None
    compile: bool = False
    half: bool = False  # store the weights in float16
    memory_mb: PositiveFloat | None = None  # for images on the device
    overwrite: bool = False


@dataclass
class Start:
    loaded: Loaded
    architecture: str

    @property
    def network(self) -> nn.Module:
        return self.loaded.network

    def as_stored(self) -> nn.Module:
        """The network so far, with any branches merged."""
        if not any(isinstance(layer, Branches) for layer in self.network.modules()):
            return self.network
        return substitute(self.network, lambda layer: layer.merged() if isinstance(layer, Branches) else None)


def build_start(job: Job) -> Start:
    spec = ModelSpec.parse(job.model)
    require_files(spec)
    scale = job.scales[0]
    if spec.builtin:
        torch.manual_seed(job.seed)
        # Stored weights cannot be split into branches again, so they are fine-tuned as they are.
        form = {"branched": True} if ZOO[spec.builtin].branched and job.init is None else {}
        loaded, architecture = Loaded(ZOO[spec.builtin].build(scale, job.arguments | form), spec), spec.builtin
    elif factory := parse_factory(spec.locate(spec.source)):
        built = from_users_code(spec, lambda: factory.build(scale, job.arguments), job.seed)
        if built is None:
            raise InputError(f"{spec.source} has no network at ×{scale}.")
        place = Path(os.path.relpath(factory.path.resolve(), job.out.resolve().parent)).as_posix()
        loaded, architecture = built, f"{place}:{factory.name}"
    else:
        raise InputError("Name a built-in model or file.py:factory. To start from a checkpoint, add --init FILE.")
    if len(job.scales) > 1 and not Contract.of(loaded.network).takes_bicubic:
        raise InputError(f"{spec.label} has one network for each scale; train them one at a time.")
    if job.init is None:
        return Start(loaded, architecture)
    if job.init == "bundled" and not spec.builtin:
        raise InputError("Only built-in models have bundled weights; pass a file to --init.")
    weights = ZOO[architecture].checkpoint(scale) if job.init == "bundled" else Path(job.init)
    load_weights(loaded.network, weights)
    loaded.card = read_card(weights)
    return Start(loaded, architecture)


def open_data(job: Job) -> tuple[list[Dataset], list[Dataset]]:
    """Training and validation sets. A bare name means its `train` and `val` splits; a folder lends a few images."""
    catalogue = read_catalogue(job.datasets_file)

    def opened(spec: DatasetSpec, split: str) -> Dataset:
        return open_dataset(spec, catalogue, split)

    training = [opened(spec, "train") for spec in job.datasets or map(DatasetSpec.parse, PAPER_DATA)]
    if paired := [dataset.label for dataset in training if dataset.low]:
        raise InputError(f"Training makes its own low-resolution patches, so it cannot use the pairs of {paired[0]}.")
    if job.val:
        validation = [opened(spec, "val") for spec in job.val]
        for dataset in validation:
            if dataset.scales(job.scales) != job.scales:
                raise InputError(f"The pairs of {dataset.label} are only at scales {sorted(dataset.low or [])}.")
        return training, validation
    validation = []
    for dataset in training:
        if dataset.name and "val" in dataset.entry.splits:
            validation.append(opened(DatasetSpec(source=f"{dataset.name}:val"), "val"))
        elif len(dataset.ids) > 1:
            held = dataset.ids[:: max(HELD_OUT_EVERY, -(-len(dataset.ids) // MOST_HELD_OUT))]
            validation.append(replace(dataset, ids=held))
            dataset.ids = sorted(set(dataset.ids) - set(held))
    return training, validation
