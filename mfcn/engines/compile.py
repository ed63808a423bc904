"""Turn a network into the form that a runtime executes."""

import torch
from torch import Tensor, nn

from mfcn.engines.folding import fold
from mfcn.engines.fusion import fuse
from mfcn.engines.graphs import Graphed
from mfcn.engines.onednn import onednn_kernel
from mfcn.engines.runtime import Runtime
from mfcn.engines.strips import Strips
from mfcn.models.contract import Contract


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


def compile_network(network: nn.Module, runtime: Runtime) -> nn.Module:
    network = network.eval().to(runtime.device)
    if not Contract.of(network).traceable:
        return Eager(network, runtime.dtype)
    folded = fold(network, frozen=True)
    if runtime.engine == "onednn":
        folded = Strips(folded, onednn_kernel, runtime.dtype)
    elif runtime.engine == "triton":
        from mfcn.engines.triton import triton_kernel

        return Graphed(Eager(fuse(folded, triton_kernel, runtime.dtype), runtime.dtype))
    return Eager(folded, runtime.dtype)
