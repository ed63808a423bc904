"""All that is particular to the MFCN paper: its ablation, its tables' numbers, and its claims beside ours."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from statistics import fmean

import numpy as np

from mfcn.bench.means import Means
from mfcn.bench.repeats import stored_repeats
from mfcn.bench.results import Condition, Run
from mfcn.bench.statistics import interval
from mfcn.reports.tables.comparisons import difference_form, interval_cell
from mfcn.reports.tables.cost import timing_environments
from mfcn.reports.tables.quality import mean_scores
from mfcn.reports.tables.table import Cell, Column, Group, Table, number
from mfcn.reports.tables.wording import MARKING, left_out_notes, protocol_sentence
from mfcn.support.specs import USUAL_SCALES

ABLATION = ("mfcn-a", "mfcn-b", "mfcn")
BOTH = ("resisc45", "ucmerced")
LEADS = (
    ("Table 1", "mfcn-a", "psnr", 0.08, BOTH[:1]),
    ("Table 1", "mfcn-b", "psnr", 0.03, BOTH[:1]),
    ("Table 2", "vdsr", "psnr", 0.57, BOTH),
    ("Table 2", "vdsr@authors", "psnr", 0.57, BOTH),
    ("Table 2", "drrn", "psnr", 0.42, BOTH),
    ("Table 2", "symrcn", "psnr", 0.14, BOTH),
    ("Table 2", "vdsr", "ssim", 0.0327, BOTH),
    ("Table 2", "vdsr@authors", "ssim", 0.0327, BOTH),
    ("Table 2", "drrn", "ssim", 0.0213, BOTH),
    ("Table 2", "symrcn", "ssim", 0.0022, BOTH),
)
SEVEN = ("bicubic", "srcnn", "fsrcnn", "vdsr", "drrn", "symrcn", "mfcn")
AUTHORS = ("srcnn@authors", "fsrcnn@authors", "vdsr@authors")
CONDITIONS = [Condition(dataset, scale) for dataset in BOTH for scale in USUAL_SCALES]
AIRPLANE = "airplane/airplane94"
Row = list[Cell]


def _row(claim: str, stated: str, measured: str, holds: bool, may_be_luck: bool = False) -> Row:
    verdict = "within the seeds' spread" if may_be_luck else "agrees" if holds else "contradicted"
    return [Cell(claim), Cell(stated), Cell(measured), Cell(""), Cell(verdict)]


def _seed_margin(models: Sequence[str], metric: str, datasets: Sequence[str]) -> float:
    """Of the difference between two `models`. Bicubic and the authors' weights had no seed of ours."""
    return stored_repeats().margin(metric, datasets, sum(model not in ("bicubic", *AUTHORS) for model in models))


def _widened(gaps: np.ndarray, margin: float) -> tuple[float, float]:
    """The interval of their mean, with the independent `margin` for seeds added in quadrature."""
    mean, (low, high) = float(gaps.mean()), interval(gaps)
    return mean - math.hypot(mean - low, margin), mean + math.hypot(high - mean, margin)


def _gaps(run: Run, rival: str, metric: str, datasets: Sequence[str]) -> np.ndarray | None:
    """MFCN's lead on each image, averaged over the scales."""
    gaps = []
    for dataset in datasets:
        cases = [run.scored(Condition(dataset, scale), model) for model in ("mfcn", rival) for scale in USUAL_SCALES]
        if not all(cases):
            return None
        ours, theirs = np.array([case.scores[metric] for case in cases if case]).reshape(2, len(USUAL_SCALES), -1)
        places = reduce(np.intersect1d, (Means(run).counted(Condition(dataset, scale)) for scale in USUAL_SCALES))
        gaps.append((ours[:, places] - theirs[:, places]).mean(0))
    joined = np.concatenate(gaps)
    return joined[np.isfinite(joined)]


def _lead_rows(run: Run) -> Iterator[tuple[str, Row]]:
    for place, rival, metric, stated, datasets in LEADS:
        if (gaps := _gaps(run, rival, metric, datasets)) is None:
            continue
        low, high = _widened(gaps, _seed_margin(("mfcn", rival), metric, datasets))
        verdicts = {
            "contradicted": high < 0,
            "within noise of no lead": low <= 0,
            "a smaller lead": high < stated,
            "a larger lead": low > stated,
            "agrees": True,
        }
        form, unit = difference_form(run.metric(metric)), run.metric(metric).heading
        yield (
            place,
            [
                Cell(f"MFCN's lead over {run.model(rival).title} in {unit}"),
                Cell(f"{stated:+g}"),
                number(float(gaps.mean()), form),
                interval_cell(low, high, form),
                Cell(next(verdict for verdict, applies in verdicts.items() if applies)),
            ],
        )


def _leads(means: Means, claimed: str, rivals: Sequence[str]) -> Iterator[list[tuple[float, float]]]:
    """For each mean of the paper's Table 2: the lead of `claimed` over each rival, and the seeds' margin of that."""
    for condition, metric in product(CONDITIONS, ("psnr", "ssim")):
        cases = (means.run.scored(condition, model) for model in (claimed, *rivals))
        scores = {case.model: means.of(case, metric) for case in cases if case}
        yield [
            (scores[claimed] - scores[rival], _seed_margin((claimed, rival), metric, [condition.dataset]))
            for rival in rivals
            if rival != claimed
        ]


