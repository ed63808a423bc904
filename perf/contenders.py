"""What users run today, and the product's counterpart. Each function sets up, and returns the work to time."""

import itertools
import math
import tempfile
from pathlib import Path

import numpy as np
import torch

import mfcn
from mfcn.bench.experiment import plan_experiment
from mfcn.data.catalogue import read_catalogue
from mfcn.data.dataset import open_dataset
from mfcn.data.spec import DatasetSpec
from mfcn.engines.folding import fold
from mfcn.engines.host import exact_float32
from mfcn.engines.runtime import synchronise
from mfcn.models.contract import Contract
from mfcn.support.allocator import reuse_freed_memory
from mfcn.zoo.architectures import ARCHITECTURES
from mfcn.zoo.basicsr import load_module
from mfcn.zoo.loading import require_source
from mfcn.zoo.spec import ModelSpec

SEVEN, MODERN = ([s.label for s in plan_experiment(suite=suite).models if s.ranked] for suite in ("paper", "modern"))
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


reuse_freed_memory()  # as the command does; the rivals get it too


def opened(source):
    return open_dataset(DatasetSpec.parse(source), read_catalogue())


def network_of(name, scale):
    return require_source(ModelSpec.parse(name), scale).network.eval()


def peak_megabytes():
    """On Linux. `getrusage` would report the parent's peak, if that was higher."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) // 1024


def basicsr_score(rgb, network, scale):
    """One image and one model, as a BasicSR user scores it."""
    imresize, metrics = load_module("utils.matlab_functions").imresize, load_module("metrics.psnr_ssim")
    colour = load_module("utils.color_util")
    truth = rgb[: rgb.shape[0] // scale * scale, : rgb.shape[1] // scale * scale]
    low = (imresize(truth.astype(np.float32) / 255, 1 / scale).clip(0, 1) * 255).round() / 255
    output = imresize(low, scale)
    if network is not None:
        planes = colour.rgb2ycbcr(output)
        image = planes[..., 0] if Contract.of(network).takes_bicubic else colour.rgb2ycbcr(low, y_only=True)
        with torch.no_grad(), exact_float32():
            planes[..., 0] = network(torch.from_numpy(image.copy())[None, None].to(DEVICE))[0, 0].cpu().numpy()
        output = colour.ycbcr2rgb(planes)
    pair = (truth[..., ::-1], (output.clip(0, 1) * 255).round()[..., ::-1], scale, "HWC", True)
    return metrics.calculate_psnr(*pair), metrics.calculate_ssim(*pair)


def basicsr_loop(source, count, names, scales):
    dataset = opened(source)
    images = [image.picture.pixels.transpose(1, 2, 0) for image in dataset.images((dataset.ids * count)[:count])]
    cases = [(None if name == "bicubic" else network_of(name, s).to(DEVICE), s) for name in names for s in scales]
    for network, scale in cases:
        basicsr_score(images[0][:48, :48], network, scale)
    return lambda: [basicsr_score(rgb, *case) for case in cases for rgb in images] and None


def bicubic_scoring(source, count, scales):
    from mfcn.bench.scoring.inputs import prepare
    from mfcn.bench.scoring.protocols import Luma
    from mfcn.bench.scoring.quality import from_model, score_batches

    dataset, protocol = opened(source), Luma()
    images = list(dataset.images((dataset.ids * count)[:count]))
    producers = {scale: from_model(mfcn.load("bicubic", scale).model, protocol) for scale in scales}

    def work():
        for scale, produce in producers.items():
            score_batches(produce, prepare(images, protocol, scale, DEVICE), protocol, DEVICE)

    return work


def whole_run(options):
    """From files to the report, in a fresh folder."""
    import mfcn.bench.running.runner

    def work():
        with tempfile.TemporaryDirectory() as folder:
            failures = mfcn.benchmark(**options, timing=False, out=folder).failures
        return {"peak MB": peak_megabytes()} | ({"failed": failures} if failures else {})

    return work


def _repeated(call, calls):
    def work():
        with torch.inference_mode():
            for _ in range(calls):
                call()
        synchronise(DEVICE)

    return work


def folded_as_onnx(name, scale, folder):
    """The rivals get the folded network too."""
    if not (path := Path(folder, f"{name}-{scale}.onnx")).exists():
        free, network = torch.export.Dim.DYNAMIC, network_of(name, scale)
        example = torch.rand(1, Contract.of(network).channels, 40, 48)
        options = {"dynamic_shapes": ({2: free, 3: free},), "external_data": False, "verbose": False}
        torch.onnx.export(fold(network, frozen=True), (example,), path, **options)
    return path


def network_call(engine, name, precision="fp32", scale=2, side=128, batch=1, calls=1, onnx=None):
    """The network alone, from a low-resolution image of `side` pixels, or from its enlargement if it takes that."""
    from mfcn.engines.eager import Eager
    from mfcn.engines.graphs import Graphed
    from mfcn.engines.model import Model
    from mfcn.engines.runtime import DTYPES, Runtime

    network = network_of(name, scale)
    side *= scale if Contract.of(network).takes_bicubic else 1
    x = torch.rand(batch, Contract.of(network).channels, side, side).to(DEVICE)
    if engine in ("onnxruntime", "openvino"):
        return _repeated(_foreign(engine, onnx, precision, x.numpy()), calls)
    if engine in ("torch.compile", "cuda graphs"):
        eager = Eager(fold(network, frozen=True).to(DEVICE), DTYPES[precision])
        run = torch.compile(eager, mode="reduce-overhead") if engine == "torch.compile" else Graphed(eager)
    else:
        model = Model(network, scale, Runtime.choose(str(DEVICE), precision, engine))
        model.expect(math.inf)
        run = model.compiled
    return _repeated(lambda: run(x), calls)


def training_step(engine, precision, name, scale, batch, patch, width=None):
    """A whole step of recipe `fast`. The engine `bare` is torch's forward and backward pass and nothing else.

    On a GPU, `compiled` is `eager` with `--compile`.
    """
    from mfcn.engines.promotion import Promotion
    from mfcn.engines.runtime import Runtime
    from mfcn.imaging.degradations import BICUBIC
    from mfcn.models import lite
    from mfcn.training.examples import Lesson
    from mfcn.training.patches import Ground, Kind, Pool, random_numbers
    from mfcn.training.recipe import find_recipe
    from mfcn.training.stepper import Stepper
    from mfcn.training.team import Team

    lite.WIDTH, architecture = width or 32, ARCHITECTURES[name]
    network = architecture.build(scale, **{"branched": True} if architecture.branched else {}).train()
    if engine == "bare":
        side = patch if Contract.of(network).takes_bicubic else patch // scale
        x, network = torch.rand(batch, 1, side, side).to(DEVICE), network.to(DEVICE, memory_format=torch.channels_last)

        def work():
            network.zero_grad()
            with torch.autocast(DEVICE.type):
                network(x).float().abs().mean().backward()
            synchronise(DEVICE)

        return work
    compiled = engine == "compiled"
    runtime = Runtime.choose(str(DEVICE), precision, "eager" if compiled else engine)
    recipe = find_recipe("fast", name, batch=batch, patch=patch)
    module = Promotion(network, runtime).attempt(0) or runtime.prepare(network, training=True)
    stepper = Stepper(network, module, [scale], recipe, runtime, Team(DEVICE), compiled)
    grounds = [Ground(torch.from_numpy(image.picture.pixels).to(DEVICE)) for image in opened("sample").images()]
    lesson = Lesson(Kind(np.dtype(np.uint8), 255, is_colour=True, pairs=None), Pool(grounds, patch), BICUBIC)
    steps = itertools.count()
    return lambda: (stepper.step(lesson, random_numbers(0, next(steps), batch), 1e-4, False), synchronise(DEVICE))


def enlargement(name, scale, engine, calls):
    """From RGB to 256×256 RGB on the device, as the report times it."""
    from mfcn.engines.runtime import Runtime

    model = require_source(ModelSpec.parse(name), scale).model(scale, Runtime.choose(str(DEVICE), "fp32", engine))
    model.expect(math.inf)
    low = torch.randint(256, (1, 3, 256 // scale, 256 // scale), dtype=torch.uint8, device=DEVICE)
    return _repeated(lambda: model.enlarge_rgb(low), calls)


def _foreign(engine, path, precision, x):
    if engine == "onnxruntime":
        import onnxruntime

        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        return lambda: session.run(None, {session.get_inputs()[0].name: x})
    import sys

    sys.modules["openvino_telemetry"] = None  # a benchmark reports to nobody
    import openvino

    hint = {"INFERENCE_PRECISION_HINT": precision.replace("fp", "f"), "PERFORMANCE_HINT": "LATENCY"}
    (model := openvino.Core().read_model(path)).reshape(x.shape)
    request = openvino.Core().compile_model(model, "CPU", hint).create_infer_request()
    return lambda: request.infer(x, share_inputs=True, share_outputs=True)
