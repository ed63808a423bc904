"""Runtime and cost of one enlargement, measured apart from quality."""

import copy
import time
from collections.abc import Callable
from statistics import median

import torch
from torch import Tensor

from mfcn.bench.results import Environment, Timing
from mfcn.bench.scoring.protocols import Protocol
from mfcn.engines.memory import peak_bytes
from mfcn.engines.model import Model
from mfcn.engines.runtime import device_name, synchronise
from mfcn.models.layers import LumaNetwork

BUDGET_SECONDS = 0.4  # for latency, and again for throughput
LEAST_SAMPLES, MOST_SAMPLES = 3, 50
LARGEST_BATCH = {"cpu": 8, "mps": 16, "cuda": 64}


def environment_of(model: Model) -> Environment:
    runtime = model.runtime
    if foreign := getattr(model.network, "foreign_engine", None):
        return Environment(device=device_name(torch.device("cpu")), engine=foreign, precision="as exported")
    engine = f"torch {torch.__version__} {runtime.engine}"
    return Environment(device=device_name(runtime.device), engine=engine, precision=runtime.precision)


def sample_seconds(call: Callable[[], object], device: torch.device) -> list[float]:
    samples: list[float] = []
    while len(samples) < LEAST_SAMPLES or (sum(samples) < BUDGET_SECONDS and len(samples) < MOST_SAMPLES):
        synchronise(device)
        start = time.perf_counter()
        call()
        synchronise(device)
        samples.append(time.perf_counter() - start)
    return samples


def multiply_adds(model: Model, low: Tensor) -> int | None:
    """Of one pass through the network as it is written, before any shortcut."""
    from torch.utils.flop_counter import FlopCounterMode

    network, contract = model.network, model.contract
    if hasattr(network, "foreign_engine") or contract.takes_any_channels:
        return None
    device = low.device
    if isinstance(network, LumaNetwork):
        network, device = copy.deepcopy(network).to("meta"), torch.device("meta")  # counted without computing
    image = torch.zeros(1, contract.channels, *(side * model.growth for side in low.shape[2:]), device=device)
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        contract.call(network, image, model.scale // model.growth)
    return counter.get_total_flops() // 2


def time_model(model: Model, protocol: Protocol, low: Tensor) -> Timing:
    """From one low-resolution image on the device to its enlargement there, colour handling included."""
    device = model.runtime.device
    low = low.to(device)
    # The first call at each shape is the warm-up.
    peak = peak_bytes(lambda: protocol.enlarge(model, low), device)
    latencies = sample_seconds(lambda: protocol.enlarge(model, low), device)
    batch = min(max(int(BUDGET_SECONDS / LEAST_SAMPLES / median(latencies)), 1), LARGEST_BATCH[device.type])
    batch_seconds = latencies
    if batch > 1:
        many = low.repeat(batch, 1, 1, 1)
        protocol.enlarge(model, many)
        batch_seconds = sample_seconds(lambda: protocol.enlarge(model, many), device)
    weights = sum(parameter.nbytes for parameter in model.network.parameters())
    return Timing(
        environment=environment_of(model),
        input_size=(low.shape[3], low.shape[2]),
        latencies=latencies,
        batch=batch,
        batch_seconds=batch_seconds,
        peak_bytes=None if hasattr(model.network, "foreign_engine") else peak + weights,
        multiply_adds=multiply_adds(model, low),
    )
