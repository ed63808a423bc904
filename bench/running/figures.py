"""The pixels behind each figure, kept in the run so that it renders without torch or the data."""

import math
from collections.abc import Callable

import numpy as np
import torch

from mfcn.bench.experiment import CropSpec
from mfcn.bench.results import Figure, Panel, Rectangle
from mfcn.bench.running import crops
from mfcn.bench.running.plan import DatasetPlan, Plan, PlannedCase
from mfcn.bench.running.store import Store
from mfcn.bench.running.worker import Outcome, Task
from mfcn.bench.scoring.inputs import Batch, prepare
from mfcn.data.dataset import Dataset, Image, open_dataset
from mfcn.data.names import Finder
from mfcn.data.spec import DatasetSpec, FigureSpec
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


def wanted_figures(plan: Plan, data_plan: DatasetPlan) -> list[FigureSpec]:
    """The user's crops, else the set's declared figures; empty where they are to be chosen by rule."""
    labels = [other.dataset.label for other in plan.data_plans]
    owners = [choose("data set of a crop", crop.dataset or labels[0], labels) for crop in plan.experiment.crops]
    own = [crop for crop, owner in zip(plan.experiment.crops, owners, strict=True) if owner == data_plan.dataset.label]
    return [*own] or [spec for spec in data_plan.dataset.entry.figures if spec.ground_truth]


def _shown(data_plan: DatasetPlan, figure: FigureSpec) -> list[PlannedCase]:
    ranked = [planned for planned in data_plan.at(figure.scale) if planned.method.spec.ranked]
    return [each for each in ranked if not figure.models or each.method.spec.builtin in (*figure.models, None)]


class FigureMaker:
    def __init__(self, plan: Plan, store: Store, score: Callable[[Task], Outcome]) -> None:
        self.plan, self.store, self.score = plan, store, score

    def _panel(self, planned: PlannedCase, figure: Figure, batch: Batch, display: Display) -> Panel | None:
        method, image = planned.method, batch.ids[0]
        if method.files is not None and (image not in method.files or not figure.ground_truth):
            return None
        outcome = self.score(Task("", method, [batch], keep_pictures=True, is_figure=True))
        if outcome.part is None:
            planned.case.error = f"in the figure {figure.title}: {outcome.error}"
            return None
        picture = self.store.put_picture(display(_cut(outcome.pictures[image].pixels, figure.window)))
        scores = outcome.part.scores[image] if figure.ground_truth else {}
        return Panel(model=method.spec.label, picture=picture, scores=scores)

    def _inputs(self, data_plan: DatasetPlan, spec: FigureSpec, image: Image) -> Batch:
        if spec.ground_truth:
            return prepare([image], data_plan.protocol, spec.scale, CPU)[0]
        low = data_plan.protocol.pixels(image.picture, image.id)[None]
        repeated = low.repeat_interleave(spec.scale, 2).repeat_interleave(spec.scale, 3)
        return Batch([image.id], repeated, low, None, image.picture.pixels.dtype)

    def _figure(self, data_plan: DatasetPlan, dataset: Dataset, spec: FigureSpec) -> Figure:
        figure = _titled(spec, dataset.label)
        try:
            self._fill(figure, data_plan, dataset, spec)
        except InputError as error:  # its image may lie outside the split, and so be read here first
            figure.missing = str(error)
        return figure

    def _fill(self, figure: Figure, data_plan: DatasetPlan, dataset: Dataset, spec: FigureSpec) -> None:
        if not (cases := _shown(data_plan, spec)):
            raise InputError(f"No model was scored at ×{spec.scale}.")
        if (found := Finder(dataset.ids if dataset.low else dataset.files).find(spec.image)) is None:
            raise InputError(f"{spec.image} is not in this copy of {dataset.entry.title}.")
        batch = self._inputs(data_plan, spec, image := dataset.read(found))
        truth = batch.truth[0].numpy()
        growth = 1 if spec.ground_truth else spec.scale
        figure.image, figure.size = found, (truth.shape[2], truth.shape[1])
        size = (figure.size[0] // growth, figure.size[1] // growth)
        side = crops.BOX_SIDE if spec.ground_truth else REAL_BOX_SIDE
        left, top, width, height = spec.box or crops.choose_box(image.picture, size, side)
        if left + width > size[0] or top + height > size[1]:
            raise InputError(f"Its box {list(spec.box or [])} does not lie within the image's {size[0]}×{size[1]}.")
        figure.rule = None if spec.box else crops.BOX_RULE
        figure.box = (left * growth, top * growth, width * growth, height * growth)
        figure.window = crops.window_around(figure.box, figure.size, WINDOW_SIDE)
        display = _display(truth, batch.dtype)
        stride = growth * math.ceil(max(size) / OVERVIEW_SIDE)
        figure.overview = self.store.put_picture(display(truth[:, ::stride, ::stride]))
        figure.reference = self.store.put_picture(display(_cut(truth, figure.window)))
        figure.panels = list(filter(None, (self._panel(case, figure, batch, display) for case in cases)))

    def for_data_plan(self, data_plan: DatasetPlan) -> list[Figure]:
        scales = sorted({planned.case.scale for planned in data_plan.cases})
        declared = wanted_figures(self.plan, data_plan)
        figures = []
        for spec in declared or crops.choose_figures(data_plan.dataset, scales):
            if isinstance(spec, CropSpec) or _shown(data_plan, spec):
                figures.append(figure := self._figure(data_plan, data_plan.dataset, spec))
                figure.rule = figure.rule if declared else f"{crops.IMAGE_RULE} {figure.rule}"
        return figures + self._without_truth(data_plan, data_plan.dataset)

    def _without_truth(self, data_plan: DatasetPlan, dataset: Dataset) -> list[Figure]:
        specs = (spec for spec in dataset.entry.figures if not spec.ground_truth and _shown(data_plan, spec))
        return [self._figure(data_plan, dataset, spec) for spec in specs]

    def for_real_data(self, name: str) -> list[Figure]:
        try:
            dataset = open_dataset(DatasetSpec(source=f"{name}:"), self.plan.catalogue)
        except InputError as error:
            specs = self.plan.catalogue[choose("real_data", name, self.plan.catalogue)].figures
            return [_titled(spec, name).model_copy(update={"missing": str(error)}) for spec in specs]
        return self._without_truth(self.plan.data_plans[0], dataset)


def _titled(spec: FigureSpec, dataset: str) -> Figure:
    title = spec.title or spec.image
    return Figure(title=title, dataset=dataset, image=spec.image, scale=spec.scale, ground_truth=spec.ground_truth)
