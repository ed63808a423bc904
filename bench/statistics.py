"""Paired comparisons of models over the images of a data set."""

from dataclasses import dataclass

import numpy as np

from mfcn.bench.means import Means
from mfcn.bench.metrics import METRICS
from mfcn.bench.results import Case, Run

CONFIDENCE = 0.95
RESAMPLES = 4999
RESAMPLED_VALUES_AT_ONCE = 1 << 22


@dataclass
class Comparison:
    """A model's scores less the baseline's, on the images that count."""

    case: Case
    metric: str
    images: int
    difference: float
    low: float
    high: float
    wins: float  # the share of images on which the model is ahead; a tie counts half
    p: float
    p_corrected: float = 1.0

    @property
    def within_noise(self) -> bool:
        return self.p_corrected >= 1 - CONFIDENCE or self.low <= 0 <= self.high


def default_baseline(run: Run) -> str:
    """The chosen model, else the user's first own model, else MFCN, else the last."""
    scored = {case.model for case in run.cases if case.status == "ok"}
    models = [model for model in run.models if model.ranked and model.label in scored] or run.models
    own = [model.label for model in models if not model.builtin]
    mfcn = [model.label for model in models if model.builtin == "mfcn"]
    return run.baseline or (*own, *mfcn, models[-1].label)[0]


def paired_differences(case: Case, baseline: Case, metric: str, places: list[int]) -> np.ndarray:
    """`case` less `baseline` in `metric`, at those of `places` where both are finite."""
    ours, theirs = np.take(case.scores[metric], places), np.take(baseline.scores[metric], places)
    finite = np.isfinite(ours) & np.isfinite(theirs)
    return ours[finite] - theirs[finite]


def interval(differences: np.ndarray) -> tuple[float, float]:
    """The percentile bootstrap interval of the mean, from a fixed seed."""
    from scipy import stats

    if len(differences) < 2:
        return -np.inf, np.inf
    low, high = stats.bootstrap(
        (differences,),
        np.mean,
        n_resamples=RESAMPLES,
        batch=max(RESAMPLED_VALUES_AT_ONCE // len(differences), 1),
        confidence_level=CONFIDENCE,
        method="percentile",
        rng=0,
    ).confidence_interval
    return float(low), float(high)


def signed_rank_p(differences: np.ndarray) -> float:
    """Wilcoxon's two-sided test that `differences` centre on zero."""
    from scipy import stats

    unequal = differences[differences != 0]
    return float(stats.wilcoxon(unequal).pvalue) if len(unequal) else 1.0


def holm(p_values: list[float]) -> list[float]:
    """`p_values` corrected as one family, by Holm's method."""
    ascending = np.maximum.accumulate(np.sort(p_values) * np.arange(len(p_values), 0, -1)).clip(max=1)
    return ascending[np.argsort(np.argsort(p_values))].tolist()


def compare(run: Run, baseline: str, metric: str) -> list[Comparison]:
    """Every ranked model against `baseline`, corrected as one family over all data sets and scales."""
    comparisons, means = [], Means(run)
    for case in run.cases:
        base = run.scored(case.dataset, case.scale, baseline)
        is_rival = case is not base and run.model(case.model).ranked
        if not (base and is_rival and metric in case.scores and metric in base.scores):
            continue
        gaps = paired_differences(case, base, metric, means.counted(case.dataset, case.scale))
        if len(gaps):
            wins = float(np.mean(np.sign(-gaps if METRICS[metric].lower_is_better else gaps) + 1) / 2)
            summary = (float(gaps.mean()), *interval(gaps), wins, signed_rank_p(gaps))
            comparisons.append(Comparison(case, metric, len(gaps), *summary))
    for comparison, p in zip(comparisons, holm([c.p for c in comparisons]) if comparisons else [], strict=True):
        comparison.p_corrected = p
    return comparisons
