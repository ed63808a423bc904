"""Every table of a run."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from mfcn.bench.results import Run
from mfcn.reports.paper import ablation_table, claims_table
from mfcn.reports.tables.comparisons import Comparisons
from mfcn.reports.tables.cost import models_table, runtime_tables
from mfcn.reports.tables.quality import breakdown_tables, extremes_tables, image_class, quality_table
from mfcn.reports.tables.table import Table

SCORE_COLUMNS = ["dataset", "scale", "model", "image", "class", "psnr", "ssim"]


@dataclass
class Tables:
    comparisons: Comparisons
    quality: Table
    ablation: Table | None
    claims: Table | None
    runtime: list[Table]
    paired: list[Table]
    details: list[Table]
    models: Table

    @classmethod
    def of(cls, run: Run) -> Self:
        comparisons = Comparisons.of(run)
        headline = (quality_table(run), ablation_table(run), claims_table(run), runtime_tables(run))
        details = breakdown_tables(run) + extremes_tables(run)
        return cls(comparisons, *headline, comparisons.tables(), details, models_table(run))

    def __iter__(self) -> Iterator[Table]:
        every = [self.quality, self.ablation, self.claims, *self.runtime, *self.paired, *self.details, self.models]
        return (table for table in every if table and table.groups)


def score_rows(run: Run) -> Iterator[list[object]]:
    """A heading, then a row for each image of each finished case."""
    others = list(dict.fromkeys(m for case in run.cases for m in case.scores if m not in SCORE_COLUMNS))
    yield [*SCORE_COLUMNS, *others]
    for case in (case for case in run.cases if case.status == "ok"):
        columns = [case.scores.get(metric) for metric in ("psnr", "ssim", *others)]
        for index, image in enumerate(run.dataset(case.dataset).images):
            yield [*case.key, image, image_class(image), *(column[index] if column else None for column in columns)]
