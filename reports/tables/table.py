"""A table apart from any format."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby

from mfcn.bench.means import Means
from mfcn.bench.metrics import METRICS
from mfcn.bench.results import Run
from mfcn.support.errors import listing

MOST_NAMED = 12
NOTES = {
    "†": "Some images are left out of every mean in this column.",
    "‡": "The model was trained on some of these images.",
    "§": "Reconstructed from a written description; not the authors' code.",
    "+": "8-way self-ensemble.",
}


@dataclass
class Cell:
    text: str
    value: float | None = None
    rank: int = 0  # 1: best; 2: second best
    marks: str = ""  # keys of NOTES


@dataclass
class Column:
    title: str
    over: str = ""  # a heading shared with its neighbours


@dataclass
class Group:
    title: str
    rows: list[list[Cell]]


@dataclass
class Table:
    name: str  # of its files
    title: str
    caption: str
    columns: list[Column]
    groups: list[Group]
    group_heading: str = "Data set"
    notes: list[str] = field(default_factory=list)

    @property
    def cells(self) -> Iterable[Cell]:
        return (cell for group in self.groups for row in group.rows for cell in row)

    @property
    def all_notes(self) -> list[str]:
        used = {mark for cell in self.cells for mark in cell.marks}
        return [f"{mark} {note}" for mark, note in NOTES.items() if mark in used] + self.notes

    @property
    def spans(self) -> list[tuple[str, int]]:
        """The upper heading row, if there is one."""
        spans = [(over, len(list(run))) for over, run in groupby(column.over for column in self.columns)]
        return spans if any(over for over, _ in spans) else []

    def is_numeric(self, column: int) -> bool:
        return any(row[column].value is not None for group in self.groups for row in group.rows)


def number(value: float | None, form: str) -> Cell:
    """A cell that shows `value` in the format `form`, and sorts by it."""
    if value is None:
        return Cell("")
    return Cell(("∞" if value > 0 else "−∞") if math.isinf(value) else format(value, form).replace("-", "−"), value)


def mark_best(cells: Iterable[Cell], *, lowest: bool = False) -> None:
    """Values that print alike share a rank, so two that are best leave no second."""
    scored = sorted((cell for cell in cells if cell.value is not None), key=lambda c: c.value or 0, reverse=not lowest)
    texts = [cell.text for cell in scored]
    for cell in scored if len(scored) > 1 else []:
        cell.rank = {0: 1, 1: 2}.get(texts.index(cell.text), 0)


def model_cell(run: Run, label: str) -> Cell:
    model = run.model(label)
    title = model.title.removesuffix("+") if model.ensemble else model.title
    return Cell(title, marks=("+" if model.ensemble else "") + ("§" if model.reconstruction else ""))


def left_out_notes(run: Run) -> list[str]:
    """Which images no mean covers, and why."""
    means, notes = Means(run), []
    for dataset in run.datasets:
        scales_of = defaultdict(list)
        for scale in run.scales:
            images = defaultdict(list)
            for place, reason in means.left_out(dataset.label, scale).items():
                images[reason].append(dataset.images[place])
            for reason, names in images.items():
                scales_of[f"as {reason}: {listing(names, MOST_NAMED)}"].append(f"×{scale}")
        notes += [f"Left out of {dataset.title} at {', '.join(at)}, {what}." for what, at in scales_of.items()]
    return notes


def protocol_sentence(run: Run) -> str:
    sentence = f"Protocol {run.protocol}: {run.protocol.summary}."
    if run.protocol.name == "bands":
        sentence += " Peak: " + ", ".join(f"{data.peak:g} for {data.title}" for data in run.datasets) + "."
    sentence += "".join(f" {METRICS[name].note}" for name in run.metrics if METRICS[name].note)
    if paired := [data.title for data in run.datasets if data.paired]:
        sentence += f" The inputs of {', '.join(paired)} are its own low-resolution images, not degraded ones."
    if scenes := [data.title for data in run.datasets if data.one_scene]:
        sentence += f" The tiles of {', '.join(scenes)} share a scene, so they are not independent."
    if reduced := {env.precision for case in run.cases for env in case.environments} & {"fp16", "bf16"}:
        sentence += f" Computed in {', '.join(sorted(reduced))}."
    if run.has_provisional_weights:
        sentence += " The bundled weights are provisional."
    return sentence
