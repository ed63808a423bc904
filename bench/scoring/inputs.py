"""Ground truth and degraded inputs, made once for all models."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mfcn.bench.scoring.formulas import WINDOW, whole_windows
from mfcn.bench.scoring.protocols import Protocol
from mfcn.data.dataset import Image
from mfcn.engines.host import exact_float32
from mfcn.imaging.mismatch import find_mismatch
from mfcn.imaging.pictures import Picture
from mfcn.support.errors import InputError

STEP_PIXELS = {"cpu": 1 << 18}  # what stays in a CPU's cache; other devices take more at once
LARGE_STEP_PIXELS = 1 << 23


def images_per_step(images: Tensor, device: torch.device) -> int:
    return max(STEP_PIXELS.get(device.type, LARGE_STEP_PIXELS) // (images.shape[2] * images.shape[3]), 1)


@dataclass
class Batch:
    """Images of one shape and type."""

    ids: list[str]
    truth: Tensor
    low: Tensor
    valid: Tensor | None
    dtype: np.dtype

    def part(self, start: int, stop: int, device: torch.device) -> "Batch":
        truth, low = self.truth[start:stop].to(device), self.low[start:stop].to(device)
        valid = None if self.valid is None else self.valid[start:stop].to(device)
        return Batch(self.ids[start:stop], truth, low, valid, self.dtype)

    def steps(self, device: torch.device) -> Iterator["Batch"]:
        count = images_per_step(self.truth, device)
        return (self.part(start, start + count, device) for start in range(0, len(self.ids), count))


def as_picture(pixels: Tensor, dtype: np.dtype) -> Picture:
    return Picture(pixels.cpu().numpy().astype(dtype))


def size_text(pixels: Tensor) -> str:
    return f"{pixels.shape[-1]}×{pixels.shape[-2]}"


def _ground_truth(image: Image, high: Picture, protocol: Protocol, scale: int) -> tuple[Tensor, Tensor | None]:
    picture = protocol.screened(high, image.id)
    pixels, visible = protocol.pixels(picture, image.id), picture.visible()
    height, width = (side // scale * scale for side in pixels.shape[1:])
    least = -(-(WINDOW + 2 * scale) // scale) * scale
    if min(height, width) < least:
        raise InputError(f"{image.id} is {size_text(pixels)}; scoring at ×{scale} needs at least {least}×{least}.")
    valid = None if visible is None else torch.from_numpy(visible)[None, :height, :width]
    if valid is not None and not whole_windows(valid[:, scale:-scale, scale:-scale]).any():
        raise InputError(f"{image.id} has no {WINDOW}×{WINDOW} window free of nodata, so it cannot be scored.")
    return pixels[:, :height, :width], valid


def paired_low(picture: Picture, path: Path, truth: Tensor, protocol: Protocol) -> Tensor:
    """The real input `picture`, from `path`, whose ground truth `protocol` holds as `truth`."""
    low = protocol.pixels(picture, str(path))
    if reason := find_mismatch(low.numpy(), truth.numpy(), protocol.peak):
        raise InputError(f"{path} does not match its ground truth: {reason}. Convert it, or pass --align.")
    return protocol.pixels(protocol.screened(picture, str(path)), str(path))


def prepare(images: Sequence[Image], protocol: Protocol, scale: int, device: torch.device) -> list[Batch]:
    """`images` cropped, degraded by `scale` under `protocol` unless they have pairs, and batched on `device`."""
    groups, real_inputs = defaultdict(list), {}
    for image in images:
        high, real = image.pair(scale)
        truth, valid = _ground_truth(image, high, protocol, scale)
        if real is not None:
            real_inputs[image.id] = paired_low(real, image.low[scale].path, truth, protocol)
        groups[truth.shape, image.picture.pixels.dtype, valid is None].append((image, truth, valid))
    batches = []
    for (_, dtype, _), members in groups.items():
        ids = [image.id for image, _, _ in members]
        truths = torch.stack([truth for _, truth, _ in members]).to(device)
        masks = [valid for _, _, valid in members if valid is not None]
        if not real_inputs:
            with exact_float32():
                steps = truths.split(images_per_step(truths, device))
                low = torch.cat([protocol.degrade(step, scale, dtype) for step in steps])
        else:
            low = torch.stack([real_inputs[image] for image in ids])
        batches.append(Batch(ids, truths, low.to(device), torch.stack(masks).to(device) if masks else None, dtype))
    return batches
