"""The engine that every network can use."""

import torch
from torch import Tensor, nn


class Eager(nn.Module):
    """The module's own `forward`, channels-last if it can take that."""

    def __init__(self, network: nn.Module, dtype: torch.dtype) -> None:
        super().__init__()
        self.network = network
        self.dtype = dtype if next(network.parameters(), None) is not None else torch.float32
        self._lay_out(torch.channels_last)

    def _lay_out(self, layout: torch.memory_format) -> None:
        self.layout = layout
        for parameter in self.network.parameters():
            if parameter.dim() == 4:
                parameter.data = parameter.data.to(memory_format=layout)

    def forward(self, x: Tensor) -> Tensor:
        try:
            with torch.autocast(x.device.type, self.dtype, self.dtype != torch.float32, cache_enabled=False):
                return self.network(x)
        except RuntimeError as error:
            if self.layout != torch.channels_last or "view size is not compatible" not in str(error):
                raise
        self._lay_out(torch.contiguous_format)
        return self.forward(x)
