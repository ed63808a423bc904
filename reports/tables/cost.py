"""Tables of runtime and of training budgets."""

import math
from collections import Counter, defaultdict

import numpy as np

from mfcn.bench.results import Case, Environment, Run, Timing
from mfcn.reports.tables.table import Cell, Column, Group, Table, mark_best, number
from mfcn.reports.tables.wording import MARKING, model_cell, protocol_sentence, training_text

APART = "Other models were timed in another environment, and cannot be ranked with these."


def timing_environments(run: Run) -> list[Environment]:
    """The one with the most cases first."""
    return [env for env, _ in Counter(case.timing.environment for case in run.cases if case.timing).most_common()]


def _scaled(value: float | None, unit: float, form: str) -> Cell:
    return number(None if value is None else value / unit, form)


def cost_cells(case: Case, output_pixels: int = 256**2) -> list[Cell]:
    """Thousands of parameters, and billions of multiply-adds for an output of `output_pixels`."""
    return [_scaled(case.parameters, 1e3, ",.0f"), _scaled(case.multiply_adds, 1e9 / output_pixels, ",.2f")]


def fastest_timing(case: Case) -> Timing:
    return min(case.timings, key=lambda each: each.latency)


def milliseconds(timing: Timing) -> Cell:
    return number(timing.latency * 1e3, ".2f" if timing.latency < 0.01 else ",.1f")


def _runtime_row(run: Run, case: Case) -> list[Cell]:
    timing = case.timing
    assert timing
    fastest = fastest_timing(case)
    first, third = np.percentile(timing.latencies, [25, 75]).tolist()
    return [
        model_cell(run, case.model),
        milliseconds(timing),
        number((third - first) * 1e3, ".2f"),
        number(len(timing.latencies), "d"),
        number(timing.images_per_second, ",.1f" if timing.images_per_second >= 10 else ".2f"),
        number(timing.batch, "d"),
        _scaled(timing.peak_bytes, 1e6, ",.0f"),
        *cost_cells(case, math.prod(timing.input_size) * case.scale**2),
        milliseconds(fastest),
        Cell(fastest.environment.engine.split()[-1] if case.fastest else ""),
    ]


def runtime_tables(run: Run) -> list[Table]:
    """One table for each environment: times from different ones are never ranked together."""
    columns = [
        Column("Method"),
        *(Column(title, "Latency at batch 1") for title in ("Median (ms)", "IQR (ms)", "Samples")),
        *(Column(title, "Throughput") for title in ("Images/s", "Batch")),
        *(Column(title, "Cost") for title in ("Memory (MB)", "Params (k)", "MACs (G)")),
        *(Column(title, "Fastest engine") for title in ("ms", "Name")),
    ]
    tables, environments = [], timing_environments(run)
    for index, environment in enumerate(environments):
        alike: dict[tuple[int, int, int], dict[str, Case]] = defaultdict(dict)
        for case in run.cases:
            if case.timing and case.timing.environment == environment:
                alike[case.scale, *case.timing.input_size].setdefault(case.model, case)
        groups = []
        for (scale, width, height), cases in sorted(alike.items()):
            rows = [_runtime_row(run, case) for case in cases.values()]
            mark_best((row[1] for row in rows), lowest=True)
            mark_best(row[4] for row in rows)
            groups.append(Group(f"×{scale}, from {width}×{height}", rows))
        caption = (
            f"On {environment}. One image of the data's commonest size, from input to output on the device with "
            f"colour handling, after a warm-up. Only the first columns compare like with like. {MARKING} "
            f"{protocol_sentence(run)}"
        )
        notes = [APART] if len(environments) > 1 else []
        name = f"runtime-{index + 1}" if index else "runtime"
        tables.append(Table(name, "Runtime", caption, columns, groups, "Input", notes))
    return tables


def models_table(run: Run) -> Table:
    rows = []
    for model in run.models:
        budgets = dict.fromkeys(str(case.budget) for case in run.cases if case.model == model.label and case.budget)
        counts = {len(case.seeds) for case in run.cases if case.model == model.label and case.seeds}
        unknown = ("the authors' own" if model.training_data else "none") if model.builtin else "not recorded"
        budget = (" / ".join(budgets) or unknown) + "".join(f"; {count} seeds" for count in counts)
        source = "; ".join(filter(None, [model.citation, model.origin]))
        rows.append([model_cell(run, model.label), Cell(source), Cell(budget), Cell(training_text(run, model.label))])
    columns = [Column("Method"), Column("Source"), Column("Training budget"), Column("Trained on")]
    caption = f"A comparison is fair only between equal budgets. {protocol_sentence(run)}"
    return Table("models", "Models", caption, columns, [Group("", rows)])
