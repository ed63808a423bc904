"""Quality against runtime."""

import math

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from mfcn.bench.means import Means
from mfcn.bench.results import Case, Environment, Run
from mfcn.reports.figures.style import COLUMN_INCHES, PAGE_INCHES, settable
from mfcn.reports.tables.comparisons import Comparisons

COLOURS = ("#7a7a7a", "#e69f00", "#56b4e9", "#009e73", "#cc79a7", "#0072b2", "#d55e00", "#000000", "#8c6d1f")
MARKERS = "osv^DPX*<>h"


def plotted_cases(run: Run, environment: Environment) -> list[Case]:
    timed = (case for case in run.cases if case.timing and case.timing.environment == environment)
    means = Means(run)
    return [case for case in timed if math.isfinite(means.of(case, "psnr"))]


def draw_tradeoff(run: Run, cases: list[Case], comparisons: Comparisons) -> Figure:
    """A panel for each data set and scale of `cases`, with intervals from `comparisons`."""
    datasets, scales = list(dict.fromkeys(case.dataset for case in cases)), sorted({case.scale for case in cases})
    labels = [model.label for model in run.models if any(case.model == model.label for case in cases)]
    width, per_line = (COLUMN_INCHES, 3) if len(scales) == 1 else (PAGE_INCHES, 8)
    legend = 0.15 * math.ceil(len(labels) / per_line) + 0.1
    height = 2.0 * len(datasets) + legend
    figure = Figure(figsize=(width, height))
    margins = {"left": 0.55 / width, "right": 1 - 0.1 / width, "bottom": 0.4 / height}
    layout = margins | {"top": 1 - (legend + 0.2) / height, "wspace": 0.26, "hspace": 0.38}
    grid = figure.subplots(len(datasets), len(scales), squeeze=False, sharex=True, gridspec_kw=layout)
    paired = {found.case.key: found for found in comparisons.psnr if math.isfinite(found.high)}
    handles, times = {}, [case.timing.latency for case in cases if case.timing]
    means = Means(run)
    for case in cases:
        assert case.timing
        axes, index = grid[datasets.index(case.dataset), scales.index(case.scale)], labels.index(case.model)
        x, y, colour = case.timing.latency * 1e3, means.of(case, "psnr"), COLOURS[index % len(COLOURS)]
        if found := paired.get(case.key):
            ends = [y + end - found.difference for end in (found.low, found.high)]
            axes.plot([x, x], ends, color=colour, linewidth=0.8)
        elif case.model == comparisons.baseline:
            axes.axhline(y, color=colour, linewidth=0.6, linestyle="--")
        (handles[case.model],) = axes.plot(x, y, MARKERS[index % len(MARKERS)], color=colour, markersize=4.5)
    for row, dataset in zip(grid, datasets, strict=True):
        row[0].set_ylabel("PSNR (dB)")
        for axes, scale in zip(row, scales, strict=True):
            axes.set(xscale="log", axisbelow=True)
            axes.set_title(settable(f"{run.dataset(dataset).title} ×{scale}"), fontsize=7.5, y=1)
            axes.xaxis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_locator=NullLocator())
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if max(times) < 100 * min(times) else (1,)))
            axes.yaxis.set_major_locator(MaxNLocator(5))
            axes.tick_params(labelbottom=True)
            axes.grid()
    for axes in grid[-1]:
        axes.set_xlabel("Latency (ms)")
    titles = [settable(run.model(label).title) for label in labels]
    figure.legend(
        [handles[label] for label in labels],
        titles,
        loc="upper center",
        ncols=per_line,
        frameon=False,
        columnspacing=1,
        handletextpad=0,
    )
    return figure