def _extreme_rows(run: Run) -> Iterator[tuple[str, Row]]:
    """Against baselines that were trained like MFCN, and against their authors' weights."""
    means = Means(run)
    for claimed, sign, claim in (("bicubic", -1, "Bicubic is lowest"), ("mfcn", 1, "MFCN is highest")):
        for rivals, among in ((SEVEN, ""), (AUTHORS, " beside authors' weights")):
            if not all(run.scored(condition, model) for condition in CONDITIONS for model in (claimed, *rivals)):
                continue
            fields = list(_leads(means, claimed, rivals))
            count = sum(all(sign * lead >= 0 for lead, _ in field) for field in fields)
            is_clear = all(sign * lead > margin for field in fields for lead, margin in field)
            is_refuted = any(sign * lead < -margin for field in fields for lead, margin in field)
            measured = f"{count} of {len(fields)} means"
            yield "Table 2", _row(claim + among, "always", measured, is_clear, not (is_clear or is_refuted))


def _time_rows(run: Run) -> Iterator[tuple[str, Row]]:
    environments = timing_environments(run)[:1]
    timed = [(c.model, c.timing.latency) for c in run.cases if c.timing and c.timing.environment in environments]
    if set(SEVEN) <= {model for model, _ in timed}:
        mean = {name: fmean(seconds for model, seconds in timed if model == name) for name in SEVEN}
        slowest = sorted(SEVEN, key=lambda name: -mean[name])[:2]
        told = ", ".join(run.model(name).title for name in slowest)
        yield "Table 3", _row("The two slowest", "SRCNN, DRRN", told, set(slowest) == {"srcnn", "drrn"})
        ratio = mean["mfcn"] / mean["symrcn"]
        yield "Table 3", _row("MFCN's time over SymRCN's", "slightly more", f"{ratio:.2f}×", 1 < ratio < 1.5)


def _figure_rows(run: Run) -> Iterator[tuple[str, Row]]:
    ours, theirs = (run.scored(Condition("ucmerced", 4), model) for model in ("mfcn", "symrcn"))
    if ours and theirs and AIRPLANE in (images := run.dataset("ucmerced").images):
        index = images.index(AIRPLANE)
        gap = theirs.scores["psnr"][index] - ours.scores["psnr"][index]
        claim = "SymRCN against MFCN on Airplane94 ×4"
        may_be_luck = abs(gap) <= stored_repeats().margin("psnr", ["ucmerced"], image=AIRPLANE)
        yield "Figure 7", _row(claim, "slightly above", f"{number(gap, '+.3f').text} dB", gap > 0, may_be_luck)


def ablation_table(means: Means) -> Table | None:
    run = means.run
    if not set(ABLATION) <= {model.label for model in run.models if model.builtin == model.label}:
        return None
    columns, groups = mean_scores(means, list(ABLATION), {"psnr": ".3f", "ssim": ".4f"})
    groups = [group for group in groups if len(group.rows) == len(ABLATION)]
    caption = (
        "Each block fuses its first and last unit (a), all three units (b), or those and its input (c, the full "
        f"MFCN). {MARKING} {protocol_sentence(run)}"
    )
    title = "Ablation of MFCN's path structure"
    return Table("ablation", title, caption, columns, groups, notes=left_out_notes(means)) if groups else None


def table_numbers(run: Run) -> dict[str, str]:
    """By a table's name, what the paper calls it; empty unless the run has one of the paper's suites."""
    suites = {run.suite, *run.merged_suites}
    numbers = {"ablation": "Table 1"} if suites & {"paper", "ablation"} else {}
    return numbers | {"quality": "Table 2", "runtime": "Table 3"} if "paper" in suites else numbers


def claims_table(run: Run) -> Table | None:
    claimed = (model for model in run.models if model.label in (*SEVEN, *ABLATION, *AUTHORS))
    are_bundled = all(model.builtin == model.label and not model.ensemble for model in claimed)
    if not table_numbers(run) or run.protocol.name != "y" or not are_bundled:
        return None
    groups: dict[str, Group] = {}
    for rows in (_lead_rows, _extreme_rows, _time_rows, _figure_rows):
        for place, row in rows(run):
            groups.setdefault(place, Group(f"The paper's {place}", [])).rows.append(row)
    columns = [Column(title) for title in ("Claim", "The paper", "Measured", "95% interval", "Verdict")]
    repeats = stored_repeats()
    caption = (
        "Leads are averaged over the scales and the claim's data sets, and paired by image. Their intervals are "
        "uncorrected, and cover both the choice of images, by the bootstrap, and the training seed, by Student's "
        f"margin for the spread of MFCN, its ablations and SymRCN at ×{repeats.scale} after "
        f"{repeats.seeds_budget.steps:,} steps. The paper does not say that it trained its baselines again, so MFCN is "
        "set against ours, trained like it, and against their authors' weights. The paper's splits, weights and code "
        "are not public, and it timed Caffe on a Tesla K20c, so a difference here does not show an error there. "
        f"{protocol_sentence(run)}"
    )
    return Table("claims", "The paper's claims", caption, columns, [*groups.values()], "Place") if groups else None
