"""Write a run's report, tables and figures."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from mfcn.bench.results import PICTURES_FOLDER, UNNAMED_DEGRADATIONS, Run, results_path
from mfcn.reports.collection import Tables, score_rows
from mfcn.reports.figures.crops import draw_crops
from mfcn.reports.figures.drawing import COLUMN_INCHES, PAGE_INCHES, Drawing, to_pdf, to_png
from mfcn.reports.figures.exhibits import Exhibit, exhibit_of, picture_names
from mfcn.reports.page import Files, render_page
from mfcn.reports.tables import formats
from mfcn.reports.tables.cost import timing_environments
from mfcn.support.files import csv_text, write_file
from mfcn.support.ownership import REPORT_MARK
from mfcn.support.threads import map_ahead

REPORT_FILE = "report.html"


def gather_pictures(run: Run, sources: Sequence[Path], folder: Path) -> None:
    """Copy the figures' pictures from the runs that `run` was made from."""
    for name in {name for figure in run.figures for name in picture_names(figure)}:
        places = (results_path(source).parent / PICTURES_FOLDER / name for source in sources)
        target = folder / PICTURES_FOLDER / name
        if not target.exists() and (found := next((place for place in places if place.exists()), None)):
            write_file(target, found.read_bytes())


def _table_files(tables: Tables) -> Files:
    files: Files = {"tables/all.tex": formats.latex_document(tables)}
    for table in tables:
        for suffix, form in (("tex", formats.to_latex), ("md", formats.to_markdown), ("csv", formats.to_csv)):
            files[f"tables/{table.name}.{suffix}"] = form(table)
    return files


def _exhibits(run: Run, pictures: Path) -> dict[str, Exhibit]:
    """By the names of their files. A loss or win that has lost its pictures is passed over."""
    exhibits = {}
    for exhibit in map_ahead(lambda figure: exhibit_of(run, figure, pictures), run.figures, ahead=8, threads=2):
        figure = exhibit.figure
        under = "" if figure.degradation in UNNAMED_DEGRADATIONS else figure.degradation
        stem = re.sub("[^a-z0-9]+", "-", f"{figure.title[-60:]} x{figure.scale} {under}".lower()).strip("-")
        while stem in exhibits:
            stem += "-again"
        if not exhibit.missing or not figure.findings:
            exhibits[stem] = exhibit
    return exhibits


def _drawings(exhibits: dict[str, Exhibit], inches: float) -> dict[str, Drawing]:
    drawn = {stem: each for stem, each in exhibits.items() if not each.missing and not each.figure.findings}
    errors = {stem: each for stem, each in drawn.items() if each.figure.ground_truth}
    return {stem: draw_crops(each, inches) for stem, each in drawn.items()} | {
        f"{stem}-errors": draw_crops(each, inches, errors=True) for stem, each in errors.items()
    }


def _plot_files(tables: Tables) -> Files:
    if not (environments := timing_environments(tables.statistics.run)):
        return {}
    from mfcn.reports.figures.style import render  # matplotlib is slow to import
    from mfcn.reports.figures.tradeoff import draw_tradeoff, plotted_cases

    cases = plotted_cases(tables.statistics, environments[0])
    drawn = render(partial(draw_tradeoff, tables.statistics, cases), "png", "pdf") if cases else {}
    return {f"figures/quality-runtime.{form}": content for form, content in drawn.items()}


def _write(folder: Path, files: Files) -> None:
    listed = folder / REPORT_MARK  # so that stale files can be removed without touching the user's own
    before = listed.read_text().split() if listed.exists() else []
    for name, content in files.items():
        write_file(folder / name, content)
    for name in set(before) - set(files):
        if re.fullmatch(r"(tables|figures)/[\w.-]+", name):
            (folder / name).unlink(missing_ok=True)
    write_file(listed, "\n".join(files))


def render_run(run: Run, tables: Tables, folder: Path) -> Path:
    """Write `tables`, the figures and the page of `run` into `folder`, and return the page's path."""
    exhibits = _exhibits(run, folder / PICTURES_FOLDER)
    wide, narrow = (_drawings(exhibits, inches) for inches in (PAGE_INCHES, COLUMN_INCHES))
    with ThreadPoolExecutor(1) as beside:  # compressing leaves Python free for the rest
        pngs = {f"figures/{stem}.png": beside.submit(to_png, drawing) for stem, drawing in wide.items()}
        files = {"scores.csv": csv_text(score_rows(run)), **_table_files(tables), **_plot_files(tables)}
        files |= {f"figures/{stem}.pdf": to_pdf(drawing) for stem, drawing in wide.items()}
        files |= {f"figures/{stem}-column.pdf": to_pdf(drawing) for stem, drawing in narrow.items()}
        files[REPORT_FILE] = render_page(run, tables, exhibits, files)
        files |= {name: made.result() for name, made in pngs.items()}
    _write(folder, files)
    return folder / REPORT_FILE
