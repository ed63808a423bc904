"""The protocols: how inputs are made from ground truth, and how outputs are scored."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from mfcn.bench.results import ProtocolRecord
from mfcn.bench.scoring import metrics
from mfcn.bench.scoring.lpips import lpips
from mfcn.engines.model import Model
from mfcn.imaging.colour import luma
from mfcn.imaging.pictures import Picture
from mfcn.imaging.resize import quantise, resize, resize_8bit
from mfcn.imaging.values import Stretch, fill_gaps, to_dtype
from mfcn.support.errors import InputError, ModelError, choose

OUTLIER_PEAKS = 4
MOST_OUTLIER_SHARE = 0.1
SHARED_STEPS = "MATLAB-style bicubic degradation; {} of the 8-bit output, with a border as wide as the scale shaved"


@dataclass(frozen=True)
class Protocol:
    """Tensors are N×C×H×W in the image's own units."""

    name: ClassVar[str]
    summary: ClassVar[str]
    version: ClassVar[int] = 1
    peak: float = 255
    with_lpips: bool = False

    @classmethod
    def record(cls) -> ProtocolRecord:
        return ProtocolRecord(name=cls.name, version=cls.version, summary=cls.summary)

    def is_blank(self, picture: Picture) -> bool:
        """Whether it has nothing to restore, so that its score would be arbitrarily high."""
        return bool(_constant_bands(picture).all())

    def screened(self, picture: Picture, name: str) -> Picture:
        """An input, with any pixels that this protocol leaves out marked as not valid."""
        return picture

    def pixels(self, picture: Picture, name: str) -> Tensor:
        """A picture as this protocol holds it, C×H×W, with gaps filled."""
        if not picture.is_8bit_colour:
            count, kind = len(picture.pixels), picture.pixels.dtype
            raise InputError(
                f"{name} has {count} bands of {kind}, and protocol '{self.name}' takes 8-bit grey or RGB. "
                "Convert it, or score such images in a run of their own, with --protocol bands."
            )
        return torch.from_numpy(_filled(picture)).expand(3, -1, -1)

    def degrade(self, truth: Tensor, scale: int, dtype: np.dtype) -> Tensor:
        return resize_8bit(truth, 1 / scale).byte()

    def enlarge(self, model: Model, low: Tensor) -> Tensor:
        return model.enlarge_rgb(low)

    def as_saved(self, output: Tensor, dtype: np.dtype) -> Tensor:
        return quantise(output)

    def score(self, truth: Tensor, output: Tensor, scale: int, valid: Tensor | None) -> dict[str, Tensor]:
        inner = (..., slice(scale, -scale), slice(scale, -scale))
        truth, output, valid = truth[inner].float(), output[inner].float(), None if valid is None else valid[inner]
        scores = self._score(truth, output, scale, valid)
        if self.with_lpips:
            scores["lpips"] = lpips(truth, output if valid is None else output.where(valid, truth))
        return scores

    def _score(self, truth: Tensor, output: Tensor, scale: int, valid: Tensor | None) -> dict[str, Tensor]:
        return {
            "psnr": metrics.psnr(metrics.squared_error(truth, output, valid).mean(1), self.peak),
            "ssim": metrics.ssim(truth, output, self.peak, valid).mean(1),
        }


def _constant_bands(picture: Picture) -> np.ndarray:
    if picture.valid is None and picture.alpha is None and np.ptp(picture.pixels[:, ::32, ::32], (1, 2)).all():
        return np.zeros(len(picture.pixels), bool)  # a glance settles nearly every image
    values = picture.visible_values()
    return (values == values[:, :1]).all(1)


def _filled(picture: Picture) -> np.ndarray:
    visible = picture.visible()
    return picture.pixels if visible is None else fill_gaps(picture.pixels, visible)


class Luma(Protocol):
    name = "y"
    summary = SHARED_STEPS.format("PSNR and SSIM on the BT.601 Y channel")

    def _score(self, truth: Tensor, output: Tensor, scale: int, valid: Tensor | None) -> dict[str, Tensor]:
        return super()._score(luma(truth), luma(output), scale, valid)


class Rgb(Protocol):
    name = "rgb"
    summary = SHARED_STEPS.format("PSNR and SSIM over the pooled R, G and B")


