"""A run's figures with their pixels and words, whole or cut down to what a page may hold."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from mfcn.bench.results import DatasetRecord, Figure, Finding, Rectangle, Run
from mfcn.bench.windows import rows_and_columns, window_around
from mfcn.reports.tables.table import Cell, mark_best, number
from mfcn.reports.tables.wording import under


@dataclass
class Layer:
    """The reference, or one method's output, over the exhibit's window."""

    label: str  # the model's; empty for the reference
    title: str
    pixels: np.ndarray
    scores: list[Cell]

    @property
    def score_text(self) -> str:
        return " / ".join(cell.text for cell in self.scores)


@dataclass
class Exhibit:
    title: str
    figure: Figure
    caption: str
    dataset: DatasetRecord
    missing: str | None
    layers: list[Layer]
    overview: np.ndarray | None = None  # of the whole image, where that may be shown

    @property
    def box(self) -> Rectangle:
        """The figure's, within its window."""
        (left, top, width, height), window = self.figure.box, self.figure.window
        return left - window[0], top - window[1], width, height

    def crop(self, layer: Layer) -> np.ndarray:
        return layer.pixels[rows_and_columns(self.box)]

    def for_page(self, side: int) -> "Exhibit":
        """With a window of about `side` pixels; and of an image that may not be passed on, a quarter at most."""
        if self.missing:
            return self
        figure, box, is_free = self.figure, self.box, self.dataset.redistributable
        if not is_free:
            width, height = (
                min(length, max(whole // 2, 1)) for length, whole in zip(box[2:], figure.size, strict=True)
            )
            box = (box[0] + (box[2] - width) // 2, box[1] + (box[3] - height) // 2, width, height)
        kept = window_around(box, figure.window[2:], side if is_free else min(side, min(figure.size) // 2))
        moved = {
            name: (each[0] + figure.window[0], each[1] + figure.window[1], *each[2:])
            for name, each in (("box", box), ("window", kept))
        }
        layers = [replace(layer, pixels=layer.pixels[rows_and_columns(kept)]) for layer in self.layers]
        return replace(
            self, figure=figure.model_copy(update=moved), layers=layers, overview=self.overview if is_free else None
        )


def picture_names(figure: Figure) -> list[str]:
    """Its files in the run's pictures folder."""
    return list(filter(None, [figure.overview, figure.reference, *(panel.picture for panel in figure.panels)]))


def _read(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


def finding_text(run: Run, finding: Finding) -> str:
    way = "ahead of" if finding.difference > 0 else "behind"
    return (
        f"{run.model(finding.model).title} is {abs(finding.difference):.2f} dB {way} {run.model(finding.rival).title}"
    )


def _caption(run: Run, figure: Figure, dataset: DatasetRecord) -> str:
    if not figure.ground_truth:
        parts = ["No ground truth exists; the original's pixels are repeated to the same size.", dataset.citation]
    else:
        is_outside = figure.image not in dataset.images
        parts = [f"{finding_text(run, finding)}." for finding in figure.findings]
        parts += ["PSNR (dB) / SSIM are of the whole image."]
        parts += ["It is not among the scored images, so no table counts it."] * is_outside
    shown = {panel.model for panel in figure.panels}
    parts += ["A model with several seeds shows its first."] * any(c.seeds for c in run.cases if c.model in shown)
    return " ".join(filter(None, [*parts, figure.rule]))


def _layers(run: Run, figure: Figure, pictures: Path) -> list[Layer]:
    layers = [Layer("", "Ground truth" if figure.ground_truth else "Original", _read(pictures / figure.reference), [])]
    for panel in figure.panels:
        scores = [number(panel.scores[name], run.metric(name).form) for name in ("psnr", "ssim") if panel.scores]
        layers.append(Layer(panel.model, run.model(panel.model).title, _read(pictures / panel.picture), scores))
    for index in (0, 1) if figure.ground_truth else ():
        mark_best(layer.scores[index] for layer in layers[1:])
    return layers


def exhibit_of(run: Run, figure: Figure, pictures: Path) -> Exhibit:
    """`figure`, with its pixels from the folder `pictures`."""
    unknown = DatasetRecord(label=figure.dataset, title=figure.dataset, images=[])
    dataset = next((each for each in (*run.datasets, *run.real_data) if each.label == figure.dataset), unknown)
    degraded = under(run, figure.degradation) if figure.ground_truth else ""
    title = f"{figure.title} ×{figure.scale} ({dataset.title}{degraded})"
    if figure.missing or not figure.reference or not all((pictures / name).exists() for name in picture_names(figure)):
        return Exhibit(
            title, figure, "", dataset, figure.missing or "Its pictures were not kept with these results.", []
        )
    overview = _read(pictures / figure.overview) if figure.overview else None
    return Exhibit(
        title, figure, _caption(run, figure, dataset), dataset, None, _layers(run, figure, pictures), overview
    )
