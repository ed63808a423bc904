"""What each score is called, how it is shown, and how far it may move. Needs no torch."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    name: str  # in results files, CSV and thresholds
    title: str
    form: str  # a format specification
    tolerance: float  # how far the gate lets a mean move
    lower_is_better: bool = False


METRICS = {
    metric.name: metric
    for metric in (
        Metric("psnr", "PSNR", ".2f", 0.005),
        Metric("ssim", "SSIM", ".4f", 0.0002),
        Metric("sam", "SAM°", ".3f", 0.002, lower_is_better=True),
        Metric("ergas", "ERGAS", ".3f", 0.002, lower_is_better=True),
        Metric("lpips", "LPIPS", ".4f", 0.0005, lower_is_better=True),
    )
}


def without_band(name: str) -> str:
    """The metric behind a stored score: `psnr` for `psnr_band2`."""
    return re.sub(r"_band\d+$", "", name)
