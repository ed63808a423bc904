"""What all figures share: journal sizes, fonts, and text that stays text."""

import functools
import io
from collections.abc import Callable
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.figure import Figure

from mfcn.reports.tables.formats import code_point

COLUMN_INCHES, PAGE_INCHES = 3.5, 7.16  # IEEE's one and two columns
FONT = "DejaVu Sans"
STYLE: dict[Any, Any] = {
    "font.family": FONT,
    "font.size": 7,
    "text.parse_math": False,
    "text.usetex": False,
    "pdf.fonttype": 42,
    "svg.hashsalt": "mfcn",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "grid.color": "#e4e7eb",
    "grid.linewidth": 0.5,
}


@functools.cache
def _glyphs() -> set[int]:
    return set(font_manager.get_font(font_manager.findfont(FONT)).get_charmap())


def settable(text: str) -> str:
    return "".join(char if ord(char) in _glyphs() and char.isprintable() else code_point(char) for char in text)


def render(draw: Callable[[], Figure], *formats: str) -> dict[str, bytes]:
    """The figure that `draw` makes, as a file in each of `formats`."""
    undated: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
    files = {}
    with mpl.rc_context(STYLE):
        figure = draw()
        for form in formats:
            options = {"pil_kwargs": {"compress_level": 1}} if form == "png" else {"metadata": undated[form]}
            figure.savefig(out := io.BytesIO(), format=form, dpi=240, **options)
            files[form] = out.getvalue()
    return files
