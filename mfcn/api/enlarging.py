"""Enlarging arrays, files and folders, and exporting a model."""

import functools
from contextlib import closing
from pathlib import Path
from typing import Any

from mfcn.api import Place
from mfcn.engines.export import export_onnx
from mfcn.engines.runtime import Runtime
from mfcn.models.card import Signature
from mfcn.scenes.folder import do_job, upscale_folder
from mfcn.scenes.upscaler import Upscaler
from mfcn.support.errors import InputError, ModelError
from mfcn.support.files import code_fingerprint, digest, require_new
from mfcn.support.ownership import exclusive
from mfcn.support.specs import ANY_SCALE
from mfcn.zoo.architectures import DEFAULT_MODEL
from mfcn.zoo.loaded import LoadedModel
from mfcn.zoo.loading import require_source
from mfcn.zoo.probe import examine
from mfcn.zoo.spec import ModelSpec

ModelName = str | Path | dict[str, Any]


def _source(model: ModelName, scale: int, device: str | None) -> tuple[LoadedModel, Signature]:
    if scale not in ANY_SCALE:
        raise InputError(f"The scale must be a whole number from {min(ANY_SCALE)} to {max(ANY_SCALE)}, not {scale!r}.")
    loaded = require_source(ModelSpec.parse(model), scale)
    if loaded.surroundings is None:  # our own networks depend on nothing that their fingerprint misses
        return loaded, [0]
    return loaded, examine(loaded.model(scale, Runtime.choose(device, engine="eager")))


def load(
    model: ModelName = DEFAULT_MODEL,
    scale: int = 2,
    *,
    device: str | None = None,
    precision: str = "fp32",
    tile: int | None = None,
) -> Upscaler:
    """A callable that enlarges arrays.

    Args:
        model: A built-in name, a source, or a model's entry as in an experiment file.
        scale: The factor.
        device: `cpu`, `cuda`, `cuda:N` or `mps`. By default CUDA, if it is there.
        precision: `fp32`, `fp16` or `bf16`.
        tile: Input pixels a side in one pass. By default chosen to fit memory.
    """
    return Upscaler(_source(model, scale, device)[0].model(scale, Runtime.choose(device, precision)), tile)


def upscale(
    source: Place,
    target: Place,
    model: ModelName = DEFAULT_MODEL,
    scale: int = 2,
    *,
    tile: int | None = None,
    cog: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    precision: str = "fp32",
    ray: str | None = None,
) -> Path:
    """Enlarge a file, or every image in a folder, and return the output's path.

    Args:
        source: An image, a scene or a folder.
        target: A file, whose extension sets the format, or a folder.
        model, scale, tile, device, precision: As for `load`.
        cog: Write Cloud Optimized GeoTIFF.
        overwrite: Replace an output that exists.
        ray: The address of a Ray cluster, over which to spread the files of a folder.
    """
    source, target = Path(source), Path(target)
    if not source.exists():
        raise InputError(f"{source} is not there.")
    if source.is_file():
        target = target / source.name if target.is_dir() else target
        if ray:
            raise InputError("--ray spreads the files of a folder; one file runs on one machine.")
        if target.exists() and target.samefile(source):
            raise InputError(f"{target} is the input, which is never overwritten.")
        with exclusive(target):
            require_new(target, overwrite)
            load(model, scale, device=device, precision=precision, tile=tile).file(source, target, cog=cog)
        return target

    loaded, signature = _source(model, scale, "cpu" if ray else device)
    spec, fingerprint = loaded.spec, loaded.fingerprint  # these travel to a cluster; the network does not
    settings = digest(fingerprint, code_fingerprint(), scale, precision, tile)
    enlarge_all = functools.partial(upscale_folder, source, target, settings, signature, cog=cog, overwrite=overwrite)
    if ray:
        from mfcn.support.pool import Pool

        def on_node(device: str) -> Upscaler:
            if (there := require_source(spec, scale)).fingerprint != fingerprint:
                raise ModelError("the model's files are different on this node")
            return Upscaler(there.model(scale, Runtime.choose(device, precision)), tile)

        with closing(Pool(ray, device, on_node)) as pool:
            enlarge_all(lambda jobs: pool.spread(do_job, ((job,) for job in jobs)))
    else:
        upscaler = Upscaler(loaded.model(scale, Runtime.choose(device, precision)), tile)
        enlarge_all(lambda jobs: ((job, do_job(upscaler, job)) for job in jobs))
    return target


def export(model: ModelName, scale: int, out: Place, *, overwrite: bool = False) -> float:
    """Write a model as ONNX, and return its largest difference from torch, as a share of the pixel range.

    Args:
        model, scale: As for `load`.
        out: The file to write.
        overwrite: Replace it if it exists.
    """
    with exclusive(Path(out)):
        require_new(Path(out), overwrite)
        return export_onnx(load(model, scale, device="cpu").model, Path(out))
