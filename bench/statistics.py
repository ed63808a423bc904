"""Paired comparisons of models over the images of a data set."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from mfcn.bench.means import Means
from mfcn.bench.results import Case, Condition, Run

CONFIDENCE = 0.95
RESAMPLES = 4999
MOST_FOR_EXACT_TEST = 50
RESAMPLED_VALUES_AT_ONCE = 1 << 22


@dataclass
class Comparison:
    """The scores of `case` less those of `rival`, on the images that count."""

    case: Case
    rival: Case
    metric: str
    images: int
    difference: float
    low: float
    high: float
    wins: float  # the share of images on which `case` is ahead; a tie counts half
    p: float
    p_corrected: float
    seed_margin: float  # what the choice of training seeds can explain; 0 where neither has several

    @property
    def doubt(self) -> str | None:
        """Why the difference may be noise, if it may."""
        doubts = {
            "the interval includes 0": self.low <= 0 <= self.high,
            "p is 0.05 or more": self.p_corrected >= 1 - CONFIDENCE,
            "seeds differ as much": abs(self.difference) <= self.seed_margin,
        }
        return next((doubt for doubt, applies in doubts.items() if applies), None)

    @property
    def within_noise(self) -> bool:
        return self.doubt is not None

    def reversed(self) -> "Comparison":
        ends = {"difference": -self.difference, "low": -self.high, "high": -self.low}
        return replace(self, case=self.rival, rival=self.case, wins=1 - self.wins, **ends)  # type: ignore[arg-type]


def default_baseline(run: Run) -> str:
    """The chosen model, else the user's first own model, else MFCN, else the last."""
    scored = {case.model for case in run.cases if case.status == "ok"}
    models = [model for model in run.models if model.ranked and model.label in scored] or run.models
    own = [model.label for model in models if not model.builtin]
    mfcn = [model.label for model in models if model.builtin == "mfcn"]
    return run.baseline or (*own, *mfcn, models[-1].label)[0]


@functools.lru_cache(maxsize=4)
def _draws(count: int, batch: int, size: int) -> np.ndarray:
    """How often each of `count` images is drawn in each of `size` resamples."""
    drawn = np.random.default_rng(batch).integers(count, size=(size, count)) + np.arange(size)[:, None] * count
    return np.bincount(drawn.ravel(), minlength=size * count).reshape(size, count).astype(np.float32)


def _resampled_means(rows: np.ndarray) -> np.ndarray:
    """Rows × resamples, from a fixed seed, with the same images drawn for every row."""
    count, centres = rows.shape[1], rows.mean(1, keepdims=True)
    step, centred = max(RESAMPLED_VALUES_AT_ONCE // count, 1), (rows - centres).astype(np.float32)
    sizes = (min(step, RESAMPLES - start) for start in range(0, RESAMPLES, step))
    return np.hstack([centred @ _draws(count, *batch).T for batch in enumerate(sizes)]) / count + centres


def _ends(resampled: np.ndarray) -> np.ndarray:
    return np.quantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=-1).T


def interval(differences: np.ndarray) -> tuple[float, float]:
    """The percentile bootstrap interval of the mean."""
    if len(differences) < 2:
        return -math.inf, math.inf
    low, high = _ends(_resampled_means(differences[None]))[0]
    return float(low), float(high)


def signed_rank_p(differences: np.ndarray) -> float:
    """Wilcoxon's two-sided test that `differences` centre on zero."""
    unequal = differences[differences != 0]
    if len(unequal) <= MOST_FOR_EXACT_TEST:
        from scipy import stats

        return float(stats.wilcoxon(unequal).pvalue) if len(unequal) else 1.0
    # The normal approximation, which SciPy uses here too. Importing it would take a fifth of a report's time.
    _, places, ties = np.unique(np.abs(unequal), return_inverse=True, return_counts=True)
    ranks = (ties.cumsum() - (ties - 1) / 2)[places]
    return math.erfc(abs(np.sign(unequal) @ ranks) / math.sqrt(2 * (ranks @ ranks)))


