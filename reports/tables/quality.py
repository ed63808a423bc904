"""Tables of mean scores."""

import re
from collections import defaultdict

import numpy as np

from mfcn.bench.results import Case, DatasetRecord, Run, finite_mean
from mfcn.reports.tables.table import Cell, Column, Group, Table, mark_best, model_cell, number, protocol_sentence

MARKING = "Best in bold, second best underlined."
ABLATION = ("mfcn-a", "mfcn-b", "mfcn")
METRICS = {
    "psnr": ("PSNR", ".2f"),
    "ssim": ("SSIM", ".4f"),
    "sam": ("SAM°", ".3f"),
    "ergas": ("ERGAS", ".3f"),
    "lpips": ("LPIPS", ".4f"),
}
LOWER_IS_BETTER = ("sam", "ergas", "lpips")


def image_class(image: str) -> str:
    return image.rpartition("/")[0]


def table_name(kind: str, run: Run, dataset: DatasetRecord, scale: int | None = None) -> str:
    """Plain ASCII, so that LaTeX can input the file and label the table."""
    plain = dataset.label if re.fullmatch(r"[a-z][a-z0-9-]*", dataset.label) else f"{run.datasets.index(dataset) + 1}"
    return f"{kind}-{plain}" + (f"-x{scale}" if scale else "")


def ranked_cases(run: Run, dataset: str, scale: int) -> list[Case]:
    cases = (run.scored(dataset, scale, model.label) for model in run.models if model.ranked)
    return [case for case in cases if case]


def _mean_cell(case: Case | None, metric: str, form: str) -> Cell:
    if case is None or case.status != "ok":
        return Cell({"failed": "failed", "pending": "unfinished"}[case.status] if case else "")
    if metric not in case.scores:
        return Cell("")
    cell = number(case.mean(metric), form)
    cell.marks = "†" * bool(case.infinite(metric)) + "‡" * bool(case.seen and metric == "psnr")
    return cell


def _means(run: Run, labels: list[str], metrics: dict[str, tuple[str, str]]) -> tuple[list[Column], list[Group]]:
    slots = [(scale, metric) for scale in run.scales for metric in metrics]
    groups = []
    for dataset in run.datasets:
        rows = [
            [
                model_cell(run, label),
                *(_mean_cell(run.case(dataset.label, s, label), m, metrics[m][1]) for s, m in slots),
            ]
            for label in labels
            if any(run.case(dataset.label, scale, label) for scale in run.scales)
        ]
        for index, (_, metric) in enumerate(slots, 1):
            mark_best((row[index] for row in rows), lowest=metric in LOWER_IS_BETTER)
        count = len(dataset.images)
        groups.append(Group(f"{dataset.title} ({count:,} image{'s' * (count != 1)})", rows))
    return [Column("Method"), *(Column(metrics[metric][0], f"×{scale}") for scale, metric in slots)], groups


def quality_table(run: Run) -> Table:
    present = {metric for case in run.cases for metric in case.scores} | {"psnr", "ssim"}
    metrics = {metric: style for metric, style in METRICS.items() if metric in present}
    columns, groups = _means(run, [model.label for model in run.models if model.ranked], metrics)
    errors = " and ".join(metrics[metric][0] for metric in LOWER_IS_BETTER if metric in metrics)
    title = "Mean PSNR (dB) and SSIM" + (f", with {errors} (lower is better)" if errors else "")
    return Table("quality", title, f"{MARKING} {protocol_sentence(run)}", columns, [g for g in groups if g.rows])


def ablation_table(run: Run) -> Table | None:
    if not set(ABLATION) <= {model.label for model in run.models if model.builtin == model.label}:
        return None
    columns, groups = _means(run, list(ABLATION), {"psnr": ("PSNR", ".3f"), "ssim": METRICS["ssim"]})
    groups = [group for group in groups if len(group.rows) == len(ABLATION)]
    caption = (
        "Each block fuses its first and last unit (a), all three units (b), or those and its input (c, the full "
        f"MFCN). {MARKING} {protocol_sentence(run)}"
    )
    return Table("ablation", "Ablation of MFCN's path structure", caption, columns, groups) if groups else None


def _breakdown(run: Run, cases: list[Case], heading: str, means: dict[str, list[float]]) -> tuple[list[Column], Group]:
    rows = [[Cell(name), *(number(value, ".2f") for value in values)] for name, values in means.items()]
    for row in rows:
        mark_best(row[1:])
    return [Column(heading), *(Column(run.model(case.model).title) for case in cases)], Group("", rows)


def breakdown_tables(run: Run) -> list[Table]:
    """Mean PSNR by class, and by band."""
    tables = []
    for dataset in run.datasets:
        members = defaultdict(list)
        for index, image in enumerate(dataset.images):
            members[image_class(image) or "(none)"].append(index)
        for scale in run.scales:
            if not (cases := ranked_cases(run, dataset.label, scale)):
                continue
            by_class = {
                f"{name} ({len(places)})": [finite_mean([c.scores["psnr"][i] for i in places]) for c in cases]
                for name, places in members.items()
            }
            bands = [metric for metric in cases[0].scores if metric.startswith("psnr_band")]
            by_band = {band.removeprefix("psnr_band"): [case.mean(band) for case in cases] for band in bands}
            for kind, heading, means in (("class", "Class (images)", by_class), ("band", "Band", by_band)):
                if len(means) > 1:
                    columns, group = _breakdown(run, cases, heading, means)
                    title = f"Mean PSNR (dB) by {kind}: {dataset.title}, ×{scale}"
                    caption = f"Means of finite scores. {MARKING} {protocol_sentence(run)}"
                    tables.append(Table(table_name(kind, run, dataset, scale), title, caption, columns, [group]))
    return tables


def extremes_tables(run: Run) -> list[Table]:
    tables = []
    for dataset in run.datasets:
        groups = []
        for scale in run.scales:
            rows = []
            for case in ranked_cases(run, dataset.label, scale):
                psnr = np.array(case.scores["psnr"])
                ends = [
                    (Cell(dataset.images[i]), number(float(psnr[i]), ".2f")) for i in (psnr.argmax(), psnr.argmin())
                ]
                rows.append([model_cell(run, case.model), *ends[0], *ends[1]])
            groups += [Group(f"×{scale}", rows)] if rows else []
        columns = [Column("Method"), *(Column(title, end) for end in ("Best", "Worst") for title in ("Image", "PSNR"))]
        name, title = table_name("extremes", run, dataset), f"Each model's best and worst image: {dataset.title}"
        tables += [Table(name, title, protocol_sentence(run), columns, groups, "Scale")] if groups else []
    return tables
