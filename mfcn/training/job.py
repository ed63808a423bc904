"""What to train, on which images, from which start."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from mfcn.data.catalogue import read_catalogue
from mfcn.data.dataset import Dataset, open_dataset
from mfcn.data.spec import DatasetSpec
from mfcn.models.contract import Contract
from mfcn.support.errors import InputError
from mfcn.support.settings import Arguments, Located, OneOrMore, Settings
from mfcn.support.specs import Scales, Text
from mfcn.zoo.architectures import ARCHITECTURES
from mfcn.zoo.loaded import LoadedModel
from mfcn.zoo.loading import require_files
from mfcn.zoo.sources import untrained
from mfcn.zoo.spec import ModelSpec
from mfcn.zoo.weights import Weights, find_weights

HELD_OUT_EVERY, MOST_HELD_OUT = 10, 16


class TrainingJob(Settings):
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
    engine: str | None = None
    compile: bool = False
    half: bool = False  # store the weights in float16
    memory_mb: PositiveFloat | None = None  # for images on the device
    overwrite: bool = False


def starting_model(job: TrainingJob) -> LoadedModel:
    """The network that `job` trains, as its seed or its `init` starts it."""
    spec, scale = ModelSpec.parse(job.model).model_copy(update={"arguments": job.arguments}), job.scales[0]
    require_files(spec)
    # Stored weights cannot be split into branches again, so they are fine-tuned as they are.
    form = {"branched": True} if spec.builtin and ARCHITECTURES[spec.builtin].branched and not job.init else {}
    if (loaded := untrained(spec, scale, job.seed, **form)) is None:
        raise InputError(
            f"{spec.source} is not a built-in model or a file.py:factory that has a network at ×{scale}. To start "
            "from a checkpoint, add --init FILE."
        )
    if len(job.scales) > 1 and not Contract.of(loaded.network).takes_bicubic:
        raise InputError(f"{spec.label} has one network for each scale; train them one at a time.")
    if job.init == "bundled":
        if (bundled := find_weights(spec.builtin or "", scale)) is None:
            raise InputError(f"{spec.label} has no bundled weights at ×{scale}; pass a file to --init.")
        loaded.load(bundled.path())
    elif job.init:
        loaded.load(Path(job.init))
    return loaded


def architecture_name(spec: ModelSpec, checkpoint: Path) -> str:
    """What `checkpoint` calls its network: a built-in name, or a factory by its path from there."""
    return spec.builtin or Path(spec.place(spec.source, checkpoint.parent)).as_posix()


def open_data(job: TrainingJob) -> tuple[list[Dataset], list[Dataset]]:
    """Training and validation sets. A bare name means its `train` and `val` splits; a folder lends a few images."""
    catalogue = read_catalogue(job.datasets_file)

    specs = job.datasets or map(DatasetSpec.parse, Weights.training_data)
    training = [open_dataset(spec, catalogue, "train") for spec in specs]
    if paired := [dataset.label for dataset in training if dataset.low]:
        raise InputError(f"Training makes its own low-resolution patches, so it cannot use the pairs of {paired[0]}.")
    if job.val:
        validation = [open_dataset(spec, catalogue, "val") for spec in job.val]
        for dataset in validation:
            if dataset.scales(job.scales) != job.scales:
                raise InputError(f"The pairs of {dataset.label} are only at scales {sorted(dataset.low or [])}.")
        return training, validation
    validation = []
    for dataset in training:
        if dataset.name and "val" in dataset.entry.splits:
            validation.append(open_dataset(DatasetSpec(source=f"{dataset.name}:val"), catalogue))
        elif len(dataset.ids) > 1:
            held = dataset.ids[:: max(HELD_OUT_EVERY, -(-len(dataset.ids) // MOST_HELD_OUT))]
            validation.append(replace(dataset, ids=held))
            dataset.ids = sorted(set(dataset.ids) - set(held))
    return training, validation
