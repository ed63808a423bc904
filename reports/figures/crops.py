"""A crop figure: the whole image with its box, then the reference and each method's crop."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Rectangle
from PIL import Image

from mfcn.bench.metrics import METRICS
from mfcn.bench.results import Figure, Run
from mfcn.reports.figures.style import PAGE_INCHES, settable
from mfcn.reports.tables.table import Cell, mark_best, number

GAP, CAPTION, TITLE = 0.06, 0.3, 0.22  # inches
GLYPH_WIDTH = 0.6  # of the font size, on average


@dataclass
class Crop:
    title: str
    picture: str
    pixels: np.ndarray
    scores: list[Cell]

    @property
    def score_text(self) -> str:
        return " / ".join(cell.text for cell in self.scores)


def read_pixels(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def figure_title(run: Run, figure: Figure) -> str:
    source = next(
        (dataset.title for dataset in run.datasets if dataset.label == figure.dataset), figure.dataset.upper()
    )
    return f"{figure.title} ×{figure.scale} ({source})"


def crops_of(run: Run, figure: Figure, pictures: Path) -> list[Crop]:
    left, top = figure.box[0] - figure.window[0], figure.box[1] - figure.window[1]

    def crop(title: str, picture: str, scores: list[Cell]) -> Crop:
        pixels = read_pixels(pictures / picture)[top : top + figure.box[3], left : left + figure.box[2]]
        return Crop(title, picture, pixels, scores)

    crops = [crop("Ground truth" if figure.ground_truth else "Original", figure.reference, [])]
    for panel in figure.panels:
        scores = [number(panel.scores[name], METRICS[name].form) for name in ("psnr", "ssim") if panel.scores]
        crops.append(crop(run.model(panel.model).title, panel.picture, scores))
    for index in (0, 1) if figure.ground_truth else ():
        mark_best(crop.scores[index] for crop in crops[1:])
    return crops


def page_grid(count: int) -> tuple[int, int]:
    """How many cells wide the whole image is, and how many crops stand in a row beside it."""
    span = 1 if count <= 4 else 2
    return span, math.ceil(count / max(span, math.ceil(count / 5)))


def draw_crops(title: str, figure: Figure, overview: np.ndarray, crops: list[Crop], width: float) -> Canvas:
    """`overview` with the figure's box, beside `crops`, on a canvas `width` inches wide."""
    if width < PAGE_INCHES:  # the whole image is the first of three cells to a row
        columns, span = 3, 1
        cells = [divmod(index, columns) for index in range(1, len(crops) + 1)]
    else:
        span, beside = page_grid(len(crops))
        columns, cells = span + beside, [(index // beside, span + index % beside) for index in range(len(crops))]
    rows, side = cells[-1][0] + 1, min((width - GAP) / columns - GAP, 1.8)
    crop_height = side * min(figure.box[3] / figure.box[2], 2)
    height = TITLE + rows * (crop_height + CAPTION)
    canvas = Canvas(figsize=(width, height))
    canvas.text(GAP / width, 1 - 0.05 / height, settable(title), va="top", fontsize=8)

    def place(pixels: np.ndarray, column: int, row: int, span: int, caption: str, bold: bool = False) -> Axes:
        wide, tall = span * (side + GAP) - GAP, span * (crop_height + CAPTION) - CAPTION
        x, y = GAP + column * (side + GAP), height - TITLE - row * (crop_height + CAPTION) - tall
        axes = canvas.add_axes((x / width, y / height, wide / width, tall / height))
        axes.imshow(pixels, interpolation="none", extent=(0, 1, 1, 0), aspect=pixels.shape[0] / pixels.shape[1])
        axes.set_axis_off()
        size = min(6.5, wide * 72 / (GLYPH_WIDTH * max(map(len, f"{caption} ".splitlines()))))
        style = {"ha": "center", "va": "top", "fontsize": size, "fontweight": "bold" if bold else "normal"}
        canvas.text((x + wide / 2) / width, (y - 0.03) / height, caption, style)
        return axes

    whole = place(overview, 0, 0, span, "PSNR (dB) / SSIM of the whole image;\nbest PSNR in bold" if span > 1 else "")
    left, top, box_width, box_height = np.array(figure.box) / np.tile(figure.size, 2)
    whole.add_patch(Rectangle((left, top), box_width, box_height, fill=False, edgecolor="#ff2d2d", linewidth=1))
    for (row, column), crop in zip(cells, crops, strict=True):
        is_best = bool(crop.scores) and crop.scores[0].rank == 1
        caption = f"{settable(crop.title)}\n{crop.score_text}"
        place(crop.pixels, column, row, 1, caption, is_best)
    return canvas
