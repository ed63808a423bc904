"""What other seeds and longer training do to the paper's networks, from the scores that the package ships."""

import functools
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from mfcn.bench.leaderboard import FOLDER
from mfcn.bench.means import Means
from mfcn.bench.results import Case, Run, read_run
from mfcn.bench.statistics import seed_deviation, seed_margin
from mfcn.models.card import Budget

STORED = FOLDER / "repeats.json"  # the results of `checkpoints/repeats.yaml`
BUNDLED = "mfcn"  # its label for the bundled MFCN, from which gains are counted


def _budget(case: Case) -> Budget:
    assert case.budget
    return case.budget


class Repeats:
    """A run at one scale that has several networks with seeds, and MFCN at several budgets."""

    def __init__(self, run: Run) -> None:
        self.run, self.means, self.scale = run, Means(run), run.scales[0]
        self.datasets = [dataset.label for dataset in run.datasets]
        self.seeds_budget = next(_budget(case) for case in run.cases if case.seeds)

    def _cases(self, model: str, datasets: Sequence[str]) -> list[Case]:
        return [case for case in self.run.cases if case.model == model and case.dataset in datasets]

    def _seeds(self, metric: str, datasets: Sequence[str], image: str | None = None) -> list[list[float]]:
        """For each network that has seeds, each seed's mean over `datasets`, or its score on one `image` of them."""

        def scores(case: Case) -> list[float]:
            if image is None:
                return self.means.of_seeds(case, metric)
            return [seed[metric][self.run.dataset(case.dataset).images.index(image)] for seed in case.seeds]

        by_model = ([scores(case) for case in self._cases(model.label, datasets)] for model in self.run.models)
        return [np.mean(by_dataset, 0).tolist() for by_dataset in by_model]

    def deviation(self) -> float:
        """The standard deviation between seeds of a network's mean PSNR on one data set, where that is largest."""
        return max(seed_deviation(self._seeds("psnr", [dataset])) for dataset in self.datasets)

    def margin(self, metric: str, datasets: Sequence[str], networks: int = 2, image: str | None = None) -> float:
        """The largest difference between two checkpoints that the luck of their seeds explains.

        Args:
            metric: That of the difference.
            datasets: Those that it is the mean over.
            networks: How many of the two came from a seed of ours; published weights are what they are.
            image: The one image that it is measured on, if it is no mean.
        """
        return seed_margin(self._seeds(metric, datasets, image), [1] * networks)

    def gain(self) -> tuple[Budget, Budget, float]:
        """MFCN's bundled budget, its largest, and the PSNR that it gains between them."""
        # Of equal budgets this takes the first, and MFCN's stand before the others'.
        longest = max(self.run.cases, key=lambda case: _budget(case).pixels).model
        bundled, longer = (self._cases(model, self.datasets) for model in (BUNDLED, longest))
        before, after = (fmean(self.means.of(case, "psnr") for case in cases) for cases in (bundled, longer))
        return _budget(bundled[0]), _budget(longer[0]), after - before


@functools.cache
def stored_repeats() -> Repeats:
    return Repeats(read_run(STORED))
