"""Telling an image in other units, or with its bands in another order, from one that is merely bad."""

import numpy as np

GRID = 8  # images are compared as this many cells a side, where blur and small shifts no longer matter
SAMPLES = 8  # a side, in each cell of a large image
LEAST_GAIN = 6  # a smaller factor may be a fault of the model
ERROR_LEFT = 0.5  # the share of the error that a correction may leave, if it is to explain it
LEAST_ERROR = 0.005  # of the peak; a dark image can be off by a large factor and still be close


def _cells(image: np.ndarray) -> np.ndarray:
    """Bands × cells: the mean of each."""
    stride = max(min(image.shape[1:]) // (GRID * SAMPLES), 1)
    image = image[:, ::stride, ::stride]
    rows, columns = (np.unique(np.arange(GRID) * side // GRID) for side in image.shape[1:])
    sums = np.add.reduceat(np.add.reduceat(image, columns, 2, np.float64), rows, 1)
    areas = np.outer(np.diff(rows, append=image.shape[1]), np.diff(columns, append=image.shape[2]))
    return (sums / areas).reshape(len(image), -1)


def _size(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _gain(found: np.ndarray, due: np.ndarray, allowed: float) -> float | None:
    """The large factor that turns `due` into `found` to within `allowed`, if there is one."""
    gain = _size(found) / _size(due) if due.any() and found.any() else 1
    return gain if max(gain, 1 / gain) > LEAST_GAIN and _size(found / gain - due) <= allowed else None


def _other_units(found: np.ndarray, due: np.ndarray, peak: float, error: float, is_file: bool) -> str | None:
    contrast = _size(due - due.mean())
    # An image of even texture has almost no contrast between its cells.
    allowed = max(contrast / 2, _size(due) / 10 if is_file and np.ptp(found) else 0, _size(due) * 1e-6)
    if gain := _gain(found, due, allowed):
        factor = f"{gain:,.0f} times too large" if gain > 1 else f"{1 / gain:,.0f} times too small"
        return f"its values are about {factor}, so they seem to be in other units"
    if _size((found + peak) / 2 - due) < min(error, contrast) / 5:
        return "its values seem to run from −1 to 1 of the range instead of from 0 to 1"
    return None


def _other_order(found: np.ndarray, due: np.ndarray, error: float) -> str | None:
    distances = ((found[:, None] - due[None]) ** 2).sum(2)  # with np.square, mypy takes 20 s over this line
    if (distances.argmin(1) == np.arange(len(due))).all():
        return None
    from scipy.optimize import linear_sum_assignment

    order = linear_sum_assignment(distances)[1]
    if _size(found - due[order]) >= error * ERROR_LEFT:
        return None
    if order.tolist() == [2, 1, 0]:
        return "its first and third bands seem to be swapped, as OpenCV's BGR order does"
    return f"its bands seem to be in the order {', '.join(map(str, order + 1))}"


def find_mismatch(image: np.ndarray, truth: np.ndarray, peak: float, *, is_file: bool = True) -> str | None:
    """Why `image` plainly cannot be compared with `truth`, or None.

    Both are bands × height × width and show the same ground, at any size. `peak` is the top of the truth's range.
    A file may also differ by gain and offset together, as calibrated values do from digital numbers; an untrained
    network can do that by chance, so pass `is_file=False` for its output.
    """
    found, due = _cells(image), _cells(truth)
    if found.shape != due.shape or not (error := _size(found - due)) > peak * LEAST_ERROR:
        return None
    if reason := _other_units(found, due, peak, error, is_file) or _other_order(found, due, error):
        return reason
    found, due = (cells - cells.mean(1, keepdims=True) for cells in (found, due))
    if is_file and (gain := _gain(found, due, _size(due) / 2)):
        return f"its contrast is {gain:.3g} times the ground truth's, so it seems to be in other units"
    return None
