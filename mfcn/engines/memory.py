"""How much tensor memory a call needs."""

import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


class _LiveTensors(TorchFunctionMode):
    """Follows the storage of each tensor that torch returns, until it is freed."""

    def __init__(self) -> None:
        super().__init__()
        self.live: dict[int, int] = {}
        self.peak = 0

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and result.layout == torch.strided:
            storage = result.untyped_storage()
            if (address := storage.data_ptr()) not in self.live:
                self.live[address] = storage.nbytes()
                weakref.finalize(storage, self.live.pop, address, None)
                self.peak = max(self.peak, sum(self.live.values()))
        return result


def peak_bytes(call: Callable[[], object], device: torch.device) -> int:
    """The most that `call` holds in tensors at once: by the allocator on CUDA, and by counting elsewhere."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        call()
        return torch.cuda.max_memory_allocated(device) - before
    with _LiveTensors() as tensors:
        call()
    return tensors.peak
