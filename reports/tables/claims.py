"""What the MFCN paper states, beside what this run measured."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np

from mfcn.bench.means import Means
from mfcn.bench.results import Run
from mfcn.bench.sources.zoo import SCALES
from mfcn.bench.statistics import interval
from mfcn.reports.tables.comparisons import SCOPE, interval_cell
from mfcn.reports.tables.cost import timing_environments
from mfcn.reports.tables.quality import ABLATION, ranked_cases
from mfcn.reports.tables.table import Cell, Column, Group, Table, number, protocol_sentence

BOTH = ("resisc45", "ucmerced")
LEADS = (
    ("Table 1", "mfcn-a", "psnr", 0.08, BOTH[:1]),
    ("Table 1", "mfcn-b", "psnr", 0.03, BOTH[:1]),
    ("Table 2", "vdsr", "psnr", 0.57, BOTH),
    ("Table 2", "drrn", "psnr", 0.42, BOTH),
    ("Table 2", "symrcn", "psnr", 0.14, BOTH),
    ("Table 2", "vdsr", "ssim", 0.0327, BOTH),
    ("Table 2", "drrn", "ssim", 0.0213, BOTH),
    ("Table 2", "symrcn", "ssim", 0.0022, BOTH),
)
SEVEN = ("bicubic", "srcnn", "fsrcnn", "vdsr", "drrn", "symrcn", "mfcn")
Row = list[Cell]


def _row(claim: str, stated: str, measured: str, holds: bool) -> Row:
    return [Cell(claim), Cell(stated), Cell(measured), Cell(""), Cell("agrees" if holds else "contradicted")]


def _gaps(run: Run, rival: str, metric: str, datasets: Sequence[str]) -> np.ndarray | None:
    """MFCN's lead on each image, averaged over the scales."""
    gaps = []
    for dataset in datasets:
        cases = [run.scored(dataset, scale, model) for model in ("mfcn", rival) for scale in SCALES]
        if not all(cases):
            return None
        ours, theirs = np.array([case.scores[metric] for case in cases if case]).reshape(2, len(SCALES), -1)
        places = sorted(set.intersection(*(set(Means(run).counted(dataset, scale)) for scale in SCALES)))
        gaps.append((ours[:, places] - theirs[:, places]).mean(0))
    joined = np.concatenate(gaps)
    return joined[np.isfinite(joined)]


def _lead_rows(run: Run) -> Iterator[tuple[str, Row]]:
    for place, rival, metric, stated, datasets in LEADS:
        if (gaps := _gaps(run, rival, metric, datasets)) is None:
            continue
        low, high = interval(gaps)
        verdicts = {
            "contradicted": high < 0,
            "within noise of no lead": low <= 0,
            "a smaller lead": high < stated,
            "a larger lead": low > stated,
            "agrees": True,
        }
        form, unit = ("+.3f", "PSNR (dB)") if metric == "psnr" else ("+.4f", "SSIM")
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


def _lowest_rows(run: Run) -> Iterator[tuple[str, Row]]:
    fields = [[c for c in ranked_cases(run, data, s) if c.model in SEVEN] for data in BOTH for s in SCALES]
    if all(len(cases) == len(SEVEN) for cases in fields):
        means = Means(run)
        lowest = [min(cases, key=lambda c: means.of(c, m)).model for cases in fields for m in ("psnr", "ssim")]
        count = lowest.count("bicubic")
        yield "Table 2", _row("Bicubic is lowest", "always", f"{count} of {len(lowest)} means", count == len(lowest))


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
    ours, theirs = (run.scored("ucmerced", 4, model) for model in ("mfcn", "symrcn"))
    if ours and theirs and "airplane/airplane94" in (images := run.dataset("ucmerced").images):
        index = images.index("airplane/airplane94")
        gap = theirs.scores["psnr"][index] - ours.scores["psnr"][index]
        claim = "SymRCN against MFCN on Airplane94 ×4"
        yield "Figure 7", _row(claim, "slightly above", f"{number(gap, '+.3f').text} dB", gap > 0)


def claims_table(run: Run) -> Table | None:
    claimed = (model for model in run.models if model.label in (*SEVEN, *ABLATION))
    are_bundled = all(model.builtin == model.label and not model.ensemble for model in claimed)
    if run.suite not in ("paper", "ablation") or run.protocol.name != "y" or not are_bundled:
        return None
    groups: dict[str, Group] = {}
    for rows in (_lead_rows, _lowest_rows, _time_rows, _figure_rows):
        for place, row in rows(run):
            groups.setdefault(place, Group(f"The paper's {place}", [])).rows.append(row)
    columns = [Column(title) for title in ("Claim", "The paper", "Measured", "95% interval", "Verdict")]
    caption = (
        "Leads are averaged over the scales and the claim's data sets, paired by image, with uncorrected bootstrap "
        f"intervals. {SCOPE} The paper's splits, weights and code are not public, and it timed Caffe on a Tesla "
        f"K20c, so a difference here does not show an error there. {protocol_sentence(run)}"
    )
    return Table("claims", "The paper's claims", caption, columns, [*groups.values()], "Place") if groups else None
