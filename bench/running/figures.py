"""The pixels behind each figure, kept in the run so that it renders without torch or the data."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from mfcn.bench.experiment import CropSpec
from mfcn.bench.results import Condition, DatasetRecord, Figure, Finding, Panel, Rectangle
from mfcn.bench.running import crops
from mfcn.bench.running.cases import DatasetPlan, PlannedCase
from mfcn.bench.running.findings import Place, choose_findings, telling_box
from mfcn.bench.running.plan import Plan
from mfcn.bench.running.store import Store
from mfcn.bench.running.worker import Outcome, Task
from mfcn.bench.scoring.inputs import Batch, prepare
from mfcn.bench.windows import rows_and_columns, window_around
from mfcn.data.dataset import Dataset, open_dataset
from mfcn.data.names import Finder
from mfcn.data.spec import DatasetSpec, FigureSpec
from mfcn.imaging.degradations import Degradation
from mfcn.imaging.pictures import Picture
from mfcn.imaging.values import repeated
from mfcn.support.errors import InputError, choose

WINDOW_SIDE = 264
OVERVIEW_SIDE = 400
REAL_BOX_SIDE = 32
REAL_MARGIN = 48  # input pixels round the window of a real image, which alone is enlarged
CPU = torch.device("cpu")
Display = Callable[[np.ndarray], Picture]


class Output(NamedTuple):
    pixels: np.ndarray
    scores: dict[str, float]


def _display(truth: np.ndarray, dtype: np.dtype) -> Display:
    """8-bit grey and RGB as they are; else the first three bands, or one, under the ground truth's stretch."""
    count = 3 if len(truth) >= 3 else 1
    if dtype == np.uint8:
        return lambda pixels: Picture(pixels[:count].astype(np.uint8))
    low, high = np.percentile(truth[:count], [1, 99], axis=(1, 2), keepdims=True)
    span = np.where(high > low, high - low, 1)
    return lambda pixels: Picture(((pixels[:count] - low) / span * 255).round().clip(0, 255).astype(np.uint8))


def wanted_figures(plan: Plan, data_plan: DatasetPlan) -> list[FigureSpec]:
    """The user's crops, else the set's declared figures; empty where they are to be chosen by rule."""
    labels = [other.dataset.label for other in plan.data_plans]
    owners = [choose("data set of a crop", crop.dataset or labels[0], labels) for crop in plan.experiment.crops]
    own = [crop for crop, owner in zip(plan.experiment.crops, owners, strict=True) if owner == data_plan.dataset.label]
    for crop in own:
        _condition(data_plan, crop)
    return [*own] or [spec for spec in data_plan.dataset.entry.figures if spec.ground_truth]


def _condition(data_plan: DatasetPlan, figure: FigureSpec) -> Condition:
    names = list(dict.fromkeys(condition.degradation for condition in data_plan.protocols))
    typed = figure.degradation if isinstance(figure, CropSpec) else None
    name = names[0] if typed is None else typed if typed in names else str(Degradation.parse(typed))
    return Condition(data_plan.dataset.label, figure.scale, choose("degradation of a crop", name, names))


def _shown(data_plan: DatasetPlan, figure: FigureSpec) -> list[PlannedCase]:
    condition = _condition(data_plan, figure)
    cases = [planned for planned in data_plan.shown if planned.case.condition == condition]
    return [each for each in cases if not figure.models or each.method.spec.builtin in (*figure.models, None)]


def _stand_in(dataset: Dataset, spec: FigureSpec) -> FigureSpec | None:
    """For a declared figure whose image is absent: one of its class, by preference a scored one."""
    folder = spec.image.rpartition("/")[0]
    others = [
        image for image in (*dataset.ids, *([] if dataset.low else dataset.files)) if image.startswith(f"{folder}/")
    ]
    return FigureSpec(image=others[0], scale=spec.scale, ground_truth=spec.ground_truth) if others else None


