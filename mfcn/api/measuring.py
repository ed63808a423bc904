"""Measuring models, and reading the results."""

import functools
import html
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mfcn.api import Place
from mfcn.bench.experiment import plan_experiment
from mfcn.bench.folder import holding_run_folder, require_all_included
from mfcn.bench.means import Means
from mfcn.bench.merge import merge_runs
from mfcn.bench.results import Run, read_run, results_path
from mfcn.bench.statistics import Statistics, default_baseline
from mfcn.reports.collection import Tables, score_rows
from mfcn.reports.render import gather_pictures, render_run
from mfcn.reports.tables.formats import flat_headings, flat_rows, to_latex
from mfcn.support.errors import InputError, choose
from mfcn.support.ownership import exclusive_folder

if TYPE_CHECKING:
    from pandas import DataFrame


def _frame(*arguments: Any, **options: Any) -> "DataFrame":
    import pandas as pd  # slow to import, and the commands do without it

    return pd.DataFrame(*arguments, **options)


@dataclass(repr=False)
class Results:
    """A run, with its numbers as DataFrames. In a notebook it displays as its report."""

    run: Run
    folder: Path

    @functools.cached_property
    def _tables(self) -> Tables:
        return Tables.of(self.run)

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def failures(self) -> list[str]:
        return self.run.failures

    @property
    def scores(self) -> "DataFrame":
        """One row for each image of each case."""
        heading, *rows = score_rows(self.run)
        return _frame(rows, columns=heading)

    @property
    def summary(self) -> "DataFrame":
        """One row for each case: its means and cost."""
        means = Means(self.run)
        return _frame(
            {
                **case.model_dump(include={"dataset", "scale", "model", "status"}),
                **{metric: means.of(case, metric) for metric in case.scores},
                "latency_ms": case.timing.latency * 1e3 if case.timing else None,
                "parameters": case.parameters,
                "fastest_latency_ms": case.timings[-1].latency * 1e3 if case.timing else None,
                "degradation": case.degradation,
                "multiply_adds_per_pixel": case.multiply_adds,
                **{
                    f"{metric}_deviation": np.std(means.of_seeds(case, metric), ddof=1)
                    for metric in case.scores
                    if case.seeds
                },
            }
            for case in self.run.cases
        )

    def compare(self, baseline: str | None = None, metric: str = "psnr") -> "DataFrame":
        """Each model less the model labelled `baseline` in `metric`, paired by image."""
        label = choose("baseline", baseline or default_baseline(self.run), [model.label for model in self.run.models])
        statistics = Statistics(self.run.model_copy(update={"baseline": label}))
        return _frame(
            found.case.model_dump(include={"dataset", "scale", "model"})
            | {key: value for key, value in vars(found).items() if key not in ("case", "rival")}
            | {"within_noise": found.within_noise, "degradation": found.case.degradation}
            for found in statistics.against(label, choose("metric", metric, self.run.metrics))
        )

    @property
    def tables(self) -> dict[str, "DataFrame"]:
        return {table.name: _frame(flat_rows(table), columns=flat_headings(table)) for table in self._tables}

    def latex(self, table: str = "quality") -> str:
        """The table whose key in `tables` is `table`, as booktabs LaTeX."""
        named = {table.name: table for table in self._tables}
        return to_latex(named[choose("table", table, named)])

    def render(self) -> Path:
        """Write the report, tables and figures into the run's folder."""
        with exclusive_folder(self.folder):
            return render_run(self.run, self._tables, self.folder)

    def __repr__(self) -> str:
        return f"<Results of {len(self.run.cases)} cases in {self.folder}>"

    def _repr_html_(self) -> str:
        if not self.report.exists():
            return self.summary.to_html()
        page = html.escape(self.report.read_text("utf-8"))
        style = "width:100%;height:800px;border:0"
        return f'<iframe srcdoc="{page}" sandbox="allow-scripts allow-downloads" style="{style}"></iframe>'


def benchmark(experiment: Place | None = None, **options: Any) -> Results:
    """Score and time models, write the report, and return the results.

    Args:
        experiment: An experiment file. Without one, `options` say it all.
        **options: That file's keys, such as `datasets`, `models`, `scales` and `out`. They override it.
    """
    planned = plan_experiment(Path(experiment) if experiment else None, **options)
    from mfcn.bench.running.runner import run_experiment

    assert planned.out
    with holding_run_folder(planned.out):
        results = Results(run_experiment(planned, planned.out), planned.out)
        render_run(results.run, results._tables, results.folder)
    return results


def open_run(*runs: Place, out: Place | None = None, baseline: str | None = None, overwrite: bool = False) -> Results:
    """A finished run, or several merged.

    Args:
        *runs: Run folders or results files.
        out: A folder in which to save the result as a run of its own. Merging needs one.
        baseline: The label of the model that statistics compare against.
        overwrite: Replace other results that `out` holds.
    """
    paths = [Path(run) for run in runs]
    if not paths or (len(paths) > 1 and out is None):
        raise InputError("Name one run, or several and a folder (--out) for their merger.")
    run = merge_runs([read_run(path) for path in paths])
    if baseline:
        run.baseline = choose("baseline", baseline, [model.label for model in run.models])
    if out is None:
        return Results(run, results_path(paths[0]).parent)
    folder = Path(out)
    with holding_run_folder(folder):
        if not overwrite:
            require_all_included(folder, run)
        run.save(folder)
        gather_pictures(run, paths, folder)
    return Results(run, folder)
