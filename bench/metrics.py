"""The metrics: how each is computed, how it is shown, and how far it may move. Needs no torch."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

FORMULAS = "mfcn.bench.scoring.formulas"


@dataclass(frozen=True)
class Metric:
    """`function` takes a `Pair`, and returns a value for each image, or for each image and band, or None.

    One that needs torch is named as `module:function`, so that reports and the gate do not import it.
    """

    title: str
    function: str | Callable[[Any], Any]
    form: str  # a format specification
    tolerance: float  # how far the gate lets a mean move
    lower_is_better: bool = False
    protocols: tuple[str, ...] | None = None  # under which it has a meaning, if not under all
    by_default: bool = True  # otherwise only when it is asked for
    unit: str = ""
    note: str = ""  # for captions

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title


METRICS = {
    "psnr": Metric("PSNR", f"{FORMULAS}:psnr", ".2f", 0.005, unit="dB"),
    "ssim": Metric("SSIM", f"{FORMULAS}:ssim", ".4f", 0.0002),
    "sam": Metric("SAM°", f"{FORMULAS}:spectral_angle", ".3f", 0.002, lower_is_better=True, protocols=("bands",)),
    "ergas": Metric("ERGAS", f"{FORMULAS}:ergas", ".3f", 0.002, lower_is_better=True, protocols=("bands",)),
    "lpips": Metric(
        "LPIPS",
        "mfcn.bench.scoring.lpips:lpips",
        ".4f",
        0.0005,
        lower_is_better=True,
        protocols=("y", "rgb", "rgb-mean"),
        by_default=False,
        note="LPIPS is version 0.1 on VGG-16.",
    ),
}


def without_band(name: str) -> str:
    """The metric behind a stored score: `psnr` for `psnr_band2`."""
    return re.sub(r"_band\d+$", "", name)
