"""From patches to what a network takes, and what it should give."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mfcn.imaging.degradations import Degradation
from mfcn.imaging.degrading import degrade, rounded
from mfcn.imaging.resize import resize
from mfcn.imaging.values import BRIGHT, DARK
from mfcn.models.contract import Contract
from mfcn.training.colours import with_false_colours
from mfcn.training.patches import RANDOM_BITS, RANDOM_PARTS, Ground, Kind, Pool
from mfcn.training.recipe import Recipe
from mfcn.training.rows import with_rows

NOISE_SPAN = 6.2  # standard deviations between the percentiles that a stretch is fitted to


class Examples(NamedTuple):
    image: Tensor
    target: Tensor
    valid: Tensor | None


class Lesson(NamedTuple):
    """What one step learns from."""

    kind: Kind
    pool: Pool
    degradation: Degradation  # of real pairs: the Gaussian that explains them best
    mtf: float = 0  # for a network that is told it


def _encoded(pixels: Tensor, patches: Ground, lesson: Lesson, contract: Contract) -> Tensor:
    """As enlarging would hand `pixels` to the network."""
    if patches.stretch is None:
        return contract.encoding.encode(pixels)
    low, high = patches.stretch.unbind(1)
    span = high - low
    if lesson.kind.dtype != np.uint8 and not contract.band_ranges:  # enlarging fits its stretch to the noisy input
        span = (span**2 + (NOISE_SPAN * lesson.degradation.noise * lesson.kind.peak / 255) ** 2).sqrt()
    stretched = (pixels - (low + high) / 2) * ((BRIGHT - DARK) / span) + (BRIGHT + DARK) / 2
    return stretched.expand(-1, contract.channels, -1, -1)


def _at_scale(lesson: Lesson, random: Tensor, scale: int, contract: Contract, recipe: Recipe) -> Examples:
    kind, patches = lesson.kind, lesson.pool.draw(random)
    truth, low = patches.pixels, patches.low
    if low is None:
        _, for_rows, for_colours = (random / 2**RANDOM_BITS).split(RANDOM_PARTS, 1)
        if recipe.rows_share:
            spans = 255 if patches.stretch is None else patches.stretch[:, 1] - patches.stretch[:, 0]
            truth = rounded(with_rows(truth, spans, scale, recipe.rows_share, for_rows), kind.dtype)
        if recipe.false_colour_share and kind.is_colour and truth.shape[1] == 3:
            truth = rounded(with_false_colours(truth, recipe.false_colour_share, for_colours), kind.dtype)
        low = degrade(truth, scale, lesson.degradation, kind.dtype, kind.peak, as_matlab=kind.is_colour)
    image, target = (_encoded(pixels, patches, lesson, contract) for pixels in (low, truth))
    return Examples(resize(image, scale) if contract.takes_bicubic else image, target, patches.valid)


def make_examples(
    lesson: Lesson, random: Tensor, scales: Sequence[int], contract: Contract, recipe: Recipe
) -> Examples:
    """One for each row of `random`. Several `scales` share them, and `recipe` says how many are synthetic."""
    shares = zip(random.tensor_split(len(scales)), scales, strict=True)
    parts = [_at_scale(lesson, numbers, scale, contract, recipe) for numbers, scale in shares]
    image, target, valid = zip(*parts, strict=True)
    return Examples(torch.cat(image), torch.cat(target), None if valid[0] is None else torch.cat(valid))
