"""How a high-resolution image becomes a model's input, in scoring and in training alike."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from mfcn.imaging.resize import resize, resize_8bit


@dataclass(frozen=True)
class Degradation:
    """Both functions take N×C×H×W values in their own units, and the factor by which the sides shrink, such as 1/2."""

    title: str  # for captions
    shrink: Callable[[Tensor, float], Tensor]  # floats, not rounded
    shrink_8bit: Callable[[Tensor, float], Tensor]  # to 8-bit levels, rounded as its reference implementation does


DEGRADATIONS = {"bicubic": Degradation("MATLAB-style bicubic", resize, resize_8bit)}
