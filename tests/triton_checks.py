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
    return plain, Eager(fuse(fold(plain, frozen=True), triton_kernel, dtype), dtype)


@torch.no_grad()
def interpret():
    low = torch.rand(2, 1, 3, 5, generator=torch.Generator().manual_seed(0))
    cases = [(name, torch.float32, 1e-5) for name in ("srcnn", "fsrcnn", "vdsr", "drrn", "symrcn", "span")]
    for name, dtype, tolerance in [*cases, ("mfcn", torch.float16, 1e-3)]:
        plain, fused = networks(name, dtype)
        outputs = [Contract.of(plain).apply(network, low, 2) for network in (plain, fused)]
        torch.testing.assert_close(*outputs, atol=tolerance, rtol=0)


def compile_for_h100():
    _, fused = networks("mfcn", torch.float16)
    layer = next(layer for layer in fused.modules() if isinstance(layer, TritonConvolution))
    constants = layer.constants | {"HAS_SKIP": True}
    kinds = ["*fp16", "*fp16", "*fp32", "*fp16", "*fp16", "i32", "i32", "i32", "fp32", *["constexpr"] * len(constants)]
    source = triton.compiler.ASTSource(convolve, dict(zip(convolve.arg_names, kinds, strict=True)), constants)
    assert "mma" in triton.compile(source, GPUTarget("cuda", 90, 32)).asm["ptx"]


{"interpret": interpret, "compile": compile_for_h100}[sys.argv[1]]()
