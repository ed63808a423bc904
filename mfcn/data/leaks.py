"""Images that share pixels, found by hashing small windows rather than by comparing every pair."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mfcn.data.dataset import Dataset
from mfcn.imaging.pictures import Picture
from mfcn.support.progress import Bar, progress_bar

WINDOW = 8
KEEP_BITS = 6  # one window in 64 is an anchor; which, depends on its content alone, so shifts keep it
MOST_MATCHES = 32  # for one anchor, so that a common pattern cannot make the work quadratic
LEAST_EQUAL_SHARE = 0.9
MIX = np.random.default_rng(0).integers(1 << 63, size=8, dtype=np.uint64) * np.uint64(2) + np.uint64(1)
ANCHOR = np.dtype([("hash", np.uint64), ("image", np.int32), ("row", np.int32), ("column", np.int32)])


@dataclass(frozen=True)
class Leak:
    first: str
    second: str
    left: int  # where the second image's corner lies in the first
    top: int
    width: int  # of the shared part
    height: int


def _comparable(picture: Picture) -> np.ndarray:
    return np.broadcast_to(picture.pixels, (max(len(picture.pixels), 3), *picture.pixels.shape[1:]))


def _anchors(picture: Picture, index: int) -> np.ndarray:
    bits = _comparable(picture).view(f"u{picture.pixels.itemsize}")
    pixels = np.zeros(bits.shape[1:], np.uint64)
    for band in bits:
        pixels = (pixels + band) * MIX[0]
    pixels ^= pixels >> np.uint64(29)
    hashes = pixels
    for level, step in enumerate((1, 2, 4)):  # doubling, to WINDOW × WINDOW
        hashes = hashes[:, :-step] * MIX[1 + level] + hashes[:, step:]
        hashes = hashes[:-step] * MIX[4 + level] + hashes[step:]
    rows, columns = np.nonzero((hashes * MIX[7]) >> np.uint64(64 - KEEP_BITS) == 0)
    # Flat ground, black borders and blown highlights repeat between unrelated images.
    diagonal = np.sort(pixels[rows[:, None] + np.arange(WINDOW), columns[:, None] + np.arange(WINDOW)])
    textured = (diagonal[:, 1:] != diagonal[:, :-1]).sum(1) >= 2
    rows, columns = rows[textured], columns[textured]
    anchors = np.empty(len(rows), ANCHOR)
    anchors["hash"], anchors["image"], anchors["row"], anchors["column"] = hashes[rows, columns], index, rows, columns
    return anchors


def _all_anchors(dataset: Dataset, bar: Bar) -> Iterator[np.ndarray]:
    for index, image in enumerate(dataset.images()):
        yield _anchors(image.picture, index)
        bar.advance()


def _candidates(anchors: np.ndarray, table: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Rows of (other image, top, left) that at least two anchors, or all that there are, agree on."""
    start = np.searchsorted(hashes, anchors["hash"])
    counts = np.minimum(np.searchsorted(hashes, anchors["hash"], "right") - start, MOST_MATCHES)
    ours = np.repeat(anchors, counts)
    theirs = table[np.repeat(start - counts.cumsum() + counts, counts) + np.arange(counts.sum())]
    votes = np.stack([theirs["image"], ours["row"] - theirs["row"], ours["column"] - theirs["column"]], 1)
    found, support = np.unique(votes, axis=0, return_counts=True)
    order = np.argsort(-support, kind="stable")
    return found[order][support[order] >= min(2, len(anchors))]


def _overlap(first: np.ndarray, second: np.ndarray, top: int, left: int) -> tuple[int, int] | None:
    ours, theirs = first[:, max(top, 0) :, max(left, 0) :], second[:, max(-top, 0) :, max(-left, 0) :]
    bands, height, width = map(min, ours.shape, theirs.shape)
    equal = (ours[:bands, :height, :width] == theirs[:bands, :height, :width]).all(0)
    return (width, height) if equal.mean() >= LEAST_EQUAL_SHARE else None


def find_leaks(first: Dataset, second: Dataset | None = None) -> list[Leak]:
    """Pairs of images with a common rectangle of pixels, between two sets or within one."""
    other = second or first
    read_other = functools.lru_cache(64)(lambda index: _comparable(other.read(other.ids[index]).picture))
    leaks = []
    with progress_bar("Comparing", len(first.ids) + len(other.ids)) as bar:
        table = np.concatenate(list(_all_anchors(other, bar)))
        table = table[np.argsort(table["hash"], kind="stable")]
        hashes = np.ascontiguousarray(table["hash"])
        for index, image in enumerate(first.images()):
            tried: dict[int, int] = {}
            for match, top, left in _candidates(_anchors(image.picture, index), table, hashes).tolist():
                tried[match] = tried.get(match, 0) + 1
                if (second is None and match >= index) or tried[match] > 3:
                    continue
                if size := _overlap(_comparable(image.picture), read_other(match), top, left):
                    leaks.append(Leak(image.id, other.ids[match], left, top, *size))
                    tried[match] = 3
            bar.advance()
    return leaks
