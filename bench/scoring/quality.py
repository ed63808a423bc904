"""Scoring one model, or one folder of outputs, on prepared inputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from mfcn.bench.scoring.inputs import Batch, as_picture, size_text
from mfcn.bench.scoring.protocols import Protocol
from mfcn.engines.host import exact_float32
from mfcn.engines.model import Model
from mfcn.imaging.mismatch import find_mismatch
from mfcn.imaging.pictures import Picture, read_picture
from mfcn.support.errors import InputError, ModelError, NotFiniteError, describe, listing

Producer = Callable[[Batch], Tensor]


@dataclass
class Scored:
    scores: dict[str, dict[str, float]] = field(default_factory=dict)  # image → metric → value
    pictures: dict[str, Picture] = field(default_factory=dict)


def from_model(model: Model, protocol: Protocol) -> Producer:
    """Outputs of `model`, as `protocol` would save them."""

    def produce(batch: Batch) -> Tensor:
        try:
            output = protocol.enlarge(model, batch.low)
        except Exception as error:
            raise ModelError(f"{describe(error)} (on {listing(batch.ids, 2)})") from error
        finite = output.sum((1, 2, 3)).isfinite().tolist()
        if broken := [image for image, is_finite in zip(batch.ids, finite, strict=True) if not is_finite]:
            raise NotFiniteError(f"gave NaN or infinity on {listing(broken)}")
        return protocol.as_saved(output, batch.dtype)

    return produce


def from_files(files: Mapping[str, Path], protocol: Protocol) -> Producer:
    """Outputs read from `files`, by image id."""

    def read(image: str, batch: Batch) -> Tensor:
        path = files[image]
        picture = read_picture(path)
        if picture.pixels.dtype != batch.dtype and "f" not in (picture.pixels.dtype.kind, batch.dtype.kind):
            raise InputError(f"{path} holds {picture.pixels.dtype}, and its ground truth {batch.dtype}. Convert it.")
        pixels = protocol.pixels(Picture(picture.pixels), str(path))
        if pixels.shape != batch.truth.shape[1:]:
            raise InputError(
                f"{path} is {size_text(pixels)} with {len(pixels)} bands, where {size_text(batch.truth)} with "
                f"{batch.truth.shape[1]} was due. `mfcn datasets export` writes inputs of the right size."
            )
        index = batch.ids.index(image)
        truth = batch.truth[index].cpu()
        seen = pixels if batch.valid is None else pixels.where(batch.valid[index].cpu(), 0)
        due = truth if batch.valid is None else truth.where(batch.valid[index].cpu(), 0)
        if reason := find_mismatch(seen.numpy(), due.numpy(), protocol.peak):
            raise InputError(f"{path} does not match its ground truth: {reason}. Save it to match.")
        return pixels

    def produce(batch: Batch) -> Tensor:
        output = torch.stack([read(image, batch) for image in batch.ids]).to(batch.truth.device).float()
        output = output if batch.valid is None else output.where(batch.valid | output.isfinite(), batch.truth)
        if not output.isfinite().all():
            raise InputError(f"There is NaN or infinity in the output for one of {listing(batch.ids)}.")
        return output

    return produce


@torch.inference_mode()
def score_batches(
    produce: Producer,
    batches: Sequence[Batch],
    protocol: Protocol,
    device: torch.device,
    *,
    keep_pictures: bool = False,
    advance: Callable[[int], None] = lambda count: None,
) -> Scored:
    scored = Scored()
    for step in (step for batch in batches for step in batch.steps(device)):
        output = produce(step)
        with exact_float32():
            values = {name: v.tolist() for name, v in protocol.score(step.truth, output, step.low, step.valid).items()}
        for index, image in enumerate(step.ids):
            scored.scores[image] = {name: column[index] for name, column in values.items()}
            if keep_pictures:
                scored.pictures[image] = as_picture(output[index], step.dtype)
        advance(len(step.ids))
    return scored