class RgbMean(Protocol):
    name = "rgb-mean"
    summary = SHARED_STEPS.format("the mean of the PSNRs and SSIMs of R, G and B")

    def is_blank(self, picture: Picture) -> bool:
        return bool(_constant_bands(picture).any())

    def _score(self, truth: Tensor, output: Tensor, scale: int, valid: Tensor | None) -> dict[str, Tensor]:
        by_channel = metrics.psnr(metrics.squared_error(truth, output, valid), self.peak)
        return {"psnr": by_channel.mean(1), "ssim": metrics.ssim(truth, output, self.peak, valid).mean(1)}


class Classic(Protocol):
    name = "classic"
    summary = "the SRCNN demo's: 8-bit Y shrunk unrounded; the output rounded; a border as wide as the scale shaved"

    def pixels(self, picture: Picture, name: str) -> Tensor:
        rgb = super().pixels(picture, name)
        return rgb[:1] if len(picture.pixels) == 1 else quantise(luma(rgb.double())).byte()

    def degrade(self, truth: Tensor, scale: int, dtype: np.dtype) -> Tensor:
        return resize(truth.float(), 1 / scale)

    def enlarge(self, model: Model, low: Tensor) -> Tensor:
        if not (model.contract.takes_luma or model.contract.takes_any_channels):
            raise ModelError("protocol 'classic' is for luma models, and this one takes RGB")
        return model.enlarge_planes(low / 255) * 255


class Bands(Protocol):
    name = "bands"
    version = 2
    summary = (
        "bicubic degradation and enlargement band by band, in the data's own type; the mean of the bands' PSNRs and "
        "SSIMs against the stated peak, with nodata, outliers and constant bands left out and a border as wide as "
        "the scale shaved"
    )

    def screened(self, picture: Picture, name: str) -> Picture:
        """Without outliers, such as a hot pixel, whose error alone would decide the image's score."""
        pixels, limit = picture.pixels, OUTLIER_PEAKS * self.peak
        if -limit <= pixels.min() and pixels.max() <= limit:
            return picture
        valid = np.ones(pixels.shape, bool) if picture.valid is None else picture.valid
        outliers = ((pixels > limit) | (pixels < -limit)) & valid & ~_constant_bands(picture)[:, None, None]
        if outliers.any(0).mean() > MOST_OUTLIER_SHARE:
            raise InputError(
                f"Many values of {name} are over {OUTLIER_PEAKS} times the peak of {self.peak:g}, so they seem to be "
                "in other units. Convert them, or give the right --peak."
            )
        return replace(picture, valid=valid & ~outliers) if outliers.any() else picture

    def pixels(self, picture: Picture, name: str) -> Tensor:
        return torch.from_numpy(_filled(picture).astype(np.float32))

    def degrade(self, truth: Tensor, scale: int, dtype: np.dtype) -> Tensor:
        return self.as_saved(resize(truth, 1 / scale), dtype)

    def enlarge(self, model: Model, low: Tensor) -> Tensor:
        bands = low.flatten(0, 1).cpu().numpy()
        enlarged = np.stack([model.enlarge_band(band, Stretch.fit(band)) for band in bands])
        return torch.from_numpy(enlarged).float().unflatten(0, low.shape[:2]).to(low.device)

    def as_saved(self, output: Tensor, dtype: np.dtype) -> Tensor:
        return torch.from_numpy(to_dtype(output.cpu().double().numpy(), dtype).astype(np.float32)).to(output.device)

    def _score(self, truth: Tensor, output: Tensor, scale: int, valid: Tensor | None) -> dict[str, Tensor]:
        error = metrics.squared_error(truth, output, valid)
        psnr, ssim = metrics.psnr(error, self.peak), metrics.ssim(truth, output, self.peak, valid)
        counts = metrics.varying_bands(truth, valid)
        scores = {"psnr": metrics.band_mean(psnr, counts), "ssim": metrics.band_mean(ssim, counts)}
        scores["ergas"] = metrics.ergas(truth, error, scale, valid, counts)
        if truth.shape[1] > 1:
            scores["sam"] = metrics.spectral_angle(truth, output, valid)
            for band in range(truth.shape[1]):
                scores |= {f"psnr_band{band + 1}": psnr[:, band], f"ssim_band{band + 1}": ssim[:, band]}
        return scores


PROTOCOLS: dict[str, type[Protocol]] = {kind.name: kind for kind in (Luma, Classic, Rgb, RgbMean, Bands)}


def choose_protocol(name: str | None, first_image: Picture) -> type[Protocol]:
    return PROTOCOLS[choose("protocol", name or ("y" if first_image.is_8bit_colour else "bands"), PROTOCOLS)]
