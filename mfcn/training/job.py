"""What to train, on which images, from which start."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from mfcn.data.catalogue import read_catalogue
from mfcn.data.dataset import Dataset, open_dataset
from mfcn.data.pairs import measure_pairs, require_used_options
from mfcn.data.scenes import is_worth_scoring
from mfcn.data.spec import DatasetSpec, with_pairs
from mfcn.models.branches import split_into_branches
from mfcn.models.contract import Contract
from mfcn.support.errors import InputError
from mfcn.support.progress import notice
from mfcn.support.settings import Arguments, Located, OneOrMore, Settings
from mfcn.support.specs import Scales, Text
from mfcn.training.recipe import Recipe, find_recipe
from mfcn.zoo.architectures import ARCHITECTURES
from mfcn.zoo.loaded import LoadedModel
from mfcn.zoo.loading import require_files
from mfcn.zoo.sources import untrained
from mfcn.zoo.spec import ModelSpec
from mfcn.zoo.weights import PAPERS_IMAGES, find_weights

HELD_OUT_EVERY, MOST_HELD_OUT = 10, 16


class TrainingJob(Settings):
    model: Text
    scales: Scales
    out: Located
    datasets: Annotated[list[DatasetSpec], OneOrMore] = Field(default_factory=list)
    val: Annotated[list[DatasetSpec], OneOrMore] = Field(default_factory=list)
    datasets_file: Located | None = None
    low: Text | None = None  # the pairs of the one data set
    align: bool = False
    degradations: Annotated[list[str], OneOrMore] = Field(default_factory=list)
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
    engine: str | None = None
    compile: bool = False
    half: bool = False  # store the weights in float16
    memory_mb: PositiveFloat | None = None  # for images on the device
    overwrite: bool = False

    def settled_recipe(self) -> Recipe:
        """Its recipe, with the changes for its network and then its own."""
        changes = self.model_dump(include={"steps", "batch", "patch", "rate"})
        return find_recipe(self.recipe, ModelSpec.parse(self.model).builtin, bool(self.init), **changes)


def _load_start(loaded: LoadedModel, init: str, scale: int) -> None:
    if init != "bundled":
        loaded.load(Path(init), from_any_scale=True)
    elif bundled := find_weights(loaded.spec.builtin or "", scale):
        loaded.load(bundled.path())
    else:
        raise InputError(f"{loaded.spec.label} has no bundled weights at ×{scale}; pass a file to --init.")


def starting_model(job: TrainingJob) -> LoadedModel:
    """The network that `job` trains, as its seed or its `init` starts it."""
    spec, scale = ModelSpec.parse(job.model).model_copy(update={"arguments": job.arguments}), job.scales[0]
    require_files(spec)
    if (loaded := untrained(spec, scale, job.seed)) is None:
        raise InputError(
            f"{spec.source} is not a built-in model or a file.py:factory that has a network at ×{scale}. To start "
            "from a checkpoint, add --init FILE."
        )
    if len(job.scales) > 1 and not Contract.of(loaded.network).takes_bicubic:
        raise InputError(f"{spec.label} has one network for each scale; train them one at a time.")
    if init := job.init or ("bundled" if spec.is_published else None):
        _load_start(loaded, init, scale)
    if spec.builtin and ARCHITECTURES[spec.builtin].branched:
        branched = untrained(spec, scale, job.seed, branched=True)
        if branched and (not init or split_into_branches(loaded.network, branched.network)):
            return replace(loaded, network=branched.network)
    return loaded


def architecture_name(spec: ModelSpec, checkpoint: Path) -> str:
    """What `checkpoint` calls its network: a built-in name, or a factory by its path from there."""
    return spec.builtin or Path(spec.place(spec.source, checkpoint.parent)).as_posix()


def _open(job: TrainingJob, spec: DatasetSpec, split: str) -> Dataset:
    dataset = open_dataset(spec, read_catalogue(job.datasets_file), split)
    if dataset.scales(job.scales) != job.scales:
        raise InputError(f"The pairs of {dataset.label} are only at scales {sorted(dataset.low or [])}.")
    if dataset.low and split == "train" and len(job.scales) > 1:
        raise InputError(f"Train on the pairs of {dataset.label} one scale at a time.")
    dataset = dataset.in_windows() if split == "train" and not spec.tiles else dataset
    dataset.aligns = job.align
    for scale in job.scales if dataset.low else []:
        if summary := measure_pairs(dataset, scale):
            advice = " Pass --align, or the network will learn them." if summary.needs_aligning else ""
            notice(f"The pairs of {dataset.label} at ×{scale}: {summary}.{advice}")
    return dataset


def _held_out(dataset: Dataset) -> list[str]:
    """From each run of images, the first that can be scored."""
    every = max(HELD_OUT_EVERY, -(-len(dataset.ids) // MOST_HELD_OUT))
    runs = (dataset.ids[start : start + every] for start in range(0, len(dataset.ids), every))
    firsts = (next((image for image in run if is_worth_scoring(dataset.read(image).picture)), None) for run in runs)
    return list(filter(None, firsts))


def open_data(job: TrainingJob) -> tuple[list[Dataset], list[Dataset]]:
    """Training and validation sets. A bare name means its `train` and `val` splits; a folder lends a few images."""
    specs = with_pairs(job.datasets, job.low) or map(DatasetSpec.parse, PAPERS_IMAGES)
    training = [_open(job, spec, "train") for spec in specs]
    validation = [_open(job, spec, "val") for spec in job.val]
    require_used_options([*training, *validation], job.align, bool(job.degradations))
    for dataset in [] if job.val else training:
        if dataset.name and "val" in dataset.entry.splits:
            validation.append(_open(job, DatasetSpec(source=f"{dataset.name}:val"), "val"))
        elif len(dataset.ids) > 1 and (held := _held_out(dataset)):
            validation.append(replace(dataset, ids=held))
            dataset.ids = sorted(set(dataset.ids) - set(held))
    return training, validation
