"""Who won: the answers that a report opens with, and the ranking behind them."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np

from mfcn.bench.extremes import HARM_DB, bicubic_case, worst_harm
from mfcn.bench.results import Case, Condition, Run, Timing
from mfcn.bench.statistics import Statistics
from mfcn.reports.tables.breakdown import classes
from mfcn.reports.tables.comparisons import noise_rule
from mfcn.reports.tables.cost import cost_cells, fastest_timing, milliseconds, timing_environments
from mfcn.reports.tables.quality import mean_cell
from mfcn.reports.tables.table import Cell, Column, Group, Table, mark_best, number
from mfcn.reports.tables.wording import (
    MARKING,
    condition_title,
    exhibit_key,
    left_out_notes,
    model_cell,
    pair_notes,
    protocol_sentence,
    training_text,
)
from mfcn.support.errors import listing

MARGIN_DB = 0.1  # within which the fastest method is named
MOST_NAMED = 4


@dataclass
class Standing:
    """The ranked methods under one condition."""

    condition: Condition
    cases: list[Case]  # the best first
    psnr: dict[str, float]  # by label
    level: list[Case]  # within noise of the best
    timings: dict[str, Timing]  # on the fastest engine, of those that were timed alike
    over_bicubic: dict[str, np.ndarray]  # on each image that counts; empty without bicubic

    @classmethod
    def all_of(cls, statistics: Statistics) -> list[Self]:
        run, means, standings = statistics.run, statistics.means, []
        environments = timing_environments(run)[:1]
        for condition in run.conditions:
            psnr = {case.model: means.of(case, "psnr") for case in run.ranked_cases(condition)}
            if not (cases := sorted(run.ranked_cases(condition), key=lambda case: -psnr[case.model])):
                continue
            against_best = (statistics.pairs(condition, "psnr").get((case.model, cases[0].model)) for case in cases)
            level = [found.case for found in against_best if found and found.within_noise]
            timings = {c.model: fastest_timing(c) for c in cases if c.timing and c.timing.environment in environments}
            gains = {}
            if (bicubic := bicubic_case(run, condition)) and np.isfinite(floor := means.values(bicubic, "psnr")).all():
                gains = {case.model: means.values(case, "psnr") - floor for case in cases if case is not bicubic}
            standings.append(cls(condition, cases, psnr, level, timings, gains))
        return standings

    def behind(self, label: str) -> float:
        best = self.psnr[self.cases[0].model]
        return 0 if self.psnr[label] == best else self.psnr[label] - best


def _titles(run: Run, labels: list[str]) -> str:
    return listing([run.model(label).title for label in labels], MOST_NAMED)


def _fastest_near(run: Run, standing: Standing) -> Cell:
    near = {label: timing for label, timing in standing.timings.items() if standing.behind(label) >= -MARGIN_DB}
    if not near:
        return Cell("none of those timed" if standing.timings else "")
    label = min(near, key=lambda each: near[each].latency)
    gap = f", {number(standing.behind(label), '+.2f').text} dB" if standing.behind(label) <= -0.005 else ""
    return Cell(f"{run.model(label).title} ({milliseconds(near[label]).text} ms{gap})")


def _below_bicubic(statistics: Statistics, standing: Standing) -> Cell:
    run, gains, condition = statistics.run, standing.over_bicubic, standing.condition
    if not gains:
        return Cell("")
    overall, by_class = [label for label, each in gains.items() if each.mean() < 0], defaultdict(list)
    for name, places in classes(statistics.means, condition).items():
        for label in (label for label, each in gains.items() if label not in overall and each[places].mean() < 0):
            by_class[name].append(label)
    parts = [f"{_titles(run, overall)} overall"] if overall else []
    if by_class:
        parts.append(listing([f"{_titles(run, labels)} on class {name}" for name, labels in by_class.items()], 2))
    cases = [case for case in standing.cases if case.model in gains]
    if (harm := next(worst_harm(statistics.means, cases), None)) is None:
        return Cell("; ".join(parts) or "none")
    image, worst = harm
    lead = "worst" if parts else "on single images, worst"
    parts.append(f"{lead}: {run.model(worst.model).title} on {image} ({number(worst.difference, '.2f').text} dB)")
    return Cell("; ".join(parts), link=exhibit_key(condition, image))


def findings_table(statistics: Statistics, standings: list[Standing]) -> Table:
    run = statistics.run
    rows = [
        [
            Cell(condition_title(run, each.condition)),
            Cell(f"{run.model(best := each.cases[0].model).title} ({number(each.psnr[best], '.2f').text} dB)", rank=1),
            Cell(_titles(run, [case.model for case in each.level]) or "none"),
            _fastest_near(run, each),
            _below_bicubic(statistics, each),
        ]
        for each in standings
    ]
    titles = ("Set", "Best", "Within noise of it", f"Fastest within {MARGIN_DB} dB", "Below bicubic")
    caption = f"By mean PSNR. {noise_rule(run)} {protocol_sentence(run)}"
    groups = [Group("", rows)] if rows else []
    return Table("findings", "What was found", caption, list(map(Column, titles)), groups).without_empty_columns()


def headlines(run: Run, standings: list[Standing]) -> list[str]:
    """The result in a sentence, and one more for each of the user's own models."""
    if not (contests := [each for each in standings if len(each.cases) > 1]):
        return []
    (winner, count), *others = Counter(each.cases[0].model for each in contests).most_common()
    clear = sum(not each.level for each in contests if each.cases[0].model == winner)
    if len(contests) == 1:
        sentence = f"{run.model(winner).title} has the highest mean PSNR, {'' if clear else 'not '}by more than noise."
    else:
        sentence = f"{run.model(winner).title} has the highest mean PSNR in {count} of {len(contests)} comparisons"
        sentence += f", by more than noise in {clear or 'none'}"
        sentence += "".join(f"; {run.model(label).title} in {wins}" for label, wins in others) + "."
    sentences = [sentence]
    for model in [model for model in run.models if not model.builtin][:MOST_NAMED]:
        places = [(rank, each) for each in contests for rank, c in enumerate(each.cases, 1) if c.model == model.label]
        if places:
            ranks = " to ".join(map(str, sorted({min(rank for rank, _ in places), max(rank for rank, _ in places)})))
            sentences.append(f"{model.title} is in place {ranks} of {max(len(each.cases) for _, each in places)}.")
    return sentences


