"""torch's global settings belong to the host program: we neither depend on them nor leave them changed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import torch

_backends: Any = torch.backends
_CPU_SWITCHES = (_backends.mkldnn.matmul, _backends.mkldnn.conv)
_CUDA_SWITCHES = (_backends.cuda.matmul, _backends.cudnn.conv, _backends.cudnn.rnn)
_SETTINGS: list[tuple[Any, Any]] = [  # how to read each, and how to write it
    (torch.get_default_dtype, torch.set_default_dtype),
    (torch.get_default_device, torch.set_default_device),
    (torch.get_num_threads, torch.set_num_threads),
    (torch.is_grad_enabled, torch.set_grad_enabled),
    (torch.get_deterministic_debug_mode, torch.set_deterministic_debug_mode),
    (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
]
_FLAGS = [(_backends.mkldnn, "enabled"), *((_backends.cudnn, name) for name in ("enabled", "benchmark", "allow_tf32"))]
_SETTINGS += [(partial(getattr, *flag), partial(setattr, *flag)) for flag in _FLAGS]


def _precisions() -> list[str]:
    """Each switch's own value. One that is not set shows the general value, so that is lifted for a moment."""
    general, _backends.fp32_precision = _backends.fp32_precision, "none"
    own = [switch.fp32_precision for switch in (*_CPU_SWITCHES, *_CUDA_SWITCHES)]
    _backends.fp32_precision = general
    return [*own, general]


def _restore_precisions(before: list[str]) -> None:
    for switch, was, now in zip((*_CPU_SWITCHES, *_CUDA_SWITCHES, _backends), before, _precisions(), strict=True):
        if now != was:
            switch.fp32_precision = was


def _restore(read: Any, write: Any, before: object) -> None:
    with suppress(RuntimeError):
        if read() == before:
            return
    write(before)


@contextmanager
def keeping_settings() -> Iterator[None]:
    """Undo whatever the block does to torch's settings."""
    with ExitStack() as undo:
        precisions = _precisions()
        undo.callback(_restore_precisions, precisions)  # last, since the older switches set the newer ones too
        for read, write in _SETTINGS:
            with suppress(RuntimeError):  # the older switches cannot be read once the newer ones are in use
                undo.callback(_restore, read, write, read())
        undo.callback(_restore_precisions, precisions)
        yield


@contextmanager
def exact_float32() -> Iterator[None]:
    """Plain float32 on the CPU as the default, and no TF32, which alone moves an image's PSNR by up to 0.009 dB."""
    with ExitStack() as undo:
        switches = _CPU_SWITCHES + _CUDA_SWITCHES if torch.cuda.is_initialized() else _CPU_SWITCHES
        if inexact := [switch for switch in switches if switch.fp32_precision not in ("none", "ieee")]:
            undo.callback(_restore_precisions, _precisions())
            for switch in inexact:
                switch.fp32_precision = "ieee"
        if torch.get_default_dtype() != torch.float32:
            undo.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(torch.float32)
        if torch.get_default_device().type != "cpu":
            undo.enter_context(torch.device("cpu"))
        for kind in ("cpu", "cuda"):
            if torch.is_autocast_enabled(kind):
                undo.enter_context(torch.autocast(kind, enabled=False))
        yield
