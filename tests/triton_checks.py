"""Triton without a GPU. A process either interprets or compiles, so this runs as a script."""

import sys

import torch
import triton
from triton.backends.compiler import GPUTarget

from mfcn.engines.eager import Eager
from mfcn.engines.folding import fold
from mfcn.engines.fusion import fuse
from mfcn.engines.triton import TritonConvolution, convolve, triton_kernel
from mfcn.models.contract import Contract
from mfcn.zoo.loading import require_source
from mfcn.zoo.spec import ModelSpec


def networks(name, dtype):
    plain = require_source(ModelSpec.parse(name), 2).network.eval()
    if name == "drrn":
        plain.recursions = 3  # the other 22 run the same layers again
    if name == "vdsr":
        del plain.convs[3:]  # the other 16 have the same shape
    return plain, Eager(fuse(fold(plain, frozen=True), triton_kernel, dtype), dtype)


@torch.no_grad()
def interpret():
    low = torch.rand(2, 1, 3, 5, generator=torch.Generator().manual_seed(0))
    cases = [(name, torch.float32, 1e-5) for name in ("srcnn", "fsrcnn", "vdsr", "drrn", "symrcn", "span")]
    for name, dtype, tolerance in [*cases, ("mfcn", torch.float16, 1e-3)]:
        plain, fused = networks(name, dtype)
        outputs = [Contract.of(plain).apply(network, low, 2) for network in (plain, fused)]
        torch.testing.assert_close(*outputs, atol=tolerance, rtol=0)


SHARED_BYTES = {80: 166_912, 86: 101_376, 90: 232_448}  # for one block, by compute capability


def compile_for_devices():
    for name, dtype, kind in (
        ("drrn", torch.float32, "*fp32"),
        ("drrn", torch.float16, "*fp16"),
        ("mfcn", torch.float32, "*fp32"),
    ):
        layers = [layer for layer in networks(name, dtype)[1].modules() if isinstance(layer, TritonConvolution)]
        layer = max(layers, key=lambda layer: layer.weight.numel())
        constants = layer.constants | {"HAS_SKIP": True}
        kinds = [kind, kind, "*fp32", kind, kind, "i32", "i32", "i32", "fp32", *["constexpr"] * len(constants)]
        aligned = {(index,): [["tt.divisibility", 16]] for index in range(5)}  # as torch's tensors are
        source = triton.compiler.ASTSource(
            convolve, dict(zip(convolve.arg_names, kinds, strict=True)), constants, aligned
        )
        for capability, limit in SHARED_BYTES.items():
            kernel = triton.compile(source, GPUTarget("cuda", capability, 32), {"num_stages": layer.stages(limit)})
            assert kernel.metadata.shared <= limit and (dtype == torch.float32 or "mma" in kernel.asm["ptx"])


{"interpret": interpret, "compile": compile_for_devices}[sys.argv[1]]()
