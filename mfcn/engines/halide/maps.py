"""The memory that a segment works in. A map is rows × columns × channels, with zeros all round each image."""

from collections.abc import Iterable
from typing import Any

import halide as hl
import numpy as np

TILE = 4
Buffer = tuple[int, int, int]  # channels, zoom and number


def whole_tiles(pixels: int) -> int:
    return -(-pixels // TILE) * TILE


def aligned_zeros(*shape: int) -> np.ndarray:
    """Floats that start on a cache line, so that no vector lies across two."""
    size = int(np.prod(shape))
    spare = np.zeros(size + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + size].reshape(shape)


class Grid:
    """Where the pixels of `count` images lie in a buffer: one below the other, with `rows` of each held at a time."""

    def __init__(self, count: int, height: int, width: int, rows: int, border: int) -> None:
        self.count, self.height, self.width, self.border = count, height, width, border
        self.pitch = whole_tiles(width) + border  # one row's right border is the next one's left
        self.image_rows = whole_tiles(rows) + border
        self.rows = count * self.image_rows + border + 1
        self._tables: dict[tuple[int, int], tuple[Any, int]] = {}

    def _table(self, rows: int, threads: int) -> tuple[Any, int]:
        """The tiles of so many rows of each image. Each thread's share is the same part of every map and strip."""
        if (rows, threads) not in self._tables:
            image, y, x = np.mgrid[: self.count, :rows:TILE, : self.width : TILE].reshape(3, -1)
            first_pixels = (image * self.image_rows + self.border + y) * self.pitch + self.border + x
            shares = np.argsort(np.lexsort((y, x, image))) * threads // len(x)
            table = np.stack([first_pixels, x, y], 1)[np.argsort(shares, kind="stable")]
            self._tables[rows, threads] = hl.Buffer(table.astype(np.int32)), len(x)
        return self._tables[rows, threads]

    def arguments(self, threads: int, rows: int, first_row: int = 0, held_from: int = 0) -> tuple[Any, ...]:
        """For a kernel: `rows` of each image from its `first_row`, in a buffer that starts at its row `held_from`."""
        first_pixel = (first_row - held_from) * self.pitch
        return *self._table(rows, threads), threads, self.pitch, self.width, self.height, first_row, first_pixel

    def pixels(self, array: np.ndarray) -> np.ndarray:
        """The view of `array` that is images × rows × columns × channels, without borders."""
        images = array[self.border : self.border + self.count * self.image_rows]
        return images.reshape(self.count, self.image_rows, *array.shape[1:])[:, :, self.border :][:, :, : self.width]


class Maps:
    """The `buffers` of a segment, on the grid for each zoom."""

    def __init__(self, buffers: Iterable[Buffer], grids: dict[int, Grid]) -> None:
        self.grids = grids
        self.arrays = {key: aligned_zeros(grids[key[1]].rows, grids[key[1]].pitch, key[0]) for key in set(buffers)}
        self.for_kernels = {key: hl.Buffer(array.reshape(-1, key[0])) for key, array in self.arrays.items()}
        self.pixels = {key: grids[key[1]].pixels(array) for key, array in self.arrays.items()}
        self.bytes = sum(array.nbytes for array in self.arrays.values())