class FigureMaker:
    def __init__(self, plan: Plan, store: Store, score: Callable[[Task], Outcome]) -> None:
        self.plan, self.store, self.score = plan, store, score

    def _outputs(self, cases: list[PlannedCase], figure: Figure, batch: Batch) -> dict[str, Output]:
        """By the label of each model that can enlarge the one image of `batch`."""
        outputs, (image,) = {}, batch.ids
        for planned in cases:
            method = planned.method
            if method.files is not None and (image not in method.files or not figure.ground_truth):
                continue
            outcome = self.score(Task("", method, [batch], keep_pictures=True, is_figure=True))
            if outcome.part is None:
                planned.owner.error = f"in the figure {figure.title}: {outcome.error}"
            else:
                scores = outcome.part.scores[image] if figure.ground_truth else {}
                outputs[planned.owner.model] = Output(outcome.pictures[image].pixels, scores)
        return outputs

    def _keep(
        self, figure: Figure, truth: np.ndarray, outputs: dict[str, Output], display: Display, at: Rectangle
    ) -> None:
        """Store the part `at` of `truth` and of `outputs`."""
        part = rows_and_columns(at)
        figure.reference = self.store.put_picture(display(truth[:, *part]))
        figure.panels = [
            Panel(model=label, picture=self.store.put_picture(display(output.pixels[:, *part])), scores=output.scores)
            for label, output in outputs.items()
        ]

    def _figure(self, data_plan: DatasetPlan, dataset: Dataset, spec: FigureSpec) -> Figure:
        figure = _titled(spec, dataset.label)
        figure.degradation = _condition(data_plan, spec).degradation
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
        image, protocol, scale = dataset.read(found), cases[0].method.protocol, spec.scale
        batch = prepare([image], protocol, scale, CPU)[0] if spec.ground_truth else None
        whole = batch.truth[0] if batch else protocol.pixels(image.picture, image.id)
        growth, size = 1 if batch else scale, (whole.shape[2], whole.shape[1])
        figure.image, figure.size = found, (size[0] * growth, size[1] * growth)
        box = spec.box or crops.choose_box(image.picture, size, crops.BOX_SIDE if batch else REAL_BOX_SIDE)
        if box[0] + box[2] > size[0] or box[1] + box[3] > size[1]:
            raise InputError(f"Its box {list(box)} does not lie within the image's {size[0]}×{size[1]}.")
        figure.rule = None if spec.box else crops.BOX_RULE
        window = window_around(box, size, WINDOW_SIDE // growth)
        figure.box, figure.window, at = _grown(box, growth), _grown(window, growth), window
        display, stride = _display(whole.numpy(), image.picture.pixels.dtype), math.ceil(max(size) / OVERVIEW_SIDE)
        figure.overview = self.store.put_picture(display(whole[:, ::stride, ::stride].numpy()))
        if batch is None:
            wider = window_around(window, size, max(window[2:]) + 2 * REAL_MARGIN)
            low, at = whole[None, :, *rows_and_columns(wider)], (at[0] - wider[0], at[1] - wider[1], *at[2:])
            batch = Batch(
                [image.id], torch.from_numpy(repeated(low.numpy(), scale)), low, None, image.picture.pixels.dtype
            )
        self._keep(figure, batch.truth[0].numpy(), self._outputs(cases, figure, batch), display, _grown(at, growth))

    def _by_rule(self, data_plan: DatasetPlan) -> list[FigureSpec]:
        """One for each scale, and at the first scale one for each further degradation."""
        conditions = list(dict.fromkeys(planned.case.condition for planned in data_plan.cases))
        scales = sorted({condition.scale for condition in conditions})
        specs = crops.choose_figures(data_plan.dataset, scales)
        others = [condition.degradation for condition in conditions if condition.scale == scales[0]][1:]
        return [*specs, *(CropSpec(image=specs[0].image, scale=scales[0], degradation=name) for name in others)]

    def for_data_plan(self, data_plan: DatasetPlan) -> list[Figure]:
        dataset, declared, figures = data_plan.dataset, wanted_figures(self.plan, data_plan), []
        for spec in declared or (self._by_rule(data_plan) if data_plan.shown else []):
            is_users = spec in self.plan.experiment.crops
            if is_users or _shown(data_plan, spec):
                figures.append(figure := self._figure(data_plan, dataset, spec))
                figure.rule = figure.rule if declared else f"{crops.IMAGE_RULE} {figure.rule}"
                if figure.missing and not is_users and (other := _stand_in(dataset, spec)):
                    figures.append(figure := self._figure(data_plan, dataset, other))
                    figure.rule = f"It stands in for {spec.title or spec.image}. {figure.rule}"
        return figures + self._without_truth(data_plan, dataset)

    def _without_truth(self, data_plan: DatasetPlan, dataset: Dataset) -> list[Figure]:
        specs = (spec for spec in dataset.entry.figures if not spec.ground_truth and _shown(data_plan, spec))
        return [self._figure(data_plan, dataset, spec) for spec in specs]

    def for_real_data(self, name: str) -> list[Figure]:
        entry = self.plan.catalogue[name := choose("real_data", name, self.plan.catalogue)]
        self.plan.run.real_data = [
            DatasetRecord(label=name, images=[], **entry.credits | {"title": entry.title or name})
        ]
        try:
            dataset = open_dataset(DatasetSpec(source=f"{name}:"), self.plan.catalogue)
        except InputError as error:
            return [_titled(spec, name).model_copy(update={"missing": str(error)}) for spec in entry.figures]
        return self._without_truth(self.plan.data_plans[0], dataset)

    def _for_finding(self, data_plan: DatasetPlan, place: Place, findings: list[Finding]) -> Figure | None:
        (condition, image), first = place, findings[0]
        labels = {label for finding in findings for label in (finding.model, finding.rival)}
        here = (each for each in data_plan.shown if each.case.condition == condition)
        cases = [each for each in here if each.owner.model in labels or each.method.spec.builtin == "bicubic"]
        batch = prepare([data_plan.dataset.read(image)], data_plan.protocols[condition], condition.scale, CPU)[0]
        figure = Figure(title=image, image=image, findings=findings, **condition._asdict())
        truth, outputs = batch.truth[0].numpy(), self._outputs(cases, figure, batch)
        if first.model not in outputs:
            return None
        # A rival with stored scores has no output, so the box shows where the method errs most.
        ours, theirs = outputs[first.model].pixels, outputs[first.rival].pixels if first.rival in outputs else None
        worse, better = (ours, theirs) if first.difference < 0 or theirs is None else (theirs, ours)
        figure.box = figure.window = telling_box(truth, worse, truth if better is None else better)
        figure.size = (truth.shape[2], truth.shape[1])
        self._keep(figure, truth, outputs, _display(truth, batch.dtype), figure.window)
        return figure

    def for_findings(self) -> list[Figure]:
        """The images on which methods lose and win most, with those methods, their rivals and bicubic."""
        plans = {data_plan.dataset.label: data_plan for data_plan in self.plan.data_plans}
        able = {(each.case.condition, each.owner.model) for data_plan in plans.values() for each in data_plan.shown}
        chosen = choose_findings(self.plan.run, able).items()
        return list(filter(None, (self._for_finding(plans[place[0].dataset], place, each) for place, each in chosen)))


def _grown(box: Rectangle, factor: int) -> Rectangle:
    left, top, width, height = (value * factor for value in box)
    return left, top, width, height


def _titled(spec: FigureSpec, dataset: str) -> Figure:
    title = spec.title or spec.image
    return Figure(title=title, dataset=dataset, image=spec.image, scale=spec.scale, ground_truth=spec.ground_truth)
