"""What must be known of a whole scene before any of it is enlarged, from a bounded sample of it."""

from collections.abc import Iterable
from itertools import product

import numpy as np

from mfcn.engines.tiles import Box, tiles
from mfcn.imaging.values import Stretch, require_declared_fill

SIDE, WINDOWS_ACROSS = 256, 5
MOST_VALUES = 1 << 20  # kept of one band


def survey_windows(height: int, width: int) -> list[Box]:
    """Windows spread evenly over a scene of that size, from edge to edge. They cover a small one."""
    counts = (-(-side // SIDE) for side in (height, width))
    tops, lefts = (np.unique(np.linspace(0, count - 1, WINDOWS_ACROSS).round().astype(int)) * SIDE for count in counts)
    corners = product(tops.tolist(), lefts.tolist())
    return [Box(top, left, min(top + SIDE, height), min(left + SIDE, width)) for top, left in corners]


def all_windows(height: int, width: int) -> list[Box]:
    return [tile.inner for tile in tiles(height, width, 2 * SIDE)]


def fit_stretches(windows: Iterable[tuple[np.ndarray, np.ndarray]]) -> list[Stretch | None]:
    """One for each band, from `windows` of pixels and where they are valid; None for a band with no valid pixel."""
    samples: dict[int, np.ndarray] = {}
    for window in windows:
        for index, (band, valid) in enumerate(zip(*window, strict=True)):
            values = np.concatenate([samples.get(index, band[:0, 0]), band[valid]])
            samples[index] = (
                values[::3] if len(values) > 2 * MOST_VALUES else values
            )  # odd, so as not to follow columns
    for index, values in samples.items():
        require_declared_fill(values, index + 1)
    return [Stretch.fit(values) if values.size else None for values in samples.values()]
