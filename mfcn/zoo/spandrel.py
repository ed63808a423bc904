"""Bare weights whose architecture spandrel recognises."""

from pathlib import Path
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from mfcn.models.checkpoints import read_weights
from mfcn.support.errors import InputError, needs_extra


class SpandrelNetwork(nn.Module):
    def __init__(self, path: Path) -> None:
        super().__init__()
        weights = read_weights(path)  # read here, so that spandrel never unpickles
        with needs_extra("spandrel"):
            import spandrel

        try:
            self.descriptor: Any = spandrel.ModelLoader().load_from_state_dict(weights)
        except spandrel.UnsupportedModelError as error:
            raise InputError(
                f"{path} does not name its architecture, and spandrel does not know it. Give it as the 'weights' "
                "of a factory or of a BasicSR option file."
            ) from error
        self.network = self.descriptor.model
        self.scale = self.descriptor.scale
        self.takes_luma = self.descriptor.input_channels == 1

    def forward(self, x: Tensor) -> Tensor:
        """As the descriptor's own call, but for its clamp to [0, 1], which would cut off a band's brightest values."""
        height, width = x.shape[2:]
        right, below = self.descriptor.size_requirements.get_padding(width, height)
        padded = F.pad(x, (0, right, 0, below), "reflect" if right < width and below < height else "replicate")
        return self.descriptor._call_fn(self.network, padded)[..., : height * self.scale, : width * self.scale]
