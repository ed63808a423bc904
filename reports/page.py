"""The self-contained `report.html`."""

import math
from pathlib import Path
from typing import Any

import jinja2

from mfcn.bench.results import Run
from mfcn.bench.statistics import least_images
from mfcn.reports.collection import Tables
from mfcn.reports.embedding import Pictures, comparison_data, data_uri, drawing_data, exhibit_data
from mfcn.reports.figures.crops import ERROR_COLOURS, FULL_ERROR, context_of, draw_crops, page_grid
from mfcn.reports.figures.drawing import FRAME_COLOUR, PAGE_INCHES, PNG_DPI, POINTS_PER_INCH, to_pdf
from mfcn.reports.figures.exhibits import Exhibit
from mfcn.reports.paper import table_numbers
from mfcn.reports.tables.comparisons import SCOPE, noise_rule
from mfcn.reports.tables.cost import timing_environments
from mfcn.reports.tables.ranking import headlines
from mfcn.reports.tables.wording import budget_caution, condition_title, exhibit_key, protocol_sentence
from mfcn.support.errors import listing

PAGE_PIXELS = 1_600_000  # shared among the windows of the figures' panels
Files = dict[str, str | bytes]  # by their paths in the run's folder


def cautions(run: Run) -> list[str]:
    """What a reader must know before trusting a number."""
    found = []
    for case in run.cases:
        who = f"{case.model} on {case.dataset}"
        found += [f"{who}: {notice}" for notice in case.notices]
        if case.seen:
            found.append(f"{who}: the model was trained on {len(case.seen)} of these images ({listing(case.seen, 3)}).")
    absent = {model.label for model in run.models if model.ranked} - {case.model for case in run.cases}
    found += [f"{label} exists at none of this run's scales." for label in sorted(absent)]
    for dataset in run.datasets:
        found += [f"{dataset.label}: {notice}" for notice in dataset.notices]
        for scale, pairs in dataset.pairs.items():
            place = f"{dataset.label} ×{scale}"
            if pairs.needs_aligning:
                found.append(
                    f"{place}: a shift or gain in the pairs can decide the ranking; pass --align. Found: {pairs}."
                )
            if pairs.unmeasured:
                how = "corrected by the medians" if pairs.aligned else "scored as they are"
                found.append(f"{place}: flat or unlike their pair, and {how}: {listing(pairs.unmeasured, 3)}.")
    return list(dict.fromkeys(found))


def _too_few_images(run: Run) -> list[str]:
    least = least_images(sum(model.ranked for model in run.models))
    counts = ((dataset.title, len(dataset.images) - len(dataset.copies)) for dataset in run.datasets)
    return [
        f"{title} has {count} different images. For this many methods the test needs at least {least}, so even a "
        "large lead counts as within noise."
        for title, count in counts
        if count < least
    ]


def _keyed(exhibits: dict[str, Exhibit]) -> dict[str, tuple[str, Exhibit]]:
    """By key: the name of its files, and what the page may hold of it. Links lead to an image's loss or win."""
    panels = sum(len(each.layers) for each in exhibits.values() if not each.figure.findings)
    side, keys = math.isqrt(PAGE_PIXELS // max(panels, 1)), dict[str, str]()
    for stem, exhibit in sorted(exhibits.items(), key=lambda item: not item[1].figure.findings):
        key = exhibit_key(exhibit.figure.condition, exhibit.figure.image)
        keys[stem] = stem if key in keys.values() else key
    return {keys[stem]: (stem, exhibit.for_page(side)) for stem, exhibit in exhibits.items()}


def _figure_downloads(stem: str, exhibit: Exhibit, pictures: Pictures) -> dict[str, Any]:
    """Drawn again from what the page may hold."""
    downloads: dict[str, Any] = {}
    for errors in (False, True) if exhibit.figure.ground_truth else (False,):
        drawing, name = draw_crops(exhibit, PAGE_INCHES, errors=errors), f"{stem}-errors" if errors else stem
        downloads[f"{name}.pdf"] = {"address": data_uri(to_pdf(drawing), "application/pdf")}
        downloads[f"{name}.png"] = {"drawing": drawing_data(drawing, pictures)}
    return downloads


def render_page(run: Run, tables: Tables, exhibits: dict[str, Exhibit], files: Files) -> str:
    """The page as text. `exhibits` are by the names of their files, and `files` are the tables and plots as written."""
    statistics, pictures, keyed = tables.statistics, Pictures(), _keyed(exhibits)
    viewable = {key: exhibit for key, (_, exhibit) in keyed.items() if not exhibit.missing}
    figures = {key: each for key, each in keyed.items() if not each[1].figure.findings}
    downloads = {Path(path).name: {"text": text} for path, text in files.items() if path.startswith("tables/")}
    plot = {form: files.get(f"figures/quality-runtime.{form}") for form in ("png", "pdf")}
    if isinstance(plot["pdf"], bytes):
        downloads["quality-runtime.pdf"] = {"address": data_uri(plot["pdf"], "application/pdf")}
    for stem, exhibit in (each for each in figures.values() if not each[1].missing):
        downloads |= _figure_downloads(stem, exhibit, pictures)
    comparisons = [comparison_data(statistics, standing, set(viewable)) for standing in tables.standings]
    data = {
        "models": [model.model_dump(include={"label", "title"}) for model in run.models],
        "baseline": statistics.baseline,
        "comparisons": comparisons,
        "exhibits": [exhibit_data(statistics, exhibit, key, pictures) for key, exhibit in viewable.items()],
        "downloads": downloads,
        "errors": {"colours": ERROR_COLOURS.tolist(), "full": FULL_ERROR},
        "drawing": {"zoom": PNG_DPI / POINTS_PER_INCH, "frame": FRAME_COLOUR},
    }
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return templates.get_template("report.html").render(
        run=run,
        tables=tables,
        data=data,
        figures=figures,
        viewable=viewable,
        pictures=pictures,
        can_compare=any(each["pairs"] for each in comparisons),
        plot=data_uri(plot["png"]) if isinstance(plot["png"], bytes) else None,
        headlines=headlines(run, tables.standings),
        cautions=cautions(run),
        budget_caution=budget_caution(run),
        too_few_images=_too_few_images(run),
        scored_on=list(dict.fromkeys(env for case in run.cases for env in case.environments)),
        timed_on=timing_environments(run),
        protocol=protocol_sentence(run),
        rule=noise_rule(run),
        scope=SCOPE,
        numbers=table_numbers(run),
        condition_title=condition_title,
        context_of=context_of,
        page_grid=page_grid,
    )
