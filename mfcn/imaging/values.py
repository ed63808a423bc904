"""Between a raster's own values and what a network can take: gaps, ranges and data types."""

from dataclasses import dataclass
from typing import Self

import numpy as np

DARK, BRIGHT = 16 / 255, 235 / 255  # the span of luma that networks are trained on
TAIL_PERCENT = 0.1


@dataclass(frozen=True)
class Stretch:
    """A linear map of one band onto the range of luma. Values beyond `low` and `high` pass unclipped."""

    low: float
    high: float

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        if values.dtype == np.uint8:
            return cls(0, 255)
        if not values.size:
            return cls(0, 0)
        # Percentiles, so that a few hot pixels do not flatten the rest of the scene.
        least, low, high, most = np.percentile(values.astype(np.float64), [0, TAIL_PERCENT, 100 - TAIL_PERCENT, 100])
        return cls(float(low), float(high)) if high > low else cls(float(least), float(most))

    @property
    def _unit(self) -> float:
        # A band that looks flat gets a unit below its own precision, so the network cannot move it.
        return (self.high - self.low or max(abs(self.low), 1e-6) * 1e-9) / (BRIGHT - DARK)

    def forward(self, band: np.ndarray) -> np.ndarray:
        return ((band.astype(np.float64) - self.low) / self._unit + DARK).astype(np.float32)

    def back(self, band: np.ndarray) -> np.ndarray:
        return (band.astype(np.float64) - DARK) * self._unit + self.low


def to_dtype(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Round half up for integers, and saturate where the type ends."""
    if dtype.kind == "f":
        return values.clip(np.finfo(dtype).min, np.finfo(dtype).max).astype(dtype)
    return np.floor(values + 0.5).clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def fill_gaps(pixels: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Give each invalid pixel its nearest valid neighbour's value, so that filters see no false edge."""
    from scipy.ndimage import distance_transform_edt

    filled = pixels.copy()
    nearest, previous = None, None
    for band, band_valid in zip(filled, np.broadcast_to(valid, pixels.shape), strict=True):
        if not band_valid.any():
            band[:] = 0
        elif not band_valid.all():
            if previous is None or not np.array_equal(band_valid, previous):
                nearest = tuple(distance_transform_edt(~band_valid, return_distances=False, return_indices=True))
                previous = band_valid
            band[:] = band[nearest]
    return filled
