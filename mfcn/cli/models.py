"""`mfcn upscale`, `train`, `export` and `models`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import mfcn
from mfcn.cli.options import (
    DEGRADATION_HELP,
    Align,
    DatasetsFile,
    Device,
    EngineName,
    Low,
    Many,
    Overwrite,
    Precision,
    Ray,
)
from mfcn.support.errors import InputError
from mfcn.zoo.architectures import ARCHITECTURES, DEFAULT_MODEL

Area = tuple[float, float, float, float] | None
Mtf = Annotated[float | None, Option(metavar="M", help="The sensor's MTF at Nyquist, for mfcn-sensor.")]
Scale = Annotated[int, Option(help="The factor: 2, 3 or 4 for the built-in networks.")]


def upscale(
    source: Annotated[list[Path], Argument(metavar="INPUT...", help="Images or scenes, or one folder.")],
    target: Annotated[Path, Argument(metavar="OUTPUT", help="A file, whose extension sets the format, or a folder.")],
    model: Annotated[
        str | None, Option(help=f"A name, checkpoint or other source. By default {DEFAULT_MODEL}.")
    ] = None,
    scale: Scale = 2,
    mtf: Mtf = None,
    stack: Annotated[bool, Option("--stack", help="The inputs are the bands of one scene.")] = False,
    bounds: Annotated[Area, Option(metavar="WEST SOUTH EAST NORTH", help="Only this area, in the scene's CRS.")] = None,
    tile: Annotated[int | None, Option(min=8, help="Input pixels a side. By default chosen to fit memory.")] = None,
    cog: Annotated[bool, Option("--cog", help="Write a Cloud Optimized GeoTIFF.")] = False,
    overwrite: Overwrite = False,
    device: Device = None,
    precision: Precision = None,
    ray: Ray = None,
) -> None:
    """Enlarge an image, a whole scene or a folder."""
    options: dict[str, Any] = {"tile": tile, "cog": cog, "overwrite": overwrite, "device": device, "ray": ray}
    options |= {"stack": stack, "bounds": bounds, "mtf": mtf}
    print(f"Wrote {mfcn.upscale(source, target, model, scale, precision=precision or 'fp32', **options)}")


def train(
    model: Annotated[str, Argument(help="A built-in name, file.py:factory, or 'zoo' for every built-in network.")],
    out: Annotated[Path, Option(help="The .safetensors file to write; a folder for the zoo.")],
    scale: Annotated[Many, Option(metavar="N", help="Repeatable for networks that serve all scales.")] = None,
    dataset: Annotated[list[str] | None, Option(metavar="D", help="Repeatable. By default the paper's 700.")] = None,
    val: Annotated[list[str] | None, Option(metavar="D", help="Validation images. Repeatable.")] = None,
    datasets_file: DatasetsFile = None,
    degradation: Annotated[Many, Option(metavar="D", help=f"{DEGRADATION_HELP} Or a range: mtf=0.1..0.6.")] = None,
    low: Low = None,
    align: Align = False,
    recipe: Annotated[str | None, Option(help="A built-in recipe, by default fast, or a YAML file.")] = None,
    steps: Annotated[int | None, Option(help="The budget in steps.")] = None,
    minutes: Annotated[float | None, Option(help="The budget in minutes of training.")] = None,
    budget: Annotated[str | None, Option(help="For the zoo: full (the default), medium or small.")] = None,
    only: Annotated[Many, Option(metavar="NAME", help="For the zoo: this network alone. Repeatable.")] = None,
    repeats: Annotated[bool, Option("--repeats", help="For the zoo: other seeds and longer runs, at ×4.")] = False,
    batch: Annotated[int | None, Option(help="Patches a step, over all processes.")] = None,
    patch: Annotated[int | None, Option(help="Side of a patch, in ground-truth pixels.")] = None,
    rate: Annotated[float | None, Option(help="The peak learning rate.")] = None,
    seed: Annotated[int | None, Option(help="By default 0.")] = None,
    init: Annotated[str | None, Option(metavar="FILE", help="Fine-tune from these weights, or 'bundled'.")] = None,
    device: Device = None,
    precision: Precision = None,
    engine: EngineName = None,
    compiled: Annotated[bool, Option("--compile", help="Pass the network through torch.compile.")] = False,
    memory_mb: Annotated[float | None, Option(help="The most image data to hold on the device.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model. Repeat the call to continue an interrupted one."""
    from mfcn.api import training

    options: dict[str, Any] = {"datasets": dataset, "val": val, "datasets_file": datasets_file, "seed": seed}
    options |= {"steps": steps, "batch": batch, "patch": patch, "memory_mb": memory_mb}
    options |= {"device": device, "precision": precision, "engine": engine, "compile": compiled, "overwrite": overwrite}
    single: dict[str, Any] = {"recipe": recipe, "minutes": minutes, "rate": rate, "init": init}
    single |= {"degradations": degradation, "low": low, "align": align}
    if model == "zoo":
        if scale or any(single.values()):
            raise InputError("The zoo's scales, recipes, rates, starts and degradations are fixed. Drop those options.")
        training.train_zoo(out, budget or "full", only or (), repeats, **options)
    elif budget or only or repeats or not scale:
        raise InputError("One model needs --scale, and takes --steps or --minutes, not --budget, --only or --repeats.")
    else:
        training.train(model, scale, out, **options, **single)


def export(
    model: Annotated[str, Argument(help="A built-in name or a checkpoint.")],
    scale: Scale,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    mtf: Mtf = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a model as ONNX, from RGB to RGB in [0, 1]."""
    difference = mfcn.export(model, scale, out, mtf=mtf, overwrite=overwrite)
    print(f"Wrote {out}. In onnxruntime it differs from torch by at most {difference:.1e} of the pixel range.")


def list_models() -> None:
    """List the built-in models."""
    from mfcn.cli.terminal import print_rows
    from mfcn.models.card import read_card
    from mfcn.support.specs import USUAL_SCALES
    from mfcn.zoo.weights import find_weights

    rows = []
    for name, architecture in ARCHITECTURES.items():
        row = [name, architecture.credit + (" (reconstructed)" if architecture.reconstruction else "")]
        if weights := find_weights(name):
            card = None if weights.download else read_card(weights.path())
            scales = " ".join(f"×{scale}" for scale in USUAL_SCALES if find_weights(name, scale))
            state = str(card.training.budget) if card else f"downloaded on first use; {scales}"
            row += [state, weights.trained_on, f"{weights.citation}, {weights.licence}"]
        rows.append([*row, "", "", ""][:5])
    print_rows(("Name", "After", "Weights", "Trained on", "Credit and terms"), rows)
