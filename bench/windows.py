"""The part of an image that is kept around a figure's box. Needs no torch."""

from mfcn.bench.results import Rectangle


def window_around(box: Rectangle, size: tuple[int, int], side: int) -> Rectangle:
    """The part of the image that the viewer gets: at least the box, and up to `side` pixels each way."""
    left, top, box_width, box_height = box
    width, height = min(max(side, box_width), size[0]), min(max(side, box_height), size[1])
    left = min(max(left - (width - box_width) // 2, 0), size[0] - width)
    top = min(max(top - (height - box_height) // 2, 0), size[1] - height)
    return left, top, width, height


def rows_and_columns(part: Rectangle) -> tuple[slice, slice]:
    """The slices that cut `part` out of an image."""
    left, top, width, height = part
    return slice(top, top + height), slice(left, left + width)
