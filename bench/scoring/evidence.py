"""Evidence that a model gives the scores that are on record for it."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from mfcn.bench.scoring.inputs import Batch
from mfcn.support.errors import ModelError

ImageScores = Mapping[str, Mapping[str, float]]  # image → metric → value
UNCHANGED = 1e-5  # in any metric
REPEATABLE = 0.002  # a GPU may sum in another order each time
MEAN_LIMIT_DB, IMAGE_LIMIT_DB = 0.005, 0.02


def witnesses(batches: Sequence[Batch], most: int) -> list[Batch]:
    """Single images on which a change to a model shows best: the most varied, the brightest and the darkest."""
    places = [(batch, index) for batch in batches for index in range(len(batch.ids))]
    samples = [batch.low[..., ::4, ::4].flatten(1).float() for batch in batches]
    spread, brightness = torch.cat([s.std(1) for s in samples]), torch.cat([s.mean(1) for s in samples])
    chosen = dict.fromkeys(int(place) for place in (spread.argmax(), brightness.argmax(), brightness.argmin()))
    singles = (places[place] for place in list(chosen)[:most])
    return [batch.part(index, index + 1, batch.low.device) for batch, index in singles]


def agree(fresh: ImageScores, recorded: ImageScores, tolerance: float) -> bool:
    """Whether every score in `fresh` is the one in `recorded`."""
    pairs = ((value, recorded[image][metric]) for image, scores in fresh.items() for metric, value in scores.items())
    return all(math.isclose(*pair, abs_tol=tolerance) for pair in pairs)


def require_precision(reduced: ImageScores, exact: ImageScores, precision: str) -> None:
    """Refuse scores that `precision` has moved from those in float32, on any image or on average."""
    pairs = [(reduced[image]["psnr"], exact[image]["psnr"]) for image in exact]
    gaps = np.array([0 if fast == plain else fast - plain for fast, plain in pairs])
    worst = int(np.abs(gaps).argmax())
    if abs(gaps[worst]) > IMAGE_LIMIT_DB or abs(gaps.mean()) > MEAN_LIMIT_DB:
        raise ModelError(
            f"{precision} is refused: it moves PSNR by {gaps.mean():+.4f} dB on average and by {gaps[worst]:+.4f} dB "
            f"on {list(exact)[worst]}, past the limits of {MEAN_LIMIT_DB} and {IMAGE_LIMIT_DB}. Use fp32."
        )
