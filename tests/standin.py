"""A second device on a CPU. `python standin.py COMMAND...` runs each mfcn command with "cuda" meaning this device.

PrivateUse1 gives a real device type (so .to, autograd and Module.to behave); a wrapper subclass holds CPU data and
enforces CUDA's rules: no mixing with CPU tensors, no .numpy(), equal strides in fused Adam, no host traffic in capture.
"""

import sys

import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

aten, NAME = torch.ops.aten, "standin"
capturing = False


class Backend(_DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]


_setup_privateuseone_for_python_backend(NAME, Backend())
DEVICE = torch.device(NAME, 0)
COPIES = (aten.copy_.default, aten._to_copy.default)
WAITS = (aten._local_scalar_dense.default, aten.nonzero.default, aten.equal.default, aten.masked_select.default)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    is_cuda = True

    def __new__(cls, data):
        self = cls._make_wrapper_subclass(
            cls, data.shape, data.stride(), data.storage_offset(), dtype=data.dtype, device=DEVICE
        )
        self.host = data
        return self

    def __repr__(self):
        return f"OnDevice({self.host})"

    def tolist(self):
        return self.cpu().tolist()

    def _set_data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.host = other.host

    data = property(torch.Tensor.data.__get__, _set_data)

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return run(op, *args, **(kwargs or {}))


def run(op, *args, **kwargs):
    tensors = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)]
    strays = [t for t in tensors if not isinstance(t, OnDevice) and t.dim()]
    leaves = kwargs.get("device") is not None and kwargs["device"].type != NAME
    if capturing and (op in WAITS or leaves or strays):
        raise RuntimeError(f"{op} waits for the host, which CUDA graph capture forbids")
    if strays and op not in COPIES and not (op is aten.index.Tensor and isinstance(args[0], OnDevice)):
        raise RuntimeError(f"Expected all tensors to be on the same device: {op}")
    if "_fused_adam" in str(op):  # ForeachUtils.h: check_fast_path_restrictions
        for group in zip(*args[:4], strict=True):
            if len({tuple(s for s, n in zip(t.stride(), t.shape, strict=True) if n > 1) for t in group}) > 1:
                raise RuntimeError("params, grads, exp_avgs, and exp_avg_sqs must have same dtype, device, and layout")
    if op is aten._to_copy.default:
        kwargs["non_blocking"] = False
    if kwargs.get("device") is not None and not leaves:
        kwargs["device"] = torch.device("cpu")
    given = {id(getattr(t, "host", t)): t for t in tensors}
    args, kwargs = tree_map(lambda t: t.host if isinstance(t, OnDevice) else t, (args, kwargs))
    result = op(*args, **kwargs)

    def wrap(t):
        if leaves or not isinstance(t, torch.Tensor):
            return t
        if op._schema.is_mutable and id(t) in given:
            return given[id(t)]
        with torch.inference_mode(tensors[0].is_inference() if op.is_view else torch.is_inference_mode_enabled()):
            return OnDevice(t)

    return tree_map(wrap, result)


library = torch.library.Library("aten", "IMPL")
for factory in (aten.empty.memory_format, aten.empty_strided.default, aten.arange.default):
    library.impl(factory, lambda *a, _op=factory, **k: run(_op, *a, **k), "PrivateUse1")
library.impl("_copy_from", lambda source, target, non_blocking=False: run(COPIES[0], target, source), "PrivateUse1")


def autocast(op, *args, **kwargs):
    """As CUDA's: these compute in half precision, and the other operators fall through."""
    dtype = torch.get_autocast_dtype(NAME)
    with torch.autocast(NAME, enabled=False):
        return op(*(a.to(dtype) if isinstance(a, torch.Tensor) else a for a in args), **kwargs)


fallbacks = torch.library.Library("_", "IMPL")
fallbacks.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
for halved in (aten.conv2d.default, aten.conv_transpose2d.input, aten.prelu.default, aten.matmul.default):
    library.impl(halved, lambda *a, _op=halved, **k: autocast(_op, *a, **k), "AutocastPrivateUse1")


def install():
    """Have mfcn take this device where it is asked for `cuda`."""
    from mfcn.bench.scoring import timing
    from mfcn.engines import model, runtime
    from mfcn.scenes import enlarger
    from mfcn.training import stepper, team

    find = runtime.find_device
    runtime.find_device = team.find_device = lambda name: DEVICE if name in ("cuda", str(DEVICE)) else find(name)
    model.BATCH_PIXELS[NAME], timing.LARGEST_BATCH[NAME] = model.BATCH_PIXELS["cuda"], 2
    timing.peak_bytes = enlarger.peak_bytes = lambda call, device: (call(), 1)[1]
    torch.accelerator.synchronize = lambda device=None: None
    plain_step = stepper.Stepper._step

    def step(self):
        """From the second step on, under the rules of capture, which this device cannot do itself."""
        global capturing
        capturing, self.is_warm = hasattr(self, "is_warm"), True
        try:
            plain_step(self)
        finally:
            capturing = False

    stepper.Stepper._step = step


if __name__ == "__main__":
    install()
    from mfcn.cli import app

    with torch.autograd.set_multithreading_enabled(False):
        for command in sys.argv[1:]:
            assert not app(command.split(), standalone_mode=False), command
