"""What tables call a run's models and conditions, and what their captions share."""

import re
from collections import defaultdict

from mfcn.bench.means import Means
from mfcn.bench.repeats import stored_repeats
from mfcn.bench.results import PAIRS, UNNAMED_DEGRADATIONS, Condition, Run
from mfcn.imaging.degradations import Degradation
from mfcn.reports.tables.table import Cell
from mfcn.support.errors import listing
from mfcn.support.files import digest
from mfcn.zoo.weights import PAPERS_IMAGES, find_weights

MOST_NAMED = 12
MARKING = "Best in bold, second best underlined."


def image_class(image: str) -> str:
    return image.rpartition("/")[0]


def table_name(kind: str, run: Run, dataset: str, scale: int | None = None, degradation: str = "bicubic") -> str:
    """Plain ASCII, so that LaTeX can input the file and label the table."""
    labels = [each.label for each in run.datasets]
    plain = dataset if re.fullmatch(r"[a-z][a-z0-9-]*", dataset) else f"{labels.index(dataset) + 1}"
    under = "" if degradation in UNNAMED_DEGRADATIONS else "-" + re.sub(r"\W", "-", degradation.replace("=", ""))
    return f"{kind}-{plain}" + (f"-x{scale}" if scale else "") + under


def exhibit_key(condition: Condition, image: str) -> str:
    """By which tables and the page's address name an image in the viewer."""
    return digest(tuple(condition), image)[:8]


def under(run: Run, degradation: str) -> str:
    """Words to follow a data set's title; none in a run that knows only bicubic."""
    return (
        "" if set(run.degradations) == {"bicubic"} else ", real pairs" if degradation == PAIRS else f", {degradation}"
    )


def condition_title(run: Run, condition: Condition) -> str:
    return f"{run.dataset(condition.dataset).title} ×{condition.scale}{under(run, condition.degradation)}"


def model_cell(run: Run, label: str) -> Cell:
    model = run.model(label)
    is_told = any(case.told_mtf for case in run.cases if case.model == label)
    marks = (
        mark for mark, applies in zip("+§¶", (model.ensemble, model.reconstruction, is_told), strict=True) if applies
    )
    return Cell(model.title.removesuffix("+") if model.ensemble else model.title, marks="".join(marks))


def training_text(run: Run, label: str) -> str:
    model = run.model(label)
    return model.training_data or ("not trained" if model.builtin else "not stated")


def training_note(run: Run, labels: list[str]) -> list[str]:
    """For a table that has no room for a column of it."""
    titles = defaultdict(list)
    for label in labels:
        if run.model(label).training_data:
            titles[training_text(run, label)].append(run.model(label).title)
    return [f"Trained on {text}: {', '.join(names)}." for text, names in titles.items()]


def left_out_notes(means: Means) -> list[str]:
    """Which images no mean covers, and why."""
    run, places = means.run, defaultdict(list)
    for condition in run.conditions:
        dataset, images = run.dataset(condition.dataset), defaultdict(list)
        for place, reason in means.left_out(condition).items():
            images[reason].append(dataset.images[place])
        for reason, names in images.items():
            places[dataset.title, f"as {reason}: {listing(names, MOST_NAMED)}"].append(f"×{condition.scale}")
    return [f"Left out of {title} at {', '.join(dict.fromkeys(at))}, {what}." for (title, what), at in places.items()]


def pair_notes(run: Run) -> list[str]:
    """What was measured of real pairs."""
    found = ((dataset, *each) for dataset in run.datasets for each in dataset.pairs.items())
    return [f"The pairs of {dataset.title} at ×{scale}: {summary}." for dataset, scale, summary in found]


def budget_caution(run: Run) -> str:
    """How far the ranking of the networks that share a budget holds; empty if `run` has none of them."""
    found = (find_weights(model.builtin) for model in run.models if model.builtin)
    if not any(weights.training_data == PAPERS_IMAGES for weights in found if weights):
        return ""
    repeats = stored_repeats()
    bundled, longest, gain = repeats.gain()
    return (
        f"The bundled networks that share a budget have not converged: at ×{repeats.scale}, MFCN gains {gain:.2f} dB "
        f"from {longest.pixels / bundled.pixels:.0f} times the training. Seeds of it and of its closest rivals have a "
        f"standard deviation of {repeats.deviation():.3f} dB."
    )


def protocol_sentence(run: Run) -> str:
    names = [name for name in run.degradations if name != PAIRS]
    titles = [Degradation.parse(name).title for name in names]
    sentence = f"Protocol {run.protocol}: {run.protocol.summary}."
    if len(names) > 1:
        sentence += (
            f" Degradations: {'; '.join(f'{name} is {title}' for name, title in zip(names, titles, strict=True))}."
        )
    elif names:
        sentence += f" Inputs are degraded by {titles[0]}."
    if run.protocol.name == "bands":
        sentence += " Peak: " + ", ".join(f"{data.peak:g} for {data.title}" for data in run.datasets) + "."
    sentence += "".join(f" {run.metric(name).note}" for name in run.metrics if run.metric(name).note)
    if paired := [data.title for data in run.datasets if data.paired]:
        sentence += f" The inputs of {', '.join(paired)} are its own low-resolution images, not degraded ones."
    if scenes := [data.title for data in run.datasets if data.one_scene]:
        sentence += f" The tiles of {', '.join(scenes)} share a scene, so they are not independent."
    if reduced := {env.precision for case in run.cases for env in case.environments} & {"fp16", "bf16"}:
        sentence += f" Computed in {', '.join(sorted(reduced))}."
    if any(case.is_stored for case in run.cases):
        sentence += " The built-in models' scores are those stored with mfcn-bench, for the same pixels."
    return f"{sentence} {budget_caution(run)}".rstrip()