def _ranking_row(statistics: Statistics, standing: Standing, case: Case) -> list[Cell]:
    run, label, gains = statistics.run, case.model, standing.over_bicubic.get(case.model)
    name, is_best = model_cell(run, label), case is standing.cases[0]
    name.text += f" (MTF {case.told_mtf:g})" if case.told_mtf else ""
    timed = (case.timing, standing.timings[label]) if label in standing.timings else (None, None)
    return [
        name,
        *(mean_cell(statistics.means, case, metric) for metric in ("psnr", "ssim")),
        number(standing.behind(label), "z.3f"),
        Cell("best" if is_best else "within noise" if any(case is each for each in standing.level) else "behind"),
        number(None if gains is None else int((gains < -HARM_DB).sum()), "d"),
        *(milliseconds(timing) if timing else Cell("") for timing in timed),
        *cost_cells(case),
        Cell(training_text(run, label)),
    ]


def ranking_table(statistics: Statistics, standings: list[Standing]) -> Table:
    run, groups = statistics.run, []
    for standing in standings:
        rows = [_ranking_row(statistics, standing, case) for case in standing.cases]
        for column, is_cost in ((1, False), (2, False), (6, True), (7, True)):
            mark_best((row[column] for row in rows), lowest=is_cost)
        groups.append(Group(condition_title(run, standing.condition), rows))
    columns = [
        *map(Column, ("Method", "PSNR", "SSIM")),
        *(Column(title, "Against the best") for title in ("Δ dB", "Verdict")),
        Column("Harmed"),
        *(Column(title, "Time (ms)") for title in ("Unfused", "Fastest")),
        *map(Column, ("Params (k)", "MACs (G)", "Trained on")),
    ]
    timed = "".join(f" Times are for one image on {each.device}." for each in timing_environments(run)[:1])
    caption = (
        f"Harmed counts the images more than {HARM_DB} dB below bicubic. MACs are for an output of 256×256.{timed} "
        f"{MARKING} {protocol_sentence(run)}"
    )
    notes = [*pair_notes(run), *left_out_notes(statistics.means)]
    return Table(
        "ranking", "Quality and cost, best first", caption, columns, groups, "Set", notes
    ).without_empty_columns()
