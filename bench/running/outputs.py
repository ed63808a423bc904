"""A folder of images that some model has already enlarged."""

from collections.abc import Sequence
from glob import escape

from mfcn.bench.results import UNNAMED_DEGRADATIONS
from mfcn.data.dataset import Dataset
from mfcn.data.names import Pairing, scale_folders, scale_in_path
from mfcn.support.errors import InputError
from mfcn.support.files import file_name
from mfcn.zoo.spec import ModelSpec


def exported_name(label: str, degradation: str) -> str:
    """The folder that holds a data set's images under one degradation, such as `tiles` or `tiles@box`."""
    return file_name(label if degradation in UNNAMED_DEGRADATIONS else f"{label}@{degradation}")


def find_outputs(
    spec: ModelSpec, dataset: Dataset, scales: Sequence[int], degradation: str, *, is_only_degradation: bool
) -> dict[int, Pairing]:
    """The files at each of `scales` where the model has any for `dataset` under `degradation`.

    Outputs have the ground truth's size at every scale, so their scale must be stated or stand in a name.
    """
    scales = [scale for scale in scales if scale in (spec.scales or scales)]
    name, ids = exported_name(dataset.label, degradation), dataset.ids
    folders = {scale: spec.locate(spec.source, dataset=name, scale=scale) for scale in scales}
    is_named = "{dataset}" in spec.source or any((folder / name).is_dir() for folder in folders.values())
    if not is_named and any(any(folder.glob(f"{escape(file_name(dataset.label))}@*")) for folder in folders.values()):
        return {}
    if not is_named and not is_only_degradation:
        raise InputError(
            f"Under which degradation were the images in {spec.source} made? Put them in subfolders named as by "
            f"`mfcn datasets export`, such as {exported_name(dataset.label, 'box')}, or pass one --degradation."
        )
    if "{scale}" in spec.source:
        return {scale: Pairing(folder, ids) for scale, folder in folders.items() if folder.is_dir()}
    if not scales or not folders[scales[0]].is_dir():
        return {}
    folder, by_scale = scale_folders(folders[scales[0]], name)
    if by_scale:
        return {scale: Pairing(by_scale[scale], ids) for scale in scales if scale in by_scale}
    pairing = Pairing(folder, ids)
    stated = set(spec.scales) if spec.scales and len(spec.scales) == 1 else None
    known = stated or pairing.tagged_scales or {scale_in_path(folder)} - {None}
    if not known and len(scales) > 1:
        raise InputError(
            f"Which scale are the images in {folder}? Put x2, x3 or x4 in the folder's or the files' names, "
            "give the model 'scales' in an experiment file, or pass one --scale."
        )
    return {scale: pairing for scale in scales if scale in (known or scales)}
