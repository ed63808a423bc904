"""Finding a raster that was resampled by nearest neighbour. A network takes its blocks for edges, and sharpens them."""

import numpy as np

LEAST_EDGES = 12  # between blocks, along each axis


def _period(changes: np.ndarray) -> int:
    """The side of the blocks, given for each gap between two lines of pixels how many values change there."""
    places = np.flatnonzero(changes)
    return int(np.gcd.reduce(np.diff(places))) if len(places) >= LEAST_EDGES else 1


def repeated_pixels(pixels: np.ndarray) -> str | None:
    """What to tell the user, if `pixels`, which are bands × height × width, come in blocks of equal values."""
    part = np.nan_to_num(pixels[:, :512, :512])
    down, across = (part[:, 1:] != part[:, :-1]).any((0, 2)), (part[..., 1:] != part[..., :-1]).any((0, 1))
    if not 1 < (side := _period(down)) == _period(across):
        return None
    return (
        f"Its pixels are repeated {side}×{side}, as by nearest-neighbour resampling, and networks do worse than "
        f"bicubic on that. Return it to its own grid first: gdal_translate -outsize {100 / side:.6g}% 0 IN OUT"
    )
