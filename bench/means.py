"""Means that can stand side by side: under one condition, every model's covers the same images."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mfcn.bench.metrics import METRICS
from mfcn.bench.results import Case, Condition, Run

BLANK, COPY, INFINITE = "blank", "a copy of another image", "scored as infinite for some model"


def _infinite_for_some(columns: Sequence[np.ndarray], among: np.ndarray) -> np.ndarray:
    """Where, `among` those marked, a column is infinite. Never all, as there would be nothing left to compare."""
    found = (np.isinf(column) & among for column in columns)
    joined = np.any([np.zeros_like(among), *(some for some in found if some.sum() < among.sum())], 0)
    return joined if joined.sum() < among.sum() else np.zeros_like(among)


class Means:
    """The images that count in `run`, and the means over them. Places are indices into a data set's images."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._cases: dict[Condition, list[Case]] = defaultdict(list)
        for case in (case for case in run.cases if case.status == "ok"):
            self._cases[case.condition].append(case)
        self._left_out: dict[Condition, dict[int, str]] = {}
        self._counted: dict[tuple[Condition, str], np.ndarray] = {}

    def _columns(self, condition: Condition, metric: str) -> list[np.ndarray]:
        return [np.array(case.scores[metric]) for case in self._cases[condition] if metric in case.scores]

    def _unmarked(self, condition: Condition, places: Sequence[int]) -> np.ndarray:
        return ~np.isin(np.arange(len(self.run.dataset(condition.dataset).images)), places)

    def left_out(self, condition: Condition) -> dict[int, str]:
        """Each place that does not count, with the reason. A metric that was added on request has no say."""
        if condition not in self._left_out:
            record, protocol = self.run.dataset(condition.dataset), self.run.protocol.name
            named = dict.fromkeys(record.blank if len(record.blank) < len(record.images) else [], BLANK)
            named = dict.fromkeys(record.copies, COPY) | named
            reasons = {place: named[image] for place, image in enumerate(record.images) if image in named}
            deciding = [name for name, metric in METRICS.items() if metric.is_default_under(protocol)]
            columns = [column for name in deciding for column in self._columns(condition, name)]
            infinite = np.flatnonzero(_infinite_for_some(columns, self._unmarked(condition, list(reasons))))
            self._left_out[condition] = dict(sorted((reasons | dict.fromkeys(infinite.tolist(), INFINITE)).items()))
        return self._left_out[condition]

    def counted(self, condition: Condition, metric: str = "psnr") -> np.ndarray:
        """The places that count. One band's or an added `metric` may lose more, where it is infinite."""
        if (condition, metric) not in self._counted:
            counts = self._unmarked(condition, list(self.left_out(condition)))
            known = METRICS.get(metric)
            if not (known and known.is_default_under(self.run.protocol.name)):
                counts &= ~_infinite_for_some(self._columns(condition, metric), counts)
            self._counted[condition, metric] = np.flatnonzero(counts)
        return self._counted[condition, metric]

    def values(self, case: Case, metric: str) -> np.ndarray:
        """The scores of the images that count."""
        return np.array(case.scores[metric])[self.counted(case.condition, metric)]

    def of(self, case: Case, metric: str) -> float:
        return float(self.values(case, metric).mean())

    def of_seeds(self, case: Case, metric: str) -> list[float]:
        """Each seed's mean; empty for a model without seeds."""
        places = self.counted(case.condition, metric)
        return [float(np.array(scores[metric])[places].mean()) for scores in case.seeds if metric in scores]
