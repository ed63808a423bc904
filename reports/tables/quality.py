"""Tables of mean scores."""

import re
from collections import defaultdict

from mfcn.bench.means import Means
from mfcn.bench.metrics import METRICS
from mfcn.bench.results import Case, DatasetRecord, Run
from mfcn.reports.tables.table import (
    Cell,
    Column,
    Group,
    Table,
    left_out_notes,
    mark_best,
    model_cell,
    number,
    protocol_sentence,
)

MARKING = "Best in bold, second best underlined."


def image_class(image: str) -> str:
    return image.rpartition("/")[0]


def table_name(kind: str, run: Run, dataset: DatasetRecord, scale: int | None = None) -> str:
    """Plain ASCII, so that LaTeX can input the file and label the table."""
    plain = dataset.label if re.fullmatch(r"[a-z][a-z0-9-]*", dataset.label) else f"{run.datasets.index(dataset) + 1}"
    return f"{kind}-{plain}" + (f"-x{scale}" if scale else "")


def ranked_cases(run: Run, dataset: str, scale: int) -> list[Case]:
    cases = (run.scored(dataset, scale, model.label) for model in run.models if model.ranked)
    return [case for case in cases if case]


def _mean_cell(means: Means, case: Case | None, name: str, form: str) -> Cell:
    if case is None or case.status != "ok":
        return Cell({"failed": "failed", "pending": "unfinished"}[case.status] if case else "")
    if name not in case.scores:
        return Cell("")
    cell = number(means.of(case, name), form)
    if name == "psnr":
        cell.marks = ("†" if means.left_out(case.dataset, case.scale) else "") + ("‡" if case.seen else "")
    return cell


def mean_scores(run: Run, labels: list[str], forms: dict[str, str]) -> tuple[list[Column], list[Group]]:
    """A row for each of `labels` in each data set. `forms` has the metrics to show, each with its format."""
    slots = [(scale, name) for scale in run.scales for name in forms]
    means, groups = Means(run), []
    absent = set(labels) - {case.model for case in run.cases}  # at every scale; they get a blank row
    for dataset in run.datasets:
        rows = [
            [
                model_cell(run, label),
                *(_mean_cell(means, run.case(dataset.label, s, label), m, forms[m]) for s, m in slots),
            ]
            for label in labels
            if label in absent or any(run.case(dataset.label, scale, label) for scale in run.scales)
        ]
        for index, (_, name) in enumerate(slots, 1):
            mark_best((row[index] for row in rows), lowest=METRICS[name].lower_is_better)
        count = len(dataset.images)
        groups.append(Group(f"{dataset.title} ({count:,} image{'' if count == 1 else 's'})", rows))
    return [Column("Method"), *(Column(METRICS[name].title, f"×{scale}") for scale, name in slots)], groups


def quality_table(run: Run) -> Table:
    forms = {name: METRICS[name].form for name in run.metrics}
    columns, groups = mean_scores(run, [model.label for model in run.models if model.ranked], forms)
    gains = " and ".join(METRICS[name].heading for name in forms if not METRICS[name].lower_is_better)
    errors = " and ".join(METRICS[name].heading for name in forms if METRICS[name].lower_is_better)
    title = f"Mean {gains}" + (f", with {errors} (lower is better)" if errors else "")
    caption, groups = f"{MARKING} {protocol_sentence(run)}", [group for group in groups if group.rows]
    return Table("quality", title, caption, columns, groups, notes=left_out_notes(run))


def _breakdown(run: Run, cases: list[Case], heading: str, means: dict[str, list[float]]) -> tuple[list[Column], Group]:
    rows = [[Cell(name), *(number(value, ".2f") for value in values)] for name, values in means.items()]
    for row in rows:
        mark_best(row[1:])
    return [Column(heading), *(Column(run.model(case.model).title) for case in cases)], Group("", rows)


def breakdown_tables(run: Run) -> list[Table]:
    """Mean PSNR by class, and by band."""
    tables, means = [], Means(run)
    for dataset in run.datasets:
        for scale in run.scales:
            if not (cases := ranked_cases(run, dataset.label, scale)):
                continue
            members = defaultdict(list)
            for place in means.counted(dataset.label, scale):
                members[image_class(dataset.images[place]) or "(none)"].append(place)
            by_class = {
                f"{name} ({len(places)})": [means.of(case, "psnr", places) for case in cases]
                for name, places in members.items()
            }
            bands = [metric for metric in cases[0].scores if metric.startswith("psnr_band")]
            by_band = {band.removeprefix("psnr_band"): [means.of(case, band) for case in cases] for band in bands}
            for kind, heading, rows in (("class", "Class (images)", by_class), ("band", "Band", by_band)):
                if len(rows) > 1:
                    columns, group = _breakdown(run, cases, heading, rows)
                    title = f"Mean PSNR (dB) by {kind}: {dataset.title}, ×{scale}"
                    caption = f"The means in a row cover the same images. {MARKING} {protocol_sentence(run)}"
                    tables.append(Table(table_name(kind, run, dataset, scale), title, caption, columns, [group]))
    return tables


def extremes_tables(run: Run) -> list[Table]:
    tables, means = [], Means(run)
    for dataset in run.datasets:
        groups = []
        for scale in run.scales:
            rows = []
            for case in ranked_cases(run, dataset.label, scale):
                psnr, places = case.scores["psnr"], means.counted(dataset.label, scale)
                extremes = (pick(places, key=psnr.__getitem__) for pick in (max, min))
                ends = [(Cell(dataset.images[place]), number(psnr[place], ".2f")) for place in extremes]
                rows.append([model_cell(run, case.model), *ends[0], *ends[1]])
            groups += [Group(f"×{scale}", rows)] if rows else []
        columns = [Column("Method"), *(Column(title, end) for end in ("Best", "Worst") for title in ("Image", "PSNR"))]
        name, title = table_name("extremes", run, dataset), f"Each model's best and worst image: {dataset.title}"
        tables += [Table(name, title, protocol_sentence(run), columns, groups, "Scale")] if groups else []
    return tables
