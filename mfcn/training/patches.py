"""Training patches, drawn on the device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mfcn.imaging.degradations import Degradation
from mfcn.training import colours, rows

PLACING_NUMBERS = 6  # for each patch: image, two flips, a transposition, row and column
RANDOM_PARTS = [PLACING_NUMBERS, rows.RANDOM_NUMBERS, colours.RANDOM_NUMBERS]
RANDOM_NUMBERS = sum(RANDOM_PARTS)
RANDOM_BITS = 62


class Ground(NamedTuple):
    """One image as training holds it or, with one more axis in front, a batch of patches."""

    pixels: Tensor  # C×H×W in the data's units, with gaps filled
    valid: Tensor | None = None  # 1×H×W; None for every pixel
    low: Tensor | None = None  # its real pair
    stretch: Tensor | None = None  # 2×C×1×1: each band's `low` and `high`; None for colour pictures


@dataclass(frozen=True)
class Kind:
    """What images must have in common to share a batch."""

    dtype: np.dtype
    peak: float
    is_colour: bool  # an 8-bit picture, which the network takes in its own encoding
    pairs: Degradation | None  # what best explains its real pairs, if it has any


def _flat(images: Sequence[Tensor]) -> Tensor:
    return torch.cat([image.flatten(1) for image in images], 1)


class Pool:
    """Images in one flat tensor, from which a whole batch of flipped and turned crops is one gather."""

    def __init__(self, grounds: Sequence[Ground], patch: int) -> None:
        first, images = grounds[0], [ground.pixels for ground in grounds]
        self.pixels, self.patch = _flat(images), patch
        sizes = torch.tensor([image.shape[1:] for image in images], device=first.pixels.device)
        self.heights, self.widths = sizes.T.contiguous()
        self.ends = (self.heights * self.widths).cumsum(0)
        self.valid = self.low = self.stretches = None
        if any(ground.valid is not None for ground in grounds):
            masks = (torch.ones_like(g.pixels[:1], dtype=torch.bool) if g.valid is None else g.valid for g in grounds)
            self.valid = _flat(list(masks))
        if first.stretch is not None:
            self.stretches = torch.stack([ground.stretch for ground in grounds if ground.stretch is not None])
        self.step = 1  # crops start on the coarse grid of a pair
        if first.low is not None:
            self.low = _flat([ground.low for ground in grounds if ground.low is not None])
            self.step = first.pixels.shape[2] // first.low.shape[2]

    def _places(self, image: Tensor, random: Tensor, coarseness: int) -> Tensor:
        """Where each pixel of each crop lies among images that are `coarseness` times as coarse."""
        _, flip_rows, flip_columns, transpose, top, left = random
        height, width = self.heights[image], self.widths[image]
        top, left = (
            start % ((side - self.patch) // self.step + 1) * self.step for start, side in ((top, height), (left, width))
        )
        ramp = torch.arange(self.patch // coarseness, device=image.device)
        down = torch.where(flip_rows % 2 == 0, ramp[:, None], ramp.flip(0)[:, None])
        across = torch.where(flip_columns % 2 == 0, ramp, ramp.flip(0))
        row = torch.where(transpose % 2 == 0, down, across) + top // coarseness
        column = torch.where(transpose % 2 == 0, across, down) + left // coarseness
        return (self.ends[image] - height * width) // coarseness**2 + row * (width // coarseness) + column

    def draw(self, random: Tensor) -> Ground:
        """A patch for each row of `random_numbers`. Every pixel is about equally likely."""
        placing = random[:, :PLACING_NUMBERS].T[..., None, None]
        image = torch.searchsorted(self.ends, (placing[0] % self.pixels.shape[1]).contiguous(), right=True)
        places = self._places(image, placing, 1)
        return Ground(
            self.pixels[:, places].transpose(0, 1).float(),
            None if self.valid is None else self.valid[:, places].transpose(0, 1),
            None if self.low is None else self.low[:, self._places(image, placing, self.step)].transpose(0, 1).float(),
            None if self.stretches is None else self.stretches[image.flatten()],
        )


def random_numbers(seed: int, step: int, batch: int) -> Tensor:
    """A function of the step alone, so that resuming, and any number of processes, draw the same patches."""
    generator = np.random.default_rng([seed, step])
    parts = [generator.integers(1 << RANDOM_BITS, size=(batch, count)) for count in RANDOM_PARTS]
    return torch.from_numpy(np.hstack(parts))
