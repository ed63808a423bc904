"""A model as users name it."""

import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, PositiveFloat, model_validator

from mfcn.support.settings import Arguments, OneOrMore
from mfcn.support.specs import Scale, Scales, Sourced, Text
from mfcn.zoo.architectures import ARCHITECTURES


class ModelSpec(Sourced):
    weights: Text | dict[Scale, Text] | None = None
    arguments: Arguments = Field(default_factory=dict)
    value_range: PositiveFloat | None = None  # white, in what the network takes and gives
    scales: Scales | None = None
    datasets: Annotated[list[str], OneOrMore] | None = None
    ensemble: bool = False
    ranked: bool = True

    @property
    def builtin(self) -> str | None:
        return self.source.lower() if self.source.lower() in ARCHITECTURES else None

    def weights_at(self, scale: int) -> Path | None:
        """The file that the key `weights` names for `scale`, whether or not it is there."""
        stated = self.weights.get(scale) if isinstance(self.weights, dict) else self.weights
        return self.locate(stated, scale=scale) if stated else None

    @property
    def stated_weights(self) -> list[str]:
        """Every path under the key `weights`, as typed."""
        return list(self.weights.values() if isinstance(self.weights, dict) else filter(None, [self.weights]))

    @model_validator(mode="after")
    def _default_label(self) -> Self:
        if not self.label:
            stem = re.sub(r"(\.py)?:\w+$|[-_]?x?\{scale\}", "", self.source.replace("\\", "/"))
            self.label = (self.builtin or Path(stem).stem or "model") + ("+" if self.ensemble else "")
        return self
