"""What a network does to one fixed image: its signature, and whether it keeps the contract's conventions."""

import functools

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mfcn.engines.host import exact_float32
from mfcn.engines.model import Model
from mfcn.imaging.mismatch import find_mismatch
from mfcn.imaging.pictures import read_picture
from mfcn.imaging.resize import resize, resize_8bit
from mfcn.models.card import Signature
from mfcn.models.encodings import Encoding
from mfcn.support.errors import ModelError
from mfcn.support.files import PACKAGE

IMAGE = PACKAGE / "sample/tiles/yell/road.png"
SIGNATURE_LENGTH = 8
SIDE = 24  # of the input
LEARNED_GAIN = 0.97  # an error this far below the best interpolation's takes a trained network
BROKEN_ERROR, WORKING_ERROR = 3, 1.7  # times bicubic's


@functools.cache
def probe_pair(scale: int, encoding: Encoding) -> tuple[Tensor, Tensor]:
    """The input and its ground truth, encoded."""
    with torch.inference_mode(False), exact_float32():
        truth = torch.from_numpy(read_picture(IMAGE).pixels)[None, :, -SIDE * scale :, -SIDE * scale :].float()
        return encoding.encode(resize_8bit(truth, 1 / scale)), encoding.encode(truth)


def signature_of(output: Tensor) -> Signature:
    """Fixed random projections of `output`. Two signatures differ by about as many 8-bit levels as the outputs do."""
    levels = output.detach().cpu().double().flatten().numpy() * 255
    signs = np.random.RandomState(0).choice([-1.0, 1.0], (SIGNATURE_LENGTH, len(levels)))
    with np.errstate(invalid="ignore"):  # a model that overflows is refused where it is used, with the place
        return np.nan_to_num(signs @ levels / len(levels) ** 0.5, posinf=0, neginf=0).round(4).tolist()


def _error(output: Tensor, truth: Tensor) -> float:
    """Less any constant offset, which says nothing about units."""
    return float((output - truth).std((2, 3)).mean())


def _wants_8bit_levels(model: Model, low: Tensor, output: Tensor, truth: Tensor) -> bool:
    bicubic = _error(resize(low, model.scale), truth)
    if not (error := _error(output, truth)) > bicubic:
        return False
    try:
        on_levels = _error(model.enlarge_encoded(low * 255) / 255, truth)
    except (RuntimeError, MemoryError):
        return False
    sharper = _error(F.interpolate(low, scale_factor=model.scale, mode="bicubic"), truth)
    is_trained = on_levels < min(bicubic, sharper) * LEARNED_GAIN
    if not (is_trained or (error > bicubic * BROKEN_ERROR and on_levels < bicubic * WORKING_ERROR)):
        return False
    with model.isolated(seed=1):  # noise that a model adds would fade on larger values too
        return torch.allclose(model.enlarge_encoded(low), output, atol=1e-4)


@exact_float32()
def examine(model: Model) -> Signature:
    """The signature of `model`, which computes in float32; empty if it cannot enlarge so small an image.

    Raises `ModelError` if it plainly works in other units or another channel order than its contract states.
    """
    low, truth = probe_pair(model.scale, model.contract.encoding)
    try:
        output = model.enlarge_encoded(low)
    except (RuntimeError, MemoryError):
        return []
    if model.surroundings and not model.contract.takes_bands and output.isfinite().all():
        if _wants_8bit_levels(model, low, output, truth):
            raise ModelError(
                "The network seems to expect values in 0–255, and is given 0–1. Add 'value_range: 255' to its entry "
                "in an experiment file, or give it the attribute value_range = 255."
            )
        if reason := find_mismatch(output[0].numpy(), truth[0].numpy(), 1, is_file=False):
            raise ModelError(
                f"The network's output is unusable: {reason}. It must return the range (0–1) and the channel order "
                "(RGB) that it is given: convert at the end of its forward, or, if it also takes 0–255, add "
                "'value_range: 255' to its entry in an experiment file. For BGR, add 'bgr: true'."
            )
    return signature_of(output)
