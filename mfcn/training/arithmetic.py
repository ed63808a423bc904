"""The engine and precision that a training run computes with."""

import math
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import nn

from mfcn.engines import onednn
from mfcn.engines.promotion import Promotion
from mfcn.engines.runtime import Runtime
from mfcn.models.contract import Contract
from mfcn.training.job import TrainingJob

STEPS_PER_MINUTE = 1000  # roughly
LEAST_PIXELS_AGAINST_BF16 = 5000  # of a step, as the network takes them


def _usual_precision(device: torch.device) -> str:
    return "fp16" if device.type == "cuda" else "bf16" if onednn.has_native_bfloat16(device) else "fp32"


def _pixels_that_gain(job: TrainingJob, network: nn.Module, rival: Runtime) -> float:
    """The size of a job of enlarging that would gain as much by compiling as this run gains over `rival`."""
    recipe = job.settled_recipe()
    side = recipe.patch_for(job.scales) // (1 if Contract.of(network).takes_bicubic else job.scales[0])
    steps = job.minutes * STEPS_PER_MINUTE if job.minutes else recipe.steps
    pixels = recipe.batch * side**2
    if rival.precision == "bf16":
        # It is faster on a matrix unit, and on small batches, where transforming the weights weighs most.
        if onednn.has_bfloat16_matrix_unit() or pixels < LEAST_PIXELS_AGAINST_BF16:
            return 0
        pixels //= 4  # and nearly as fast elsewhere
    return steps * pixels / 2  # twice the kernels to compile


def prepare_for_training(
    job: TrainingJob, network: nn.Module, device: torch.device, began_on: Callable[[Runtime], bool]
) -> tuple[Runtime, nn.Module]:
    """The module to train, on the engine that compiles where that pays, and else in the device's usual precision.

    Args:
        job: It may name the engine and the precision.
        network: The module shares its parameters.
        device: Where it trains.
        began_on: Whether the job has a saved state from that runtime. It then stays there, whichever is faster here.
    """
    exact = Runtime.choose(str(device), job.precision or "fp32", job.engine)
    precision = job.precision or ("fp32" if exact.is_compiling_named else _usual_precision(device))
    plain = Runtime.choose(str(device), precision, job.engine)
    if exact.compiling and not job.compile:
        compiled = replace(exact, engine=exact.compiling)
        pixels = math.inf if began_on(compiled) else 0 if began_on(plain) else _pixels_that_gain(job, network, plain)
        if module := Promotion(network.train(), exact).attempt(pixels):
            return compiled, module
    return plain, plain.prepare(network, training=True)
