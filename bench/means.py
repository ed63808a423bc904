"""Means that can stand side by side: on one data set at one scale, every model's covers the same images."""

import math
from collections.abc import Collection, Sequence
from statistics import fmean

from mfcn.bench.metrics import without_band
from mfcn.bench.results import Case, Run

BLANK, COPY, INFINITE = "blank", "a copy of another image", "scored as infinite for some model"


def _infinite_for_some(columns: Sequence[list[float]], places: Collection[int]) -> set[int]:
    """The `places` where a column is infinite. Never all of them, as there would be nothing left to compare."""
    found = [{place for place in places if math.isinf(column[place])} for column in columns]
    joined = set().union(*(some for some in found if len(some) < len(places)))
    return joined if len(joined) < len(places) else set()


class Means:
    """The images that count in `run`, and the means over them. Places are indices into a data set's images."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._left_out: dict[tuple[str, int], dict[int, str]] = {}

    def _cases(self, dataset: str, scale: int) -> list[Case]:
        return [case for case in self.run.cases if case.key[:2] == (dataset, scale) and case.status == "ok"]

    def left_out(self, dataset: str, scale: int) -> dict[int, str]:
        """Each place that does not count, with the reason."""
        if (dataset, scale) not in self._left_out:
            record = self.run.dataset(dataset)
            named = dict.fromkeys(record.blank if len(record.blank) < len(record.images) else [], BLANK)
            named = dict.fromkeys(record.copies, COPY) | named
            reasons = {place: named[image] for place, image in enumerate(record.images) if image in named}
            cases = self._cases(dataset, scale)
            columns = [values for case in cases for name, values in case.scores.items() if name == without_band(name)]
            infinite = _infinite_for_some(columns, set(range(len(record.images))) - set(reasons))
            self._left_out[dataset, scale] = dict(sorted((reasons | dict.fromkeys(infinite, INFINITE)).items()))
        return self._left_out[dataset, scale]

    def counted(self, dataset: str, scale: int, metric: str = "") -> list[int]:
        """The places that count. A single band's `metric` may lose more, where that band is reproduced exactly."""
        places = set(range(len(self.run.dataset(dataset).images))) - set(self.left_out(dataset, scale))
        if metric != without_band(metric):
            places -= _infinite_for_some([case.scores[metric] for case in self._cases(dataset, scale)], places)
        return sorted(places)

    def of(self, case: Case, metric: str, places: Sequence[int] | None = None) -> float:
        """The mean of `metric` in `case`, over the images that count or over `places` of them."""
        values = case.scores[metric]
        return fmean(values[place] for place in places or self.counted(case.dataset, case.scale, metric))
