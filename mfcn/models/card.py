"""What identifies a trained network: its checkpoint's card, and its signature. Needs no torch."""

import json
import math
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open

from mfcn.support.errors import InputError
from mfcn.support.settings import explain

FORMAT = 1
METADATA_KEY = "mfcn"
Signature = list[float]  # a few numbers that tell networks apart by what they do, whatever files they came from
SAME_LEVELS = 0.01  # devices and engines agree far within this, in 8-bit levels


class Budget(BaseModel):
    recipe: str
    steps: int
    batch: int
    patch: int  # side of a high-resolution patch
    fine_tuned: bool = False
    earlier_steps: int = 0  # of the checkpoints that it started from, where they say

    @property
    def pixels(self) -> int:
        """Of ground truth, over all its steps."""
        return self.steps * self.batch * self.patch**2

    def __str__(self) -> str:
        start = "fine-tuned for " if self.fine_tuned else ""
        start = f"{self.earlier_steps:,} steps, then {start}" if self.earlier_steps else start
        return f"{start}{self.steps:,} steps of {self.batch} {self.patch}×{self.patch} patches, recipe {self.recipe}"


class Training(BaseModel):
    budget: Budget
    settings: dict[str, Any]  # the recipe's values, the seed, the precision and the degradations
    device: str
    seconds: float
    images: dict[str, dict[str, str]]  # data set → image id → digest of its pixels


class Card(BaseModel):
    format: int = FORMAT
    architecture: str  # a built-in name, or `file.py:factory` relative to the checkpoint
    options: dict[str, Any] = {}
    scales: list[int]
    bands: int | None = None  # of a network that takes them all at once
    band_ranges: list[tuple[float, float]] | None = None  # for each, the values that it takes as 0 and 1
    training: Training


def read_card(path: Path) -> Card | None:
    """None for a weights file that another tool wrote."""
    if path.suffix.lower() != ".safetensors":
        return None
    try:
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(METADATA_KEY)
        if text is None:
            return None
        content = json.loads(text)
        if content["format"] > FORMAT:
            raise InputError(f"{path} has checkpoint format {content['format']}; upgrade mfcn-bench to read it.")
        return Card.model_validate(content)
    except ValidationError as error:
        raise InputError(explain(error, path)) from error
    except (SafetensorError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}") from error


def behave_alike(first: Signature, second: Signature) -> bool:
    """Whether two signatures are of one network."""
    return len(first) == len(second) and math.dist(first, second) <= SAME_LEVELS * math.sqrt(len(first))
