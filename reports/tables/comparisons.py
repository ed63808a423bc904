"""Paired statistics as tables and in plain words."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Self

from mfcn.bench.metrics import METRICS
from mfcn.bench.results import Run
from mfcn.bench.statistics import CONFIDENCE, Comparison, compare, default_baseline
from mfcn.reports.tables.quality import table_name
from mfcn.reports.tables.table import Cell, Column, Group, Table, left_out_notes, model_cell, number, protocol_sentence

SCOPE = "This covers the choice of test images, taken as independent, and not the choice of training seed."
PARTS = ("Δ", "95% interval", "p", "Verdict")


def interval_cell(low: float, high: float, form: str) -> Cell:
    return Cell(f"{number(low, form).text} to {number(high, form).text}")


def _verdict(comparison: Comparison) -> str:
    is_ahead = (comparison.difference > 0) != METRICS[comparison.metric].lower_is_better
    return "within noise" if comparison.within_noise else "better" if is_ahead else "worse"


def difference_form(metric: str) -> str:
    """With its sign, and at least three decimals."""
    return "+" + METRICS[metric].form.replace(".2f", ".3f")


def _cells(comparison: Comparison | None) -> list[Cell]:
    if comparison is None:
        return [Cell("") for _ in PARTS]
    p, form = comparison.p_corrected, difference_form(comparison.metric)
    return [
        number(comparison.difference, form),
        interval_cell(comparison.low, comparison.high, form),
        Cell("<0.001", p) if p < 0.001 else number(p, ".3f"),
        Cell(_verdict(comparison)),
    ]


@dataclass
class Comparisons:
    run: Run
    baseline: str
    by_metric: dict[str, list[Comparison]]

    @classmethod
    def of(cls, run: Run) -> Self:
        baseline = default_baseline(run)
        return cls(run, baseline, {metric: compare(run, baseline, metric) for metric in run.metrics})

    @property
    def psnr(self) -> list[Comparison]:
        return self.by_metric["psnr"]

    def tables(self) -> list[Table]:
        """For each data set, two metrics to a table, which is what fits a page."""
        metrics = self.run.metrics
        return [table for start in range(0, len(metrics), 2) for table in self._tables(*metrics[start : start + 2])]

    def _tables(self, first: str, *others: str) -> list[Table]:
        run, base = self.run, self.run.model(self.baseline).title
        beside = [{comparison.case.key: comparison for comparison in self.by_metric[metric]} for metric in others]
        columns = [Column("Method"), Column("Wins", METRICS[first].heading)]
        columns += [Column(title, METRICS[metric].heading) for metric in (first, *others) for title in PARTS]
        caption = (
            f"Δ is the method's score less {base}'s, paired by image, with a bootstrap interval. p is Wilcoxon's "
            f"signed-rank test, Holm-corrected for the run's {len(self.psnr)} comparisons of each metric. Wins is "
            f"the share of images on which the method is ahead. {SCOPE} {protocol_sentence(run)}"
        )
        tables = []
        for dataset in run.datasets:
            rows = defaultdict(list)
            for found in (found for found in self.by_metric[first] if found.case.dataset == dataset.label):
                lead = [model_cell(run, found.case.model), number(found.wins, ".0%")]
                more = [cell for other in beside for cell in _cells(other.get(found.case.key))]
                rows[found.case.scale].append(lead + _cells(found) + more)
            if groups := [Group(f"×{scale}", rows[scale]) for scale in sorted(rows)]:
                name = table_name("paired" if first == "psnr" else f"paired-{first}", run, dataset)
                title = f"Each method against {base}: {dataset.title}"
                tables.append(Table(name, title, caption, columns, groups, "Scale", left_out_notes(run)))
        return tables

    @property
    def least_images(self) -> int:
        """With fewer, even a win on every image cannot pass the corrected test."""
        return math.floor(math.log2(2 * max(len(self.psnr), 1) / (1 - CONFIDENCE))) + 1

    def sentences(self) -> list[tuple[str, str]]:
        """For each data set and scale: where the baseline stands in PSNR."""
        run = self.run
        phrases = {"worse": "is ahead of", "within noise": "is within noise of", "better": "is behind"}
        names: dict[tuple[str, int], dict[str, list[str]]] = defaultdict(lambda: {verdict: [] for verdict in phrases})
        for found in self.psnr:
            names[found.case.dataset, found.case.scale][_verdict(found)].append(run.model(found.case.model).title)
        return [
            (
                f"{run.dataset(dataset).title} ×{scale}",
                f"{run.model(self.baseline).title} "
                + "; ".join(f"{phrases[verdict]} {', '.join(titles)}" for verdict, titles in by.items() if titles),
            )
            for (dataset, scale), by in names.items()
        ]
