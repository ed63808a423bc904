"""Write a run's report, tables and figures."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from mfcn.bench.results import PICTURES_FOLDER, Figure, Run, results_path
from mfcn.reports.collection import Tables, score_rows
from mfcn.reports.figures.crops import crops_of, draw_crops, figure_title, read_pixels
from mfcn.reports.figures.style import COLUMN_INCHES, PAGE_INCHES, render
from mfcn.reports.figures.tradeoff import draw_tradeoff, plotted_cases
from mfcn.reports.page import Exhibit, render_page
from mfcn.reports.tables import formats
from mfcn.reports.tables.cost import timing_environments
from mfcn.support.files import csv_text, write_file
from mfcn.support.ownership import REPORT_MARK

REPORT_FILE = "report.html"
Files = dict[str, str | bytes]


def _picture_names(figure: Figure) -> list[str]:
    return [] if figure.missing else [figure.overview, figure.reference, *(panel.picture for panel in figure.panels)]


def gather_pictures(run: Run, sources: Sequence[Path], folder: Path) -> None:
    """Copy the figures' pictures from the runs that `run` was made from."""
    for name in {name for figure in run.figures for name in _picture_names(figure)}:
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


def _exhibit(run: Run, figure: Figure, pictures: Path, files: Files) -> Exhibit:
    title = figure_title(run, figure)
    if figure.missing or not all((pictures / name).exists() for name in _picture_names(figure)):
        return Exhibit(title, figure, [], figure.missing or "Its pictures were not kept with these results.")
    crops = crops_of(run, figure, pictures)
    stem = re.sub("[^a-z0-9]+", "-", f"{figure.title[-60:]} x{figure.scale}".lower()).strip("-")
    while f"figures/{stem}.png" in files:
        stem += "-again"
    draw = partial(draw_crops, title, figure, read_pixels(pictures / figure.overview), crops)
    files |= {f"figures/{stem}.{form}": made for form, made in render(partial(draw, PAGE_INCHES), "png", "pdf").items()}
    files[f"figures/{stem}-column.pdf"] = render(partial(draw, COLUMN_INCHES), "pdf")["pdf"]
    return Exhibit(title, figure, crops, None)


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
    pictures = folder / PICTURES_FOLDER
    files = {"scores.csv": csv_text(score_rows(run)), **_table_files(tables)}
    exhibits = [_exhibit(run, figure, pictures, files) for figure in run.figures]
    plot = None
    if (environments := timing_environments(run)) and (cases := plotted_cases(run, environments[0])):
        drawn = render(partial(draw_tradeoff, run, cases, tables.comparisons), "png", "pdf", "svg")
        plot = drawn.pop("svg")
        files |= {f"figures/quality-runtime.{form}": content for form, content in drawn.items()}
    files[REPORT_FILE] = render_page(run, tables, exhibits, pictures, plot)
    _write(folder, files)
    return folder / REPORT_FILE
