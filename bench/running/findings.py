"""The images on which each method loses and wins most, and the place in them where it does."""

from collections.abc import Callable, Collection, Iterator

import numpy as np

from mfcn.bench.extremes import losses_and_wins, worst_harm
from mfcn.bench.means import Means
from mfcn.bench.results import Case, Condition, Finding, Rectangle, Run
from mfcn.bench.running.crops import strongest_box

MOST_IMAGES = 72  # keeps the report small
SCORED_FOR_EACH = 8  # images, so that making these pictures again takes a small share of a run
SIDE = 64
Place = tuple[Condition, str]  # and an image


def choose_findings(run: Run, able: Collection[tuple[Condition, str]]) -> dict[Place, list[Finding]]:
    """Those of the models that are `able` to give an output under a condition, by the image that shows them.

    Each method's largest loss and win of the whole run come first, then what falls below bicubic, then the largest
    of the others.
    """
    means = Means(run)

    def every(find: Callable[[Means, list[Case]], Iterator[tuple[str, Finding]]]) -> list[tuple[Place, Finding]]:
        groups = ((condition, run.ranked_cases(condition)) for condition in run.conditions)
        found = (((key, image), each) for key, cases in groups if cases for image, each in find(means, cases))
        kept = ((place, each) for place, each in found if (place[0], each.model) in able)
        return sorted(kept, key=lambda pair: -abs(pair[1].difference))

    extremes, harms = every(losses_and_wins), every(worst_harm)
    largest = {(finding.model, finding.difference > 0): place for place, finding in reversed(extremes)}
    places = dict.fromkeys(largest.values())
    most = min(sum(len(run.dataset(each.dataset).images) for each in run.conditions) // SCORED_FOR_EACH, MOST_IMAGES)
    chosen: dict[Place, list[Finding]] = {}
    for place, finding in (*harms, *extremes):
        if len(places) < most:
            places.setdefault(place)
        if place in places and finding not in chosen.setdefault(place, []):
            chosen[place].append(finding)
    return chosen


def telling_box(truth: np.ndarray, worse: np.ndarray, better: np.ndarray) -> Rectangle:
    """The square in which the error of `worse` most exceeds that of `better`. All are bands × height × width."""
    excess = (np.square(worse - truth.astype(np.float32)) - np.square(better - truth.astype(np.float32))).sum(0)
    height, width = (min(side, SIDE) for side in excess.shape)
    return strongest_box(excess, width, height)