def holm(p_values: list[float]) -> list[float]:
    """`p_values` corrected as one family, by Holm's method."""
    ascending = np.maximum.accumulate(np.sort(p_values) * np.arange(len(p_values), 0, -1)).clip(max=1)
    return ascending[np.argsort(np.argsort(p_values))].tolist()


def _freedom(seeds: Sequence[Sequence[float]]) -> int:
    return sum(len(scores) - 1 for scores in seeds if scores)


def seed_deviation(seeds: Sequence[Sequence[float]]) -> float:
    """The standard deviation between seeds, pooled over models. `seeds` has each model's scores, one for each seed."""
    return math.sqrt(sum(float(np.var(scores)) * len(scores) for scores in seeds if scores) / _freedom(seeds))


def seed_margin(seeds: Sequence[Sequence[float]], counts: Sequence[int]) -> float:
    """Half of Student's interval for a difference of models' means over their seeds; 0 if no model has several.

    Args:
        seeds: For each model that shows how much seeds differ, its score with each. The others are taken to vary alike.
        counts: For each model in the difference, the number of seeds in its mean.
    """
    if not (freedom := _freedom(seeds)):
        return 0
    from scipy.special import stdtrit  # a quarter of the time that importing `scipy.stats` takes

    error = seed_deviation(seeds) * math.sqrt(sum(1 / count for count in counts))
    return float(stdtrit(freedom, (1 + CONFIDENCE) / 2)) * error


def least_images(methods: int) -> int:
    """With fewer, even a win on every image cannot pass the corrected test."""
    return math.floor(math.log2(2 * max(math.comb(methods, 2), 1) / (1 - CONFIDENCE))) + 1


class Statistics:
    """Every pair of ranked models under each condition, so that a pair has one verdict wherever it is shown."""

    def __init__(self, run: Run) -> None:
        self.run, self.means = run, Means(run)
        self.baseline = default_baseline(run)
        self.pairs = functools.cache(self._pairs)

    def _compared(self, condition: Condition, metric: str) -> Iterator[Comparison]:
        ranked = [*self.run.ranked_cases(condition), self.run.scored(condition, self.baseline)]
        cases = list({case.model: case for case in ranked if case and metric in case.scores}.values())
        cases = [case for case in cases if np.isfinite(self.means.values(case, metric)).all()]
        if len(cases) < 2:
            return
        scores = np.array([self.means.values(case, metric) for case in cases])
        firsts, seconds = np.array(list(combinations(range(len(cases)), 2))).T
        gaps, resampled, count = scores[firsts] - scores[seconds], _resampled_means(scores), scores.shape[1]
        ends = (
            _ends(resampled[firsts] - resampled[seconds]) if count > 1 else np.tile([-np.inf, np.inf], (len(gaps), 1))
        )
        wins = (np.sign(-gaps if self.run.metric(metric).lower_is_better else gaps).mean(1) + 1) / 2
        p = list(map(signed_rank_p, gaps))
        seeds = [self.means.of_seeds(case, metric) for case in cases]
        rows = np.column_stack([gaps.mean(1), ends, wins, p, holm(p)]).tolist()
        for first, second, row in zip(firsts, seconds, rows, strict=True):
            both = (seeds[first], seeds[second])
            row.append(seed_margin(both, [max(len(scores), 1) for scores in both]))
            yield Comparison(cases[first], cases[second], metric, count, *row)

    def _pairs(self, condition: Condition, metric: str) -> dict[tuple[str, str], Comparison]:
        """By the labels of the two models, in both orders."""
        both = (each for found in self._compared(condition, metric) for each in (found, found.reversed()))
        return {(each.case.model, each.rival.model): each for each in both}

    def against(self, rival: str, metric: str) -> list[Comparison]:
        """Each ranked model less the one labelled `rival`, under every condition."""
        cases = (case for condition in self.run.conditions for case in self.run.ranked_cases(condition))
        return list(filter(None, (self.pairs(case.condition, metric).get((case.model, rival)) for case in cases)))
