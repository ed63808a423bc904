"""Cutting an image into tiles whose margins hide the seams."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple


class Box(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def area(self) -> int:
        return (self.bottom - self.top) * (self.right - self.left)

    def grown(self, margin: int, height: int, width: int) -> "Box":
        top, left = max(self.top - margin, 0), max(self.left - margin, 0)
        return Box(top, left, min(self.bottom + margin, height), min(self.right + margin, width))

    def overlap(self, other: "Box") -> "Box | None":
        box = Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))
        return box if box.top < box.bottom and box.left < box.right else None

    def within(self, outer: "Box") -> "Box":
        return Box(self.top - outer.top, self.left - outer.left, self.bottom - outer.top, self.right - outer.left)

    def scaled(self, scale: int) -> "Box":
        return Box(*(edge * scale for edge in self))


class Tile(NamedTuple):
    inner: Box
    outer: Box  # with the margin

    def kept(self, scale: int = 1) -> tuple[slice, slice]:
        """Where `inner` lies in the enlargement of `outer`."""
        return self.inner.within(self.outer).scaled(scale).slices


def tiles(height: int, width: int, side: int, margin: int = 0) -> Iterator[Tile]:
    """Squares of `side` pixels that cover the image, each with up to `margin` more all round."""
    for top, left in itertools.product(range(0, height, side), range(0, width, side)):
        inner = Box(top, left, min(top + side, height), min(left + side, width))
        yield Tile(inner, inner.grown(margin, height, width))
