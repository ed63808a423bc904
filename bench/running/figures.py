"""The pixels behind each figure, kept in the run so that it renders without torch or the data."""

import math
from collections.abc import Callable

import numpy as np
import torch

from mfcn.bench.data.dataset import Dataset, Image, open_dataset
from mfcn.bench.data.names import Finder
from mfcn.bench.experiment import CropSpec, DatasetSpec, FigureSpec
from mfcn.bench.results import Figure, Panel, Rectangle
from mfcn.bench.running import crops
from mfcn.bench.running.plan import Entrant, Plan, Section
from mfcn.bench.running.store import Store
from mfcn.bench.running.worker import Outcome, Task
from mfcn.bench.scoring.inputs import Batch, prepare
from mfcn.imaging.pictures import Picture
from mfcn.support.errors import InputError, choose

WINDOW_SIDE = 264
OVERVIEW_SIDE = 400
REAL_BOX_SIDE = 64
CPU = torch.device("cpu")
Display = Callable[[np.ndarray], Picture]


def _display(truth: np.ndarray, dtype: np.dtype) -> Display:
    """8-bit grey and RGB as they are; else the first three bands, or one, under the ground truth's stretch."""
    count = 3 if len(truth) >= 3 else 1
    if dtype == np.uint8:
        return lambda pixels: Picture(pixels[:count].astype(np.uint8))
    low, high = np.percentile(truth[:count], [1, 99], axis=(1, 2), keepdims=True)
    span = np.where(high > low, high - low, 1)
    return lambda pixels: Picture(((pixels[:count] - low) / span * 255).round().clip(0, 255).astype(np.uint8))


def _cut(pixels: np.ndarray, window: Rectangle) -> np.ndarray:
    left, top, width, height = window
    return pixels[:, top : top + height, left : left + width]


def wanted_figures(plan: Plan, section: Section) -> list[FigureSpec]:
    """The user's crops, else the set's declared figures; empty where they are to be chosen by rule."""
    labels = [other.dataset.label for other in plan.sections]
    own = [
        crop
        for crop in plan.experiment.crops
        if choose("data set of a crop", crop.dataset or labels[0], labels) == section.dataset.label
    ]
    return [*own] or [spec for spec in section.dataset.entry.figures if spec.ground_truth]


class FigureMaker:
    def __init__(self, plan: Plan, store: Store, score: Callable[[Task], Outcome]) -> None:
        self.plan, self.store, self.score = plan, store, score

    def _panel(self, entrant: Entrant, figure: Figure, batch: Batch, display: Display) -> Panel | None:
        subject, image = entrant.subject, batch.ids[0]
        if subject.files is not None and (image not in subject.files or not figure.ground_truth):
            return None
        outcome = self.score(Task("", subject, [batch], keep_pictures=True, is_figure=True))
        if outcome.part is None:
            entrant.case.error = f"in the figure {figure.title}: {outcome.error}"
            return None
        picture = self.store.put_picture(display(_cut(outcome.pictures[image].pixels, figure.window)))
        scores = outcome.part.scores[image] if figure.ground_truth else {}
        return Panel(model=subject.spec.label, picture=picture, scores=scores)

    def _inputs(self, section: Section, spec: FigureSpec, image: Image) -> Batch:
        if spec.ground_truth:
            return prepare([image], section.protocol, spec.scale, CPU)[0]
        low = section.protocol.pixels(image.picture, image.id)[None]
        repeated = low.repeat_interleave(spec.scale, 2).repeat_interleave(spec.scale, 3)
        return Batch([image.id], repeated, low, None, image.picture.pixels.dtype)

    def _figure(self, section: Section, dataset: Dataset, spec: FigureSpec, entrants: list[Entrant]) -> Figure:
        figure = _titled(spec, dataset.label)
        found = Finder(dataset.ids if dataset.low else dataset.files).find(spec.image)
        if found is None:
            figure.missing = f"{spec.image} is not in this copy of {dataset.entry.title}."
            return figure
        try:
            image = dataset.read(found)
            batch = self._inputs(section, spec, image)
        except InputError as error:  # it may lie outside the split, and so be read here first
            figure.missing = str(error)
            return figure
        truth = batch.truth[0].numpy()
        growth = 1 if spec.ground_truth else spec.scale
        figure.image, figure.size = found, (truth.shape[2], truth.shape[1])
        size = (figure.size[0] // growth, figure.size[1] // growth)
        side = crops.BOX_SIDE if spec.ground_truth else REAL_BOX_SIDE
        left, top, width, height = spec.box or crops.choose_box(image.picture, size, side)
        if left + width > size[0] or top + height > size[1]:
            figure.missing = f"Its box {list(spec.box or [])} does not lie within the image's {size[0]}×{size[1]}."
            return figure
        figure.rule = None if spec.box else crops.BOX_RULE
        figure.box = (left * growth, top * growth, width * growth, height * growth)
        figure.window = crops.window_around(figure.box, figure.size, WINDOW_SIDE)
        display = _display(truth, batch.dtype)
        stride = growth * math.ceil(max(size) / OVERVIEW_SIDE)
        figure.overview = self.store.put_picture(display(truth[:, ::stride, ::stride]))
        figure.reference = self.store.put_picture(display(_cut(truth, figure.window)))
        figure.panels = list(filter(None, (self._panel(e, figure, batch, display) for e in entrants)))
        return figure

    def for_section(self, section: Section) -> list[Figure]:
        scales = sorted({entrant.case.scale for entrant in section.entrants})
        declared = wanted_figures(self.plan, section)
        figures = []
        for spec in declared or crops.choose_figures(section.dataset, scales):
            if entrants := [entrant for entrant in section.at(spec.scale) if entrant.subject.spec.ranked]:
                figures.append(figure := self._figure(section, section.dataset, spec, entrants))
                figure.rule = figure.rule if declared else f"{crops.IMAGE_RULE} {figure.rule}"
            elif isinstance(spec, CropSpec):
                figures.append(figure := _titled(spec, section.dataset.label))
                figure.missing = f"No model was scored at ×{spec.scale}."
        return figures + self._without_truth(section, section.dataset)

    def _without_truth(self, section: Section, dataset: Dataset) -> list[Figure]:
        """As in the paper, MFCN beside the plain enlargement; the user's own networks join them."""
        return [
            self._figure(section, dataset, spec, entrants)
            for spec in dataset.entry.figures
            if not spec.ground_truth
            and (entrants := [e for e in section.at(spec.scale) if e.subject.spec.builtin in ("bicubic", "mfcn", None)])
        ]

    def for_real_data(self, name: str) -> list[Figure]:
        section = self.plan.sections[0]
        try:
            dataset = open_dataset(DatasetSpec(source=f"{name}:"), self.plan.catalogue)
        except InputError as error:
            specs = self.plan.catalogue[choose("real_data", name, self.plan.catalogue)].figures
            return [_titled(spec, name).model_copy(update={"missing": str(error)}) for spec in specs]
        return self._without_truth(section, dataset)


def _titled(spec: FigureSpec, dataset: str) -> Figure:
    title = spec.title or spec.image
    return Figure(title=title, dataset=dataset, image=spec.image, scale=spec.scale, ground_truth=spec.ground_truth)
