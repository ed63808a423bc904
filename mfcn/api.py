"""The Python interface, which the command line calls too. Heavy libraries are imported on use."""

import functools
import html
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mfcn.bench.experiment import ANY_SCALE, ModelSpec, plan_experiment
from mfcn.bench.folder import holding_run_folder, require_all_included
from mfcn.bench.means import Means
from mfcn.bench.merge import merge_runs
from mfcn.bench.results import Run, read_run, results_path
from mfcn.bench.sources.zoo import DEFAULT_MODEL
from mfcn.support.errors import InputError, choose
from mfcn.support.files import code_fingerprint, digest, require_new, write_file
from mfcn.support.ownership import CURVE_SUFFIX, exclusive, exclusive_folder
from mfcn.support.progress import notice

if TYPE_CHECKING:
    import pandas as pd

    from mfcn.bench.sources.loading import Loaded
    from mfcn.bench.training.job import Job
    from mfcn.bench.training.progress import Log
    from mfcn.reports.tables.collection import Tables
    from mfcn.scenes.upscaler import Upscaler

Place = str | PathLike[str]
ModelName = str | Path | dict[str, Any]


@dataclass(repr=False)
class Results:
    """A run, with its numbers as DataFrames. In a notebook it displays as its report."""

    run: Run
    folder: Path

    @functools.cached_property
    def _tables(self) -> "Tables":
        from mfcn.reports.tables.collection import Tables

        return Tables.of(self.run)

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def failures(self) -> list[str]:
        return self.run.problems

    @property
    def scores(self) -> "pd.DataFrame":
        """One row for each image of each case."""
        from mfcn.reports.tables.collection import score_rows

        heading, *rows = score_rows(self.run)
        return _frame(rows, heading)

    @property
    def summary(self) -> "pd.DataFrame":
        """One row for each case: its means and cost."""
        means = Means(self.run)
        return _frame(
            {
                **case.model_dump(include={"dataset", "scale", "model", "status"}),
                **{metric: means.of(case, metric) for metric in case.scores},
                "latency_ms": case.timing.latency * 1e3 if case.timing else None,
                "parameters": case.parameters,
                "fastest_latency_ms": case.timings[-1].latency * 1e3 if case.timing else None,
            }
            for case in self.run.cases
        )

    def compare(self, baseline: str | None = None, metric: str = "psnr") -> "pd.DataFrame":
        """Each model against `baseline`, paired by image."""
        from mfcn.bench.statistics import compare, default_baseline

        label = choose("baseline", baseline or default_baseline(self.run), [model.label for model in self.run.models])
        return _frame(
            dict(zip(("dataset", "scale", "model"), found.case.key, strict=True))
            | {key: value for key, value in vars(found).items() if key != "case"}
            | {"within_noise": found.within_noise}
            for found in compare(self.run, label, choose("metric", metric, ("psnr", "ssim")))
        )

    @property
    def tables(self) -> "dict[str, pd.DataFrame]":
        from mfcn.reports.tables.formats import flat_headings, flat_rows

        return {table.name: _frame(flat_rows(table), flat_headings(table)) for table in self._tables}

    def latex(self, table: str = "quality") -> str:
        from mfcn.reports.tables.formats import to_latex

        named = {table.name: table for table in self._tables}
        return to_latex(named[choose("table", table, named)])

    def render(self) -> Path:
        """Write the report, tables and figures into the run's folder."""
        from mfcn.reports.render import render_run

        with exclusive_folder(self.folder):
            return render_run(self.run, self._tables, self.folder)

    def __repr__(self) -> str:
        return f"<Results of {len(self.run.cases)} cases in {self.folder}>"

    def _repr_html_(self) -> str:
        if not self.report.exists():
            return self.summary.to_html()
        page = html.escape(self.report.read_text("utf-8"))
        return f'<iframe srcdoc="{page}" sandbox="allow-scripts" style="width:100%;height:800px;border:0"></iframe>'


def _frame(rows: Any, columns: Sequence[Any] | None = None) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(list(rows), columns=None if columns is None else list(columns))


def benchmark(experiment: Place | None = None, **options: Any) -> Results:
    """Run an experiment file, under `options`, which are that file's keys. Renders the report."""
    planned = plan_experiment(Path(experiment) if experiment else None, **options)
    from mfcn.bench.running.runner import run_experiment

    assert planned.out
    with holding_run_folder(planned.out):
        results = Results(run_experiment(planned, planned.out), planned.out)
        results.render()
    return results


def open_run(*runs: Place, out: Place | None = None, baseline: str | None = None, overwrite: bool = False) -> Results:
    """A finished run, or several merged. With `out`, the result is saved there as a run of its own."""
    paths = [Path(run) for run in runs]
    if not paths or (len(paths) > 1 and out is None):
        raise InputError("Name one run, or several and a folder (--out) for their merger.")
    run = merge_runs([read_run(path) for path in paths])
    if baseline:
        run.baseline = choose("baseline", baseline, [model.label for model in run.models])
    if out is None:
        return Results(run, results_path(paths[0]).parent)
    from mfcn.reports.render import gather_pictures

    folder = Path(out)
    with holding_run_folder(folder):
        if not overwrite:
            require_all_included(folder, run)
        run.save(folder)
        gather_pictures(run, paths, folder)
    return Results(run, folder)


