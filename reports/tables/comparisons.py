"""Paired statistics as tables and in plain words."""

from collections import defaultdict

from mfcn.bench.metrics import Metric
from mfcn.bench.results import Run
from mfcn.bench.statistics import Comparison, Statistics
from mfcn.reports.tables.table import Cell, Column, Group, Table, number
from mfcn.reports.tables.wording import left_out_notes, model_cell, protocol_sentence, table_name, training_note, under

RULE = (
    "A difference is within noise unless both hold: the 95% bootstrap interval of its mean excludes 0, and Wilcoxon's "
    "signed-rank test gives p < 0.05 after Holm's correction for all pairs of methods on that set. The two can "
    "disagree, as when a method wins most images narrowly and loses a few badly."
)
SEEDS_RULE = "Where a model has several seeds, the difference must also exceed Student's 95% margin for them."
SCOPE = (
    "This covers the choice of test images, taken as independent, and the training seed only where a model has several."
)
PARTS = ("Δ", "95% interval", "p", "Verdict")


def noise_rule(run: Run) -> str:
    """What makes a difference more than noise, as far as it applies to `run`."""
    return f"{RULE} {SEEDS_RULE}" if any(case.seeds for case in run.cases) else RULE


def interval_cell(low: float, high: float, form: str) -> Cell:
    return Cell(f"{number(low, form).text} to {number(high, form).text}")


def p_cell(p: float) -> Cell:
    return Cell("<0.001", p) if p < 0.001 else number(p, ".3f")


def difference_form(metric: Metric) -> str:
    """With its sign, and at least three decimals."""
    return "+" + metric.form.replace(".2f", ".3f")


def _cells(comparison: Comparison | None, metric: Metric) -> list[Cell]:
    if comparison is None:
        return [Cell("") for _ in PARTS]
    form, is_ahead = difference_form(metric), (comparison.difference > 0) != metric.lower_is_better
    return [
        number(comparison.difference, form),
        interval_cell(comparison.low, comparison.high, form),
        p_cell(comparison.p_corrected),
        Cell("within noise" if comparison.within_noise else "better" if is_ahead else "worse"),
    ]


def _tables(statistics: Statistics, *names: str) -> list[Table]:
    run, base = statistics.run, statistics.baseline
    metrics, title = list(map(run.metric, names)), run.model(base).title
    columns = [Column("Method"), Column("Wins", metrics[0].heading)]
    columns += [Column(part, metric.heading) for metric in metrics for part in PARTS]
    caption = (
        f"Δ is the method's score less {title}'s, paired by image. Wins is the share of images on which the method "
        f"is ahead. {noise_rule(run)} {SCOPE} {protocol_sentence(run)}"
    )
    rows: dict[str, dict[str, list[list[Cell]]]] = defaultdict(lambda: defaultdict(list))
    for found in statistics.against(base, names[0]):
        condition, model = found.case.condition, found.case.model
        parts = (_cells(statistics.pairs(condition, name).get((model, base)), run.metric(name)) for name in names)
        row = [model_cell(run, model), number(found.wins, ".0%"), *(cell for cells in parts for cell in cells)]
        rows[condition.dataset][f"×{condition.scale}{under(run, condition.degradation)}"].append(row)
    notes = [*left_out_notes(statistics.means), *training_note(run, [m.label for m in run.models if m.ranked])]
    of_metrics = " and ".join(metric.title for metric in metrics)
    return [
        Table(
            table_name(
                "paired" if names[0] == "psnr" else f"paired-{names[0].encode('ascii', 'ignore').decode()}", run, label
            ),
            f"Each method against {title} in {of_metrics}: {run.dataset(label).title}",
            caption,
            columns,
            [Group(*group) for group in groups.items()],
            "Scale",
            notes,
        )
        for label, groups in rows.items()
    ]


def paired_tables(statistics: Statistics) -> list[Table]:
    """For each data set, two metrics to a table, which is what fits a page."""
    metrics = statistics.run.metrics
    return [table for start in range(0, len(metrics), 2) for table in _tables(statistics, *metrics[start : start + 2])]
