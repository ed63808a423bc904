"""The self-contained `report.html`."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np
from PIL import Image

from mfcn.bench.results import Figure, Run
from mfcn.reports.collection import Tables
from mfcn.reports.figures.crops import Crop, page_grid
from mfcn.reports.paper import table_numbers
from mfcn.reports.tables.comparisons import SCOPE
from mfcn.reports.tables.cost import timing_environments
from mfcn.support.errors import listing


@dataclass
class Exhibit:
    title: str
    figure: Figure
    crops: list[Crop]
    missing: str | None


def data_uri(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _pixels_uri(pixels: np.ndarray) -> str:
    Image.fromarray(pixels).save(out := io.BytesIO(), "PNG", compress_level=3)
    return data_uri(out.getvalue())


def cautions(run: Run) -> list[str]:
    """What a reader must know before trusting a number."""
    found = []
    for case in run.cases:
        who = f"{case.model} on {case.dataset}"
        found += [f"{who}: {notice}" for notice in case.notices]
        if case.seen:
            found.append(f"{who}: the model was trained on {len(case.seen)} of these images ({listing(case.seen, 3)}).")
    absent = {model.label for model in run.models} - {case.model for case in run.cases}
    found += [f"{label} exists at none of this run's scales." for label in sorted(absent)]
    found += [f"{dataset.label}: {notice}" for dataset in run.datasets for notice in dataset.notices]
    return list(dict.fromkeys(found))


def render_page(run: Run, tables: Tables, exhibits: list[Exhibit], pictures: Path, plot: bytes | None) -> str:
    """The page as text. `pictures` is the folder of the exhibits' pixels, and `plot` an SVG."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters |= {"pixels": _pixels_uri, "stored": lambda name: data_uri((pictures / name).read_bytes())}
    return templates.get_template("report.html").render(
        run=run,
        tables=tables,
        exhibits=exhibits,
        plot=plot and data_uri(plot, "svg+xml"),
        cautions=cautions(run),
        scored_on=list(dict.fromkeys(env for case in run.cases for env in case.environments)),
        timed_on=timing_environments(run),
        scope=SCOPE,
        numbers=table_numbers(run),
        page_grid=page_grid,
    )