def _spec(model: ModelName, scale: int) -> ModelSpec:
    if scale not in ANY_SCALE:
        raise InputError(f"The scale must be a whole number from {min(ANY_SCALE)} to {max(ANY_SCALE)}, not {scale!r}.")
    return ModelSpec.parse(model)


def load(
    model: ModelName = DEFAULT_MODEL,
    scale: int = 2,
    *,
    device: str | None = None,
    precision: str = "fp32",
    tile: int | None = None,
) -> "Upscaler":
    """A callable that enlarges arrays. `model` is a name, a source, or an experiment file's model entry."""
    from mfcn.bench.sources.loading import require_source

    loaded = require_source(_spec(model, scale), scale)
    if loaded.surroundings:
        _examine(loaded, scale, device)
    return _upscaler(loaded, scale, device, precision, tile)


def _examine(loaded: "Loaded", scale: int, device: str | None) -> list[float]:
    from mfcn.bench.sources.probe import examine
    from mfcn.engines.runtime import Runtime

    return examine(loaded.model(scale, Runtime.choose(device, engine="eager")))


def _upscaler(loaded: "Loaded", scale: int, device: str | None, precision: str, tile: int | None) -> "Upscaler":
    from mfcn.engines.runtime import Runtime
    from mfcn.scenes.upscaler import Upscaler

    return Upscaler(loaded.model(scale, Runtime.choose(device, precision)), tile)


def upscale(
    source: Place,
    target: Place,
    model: ModelName = DEFAULT_MODEL,
    scale: int = 2,
    *,
    tile: int | None = None,
    cog: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    precision: str = "fp32",
    ray: str | None = None,
) -> Path:
    """Enlarge a file, or every image in a folder."""
    source, target = Path(source), Path(target)
    if not source.exists():
        raise InputError(f"{source} is not there.")
    if source.is_file():
        target = target / source.name if target.is_dir() else target
        if ray:
            raise InputError("--ray spreads the files of a folder; one file runs on one machine.")
        if target.exists() and target.samefile(source):
            raise InputError(f"{target} is the input, which is never overwritten.")
        with exclusive(target):
            require_new(target, overwrite)
            load(model, scale, device=device, precision=precision, tile=tile).file(source, target, cog=cog)
        return target

    from mfcn.bench.sources.loading import require_source
    from mfcn.scenes.folder import do_job, upscale_folder

    spec = _spec(model, scale)
    loaded = require_source(spec, scale)
    settings = digest(loaded.fingerprint, code_fingerprint(), scale, precision, tile)
    signature = _examine(loaded, scale, "cpu" if ray else device)
    if ray:
        from mfcn.bench.running.cluster import connect, upscale_jobs

        with connect(ray):
            spread = functools.partial(upscale_jobs, device, precision, (spec, loaded.fingerprint, scale, tile))
            upscale_folder(source, target, settings, signature, spread, cog, overwrite)
    else:
        work = functools.partial(do_job, _upscaler(loaded, scale, device, precision, tile))
        upscale_folder(source, target, settings, signature, lambda jobs: map(work, jobs), cog, overwrite)
    return target


def export(model: ModelName, scale: int, out: Place, *, overwrite: bool = False) -> float:
    """Write a model as ONNX, and return its largest difference from torch, as a share of the pixel range."""
    from mfcn.engines.export import export_onnx

    with exclusive(Path(out)):
        require_new(Path(out), overwrite)
        return export_onnx(load(model, scale, device="cpu").model, Path(out))


def train(model: Place, scale: int | Sequence[int | str], out: Place, **options: Any) -> "pd.DataFrame":
    """Train a model, write its checkpoint, log and curve, and return the log. `options` are `mfcn train`'s."""
    from mfcn.bench.training.job import Job

    return _frame(_run_training(Job.parse({"model": str(model), "scales": scale, "out": Path(out), **options})))


def train_zoo(folder: Place, budget: str = "full", **options: Any) -> None:
    """Train every built-in network at one budget, skipping those that `folder` has."""
    from mfcn.bench.training.zoo import zoo_jobs

    for job in zoo_jobs(Path(folder), budget, **options):
        _run_training(job)


def _run_training(job: "Job") -> "Log":
    from mfcn.bench.training.trainer import run_job
    from mfcn.reports.figures.style import render
    from mfcn.reports.figures.training import draw_training

    if log := run_job(job):
        curve = render(functools.partial(draw_training, job.out.stem, log), "png")["png"]
        write_file(job.out.with_suffix(CURVE_SUFFIX), curve)
        notice(f"Wrote {job.out}, with its log and curve beside it.")
    return log
