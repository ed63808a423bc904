"""Which image and which part of it a figure shows. Only ground truth has a say, so no model is favoured."""

import numpy as np
from scipy.ndimage import gaussian_filter, uniform_filter

from mfcn.bench.results import Rectangle
from mfcn.data.dataset import Dataset
from mfcn.data.spec import FigureSpec
from mfcn.imaging.pictures import Picture
from mfcn.imaging.values import fill_gaps

CANDIDATES = 24
BOX_SIDE = 48
BLUR = 1.5
IMAGE_RULE = f"Of up to {CANDIDATES} evenly spaced images, each scale takes the next with the strongest edges."
BOX_RULE = "The box is the square with the strongest edges, by the squared gradients of the lightly blurred image."


def _edges(picture: Picture) -> np.ndarray:
    visible = picture.visible()
    grey = (picture.pixels if visible is None else fill_gaps(picture.pixels, visible)).mean(0, np.float32)
    grey = gaussian_filter(grey, BLUR)  # shapes, not grain, which no method can restore
    energy = np.diff(grey, axis=0)[:, :-1] ** 2 + np.diff(grey, axis=1)[:-1] ** 2
    return energy if visible is None else energy * visible[:-1, :-1]


def choose_figures(dataset: Dataset, scales: list[int]) -> list[FigureSpec]:
    """One image of `dataset` for each of `scales`, by `IMAGE_RULE`."""
    places = np.unique(np.linspace(0, len(dataset.ids) - 1, CANDIDATES, dtype=int))
    images = dataset.images([dataset.ids[place] for place in places])
    ranked = sorted((-float(_edges(image.picture).mean()), image.id) for image in images)
    return [FigureSpec(image=ranked[index % len(ranked)][1], scale=scale) for index, scale in enumerate(scales)]


def strongest_box(values: np.ndarray, width: int, height: int) -> Rectangle:
    """The box of that size in which `values` have the highest mean. They are overwritten, as they may be large."""
    means = uniform_filter(values, (height, width), output=values)[height // 2 :, width // 2 :]
    inside = means[: len(values) - height + 1, : values.shape[1] - width + 1]
    top, left = np.unravel_index(inside.argmax(), inside.shape)
    return int(left), int(top), width, height


def choose_box(picture: Picture, size: tuple[int, int], side: int = BOX_SIDE, margin: int = 8) -> Rectangle:
    """The margin keeps the box clear of the border that scoring crops and shaves."""
    energy = _edges(picture)[margin:-margin, margin:-margin]
    if min(energy.shape) < side:
        return 0, 0, min(side, size[0]), min(side, size[1])
    left, top, *_ = strongest_box(energy, side, side)
    return left + margin, top + margin, side, side
