"""A folder of images that some model has already enlarged."""

from collections.abc import Sequence

from mfcn.data.names import Pairing, scale_folders, scale_in_path
from mfcn.support.errors import InputError
from mfcn.support.files import file_name
from mfcn.zoo.spec import ModelSpec


def find_outputs(spec: ModelSpec, dataset: str, ids: Sequence[str], scales: Sequence[int]) -> dict[int, Pairing]:
    """The files at each of `scales` where the model has any.

    Outputs have the ground truth's size at every scale, so their scale must be stated or stand in a name.
    """
    scales = [scale for scale in scales if scale in (spec.scales or scales)]
    folders = {scale: spec.locate(spec.source, dataset=file_name(dataset), scale=scale) for scale in scales}
    if "{scale}" in spec.source:
        return {scale: Pairing(folder, ids) for scale, folder in folders.items() if folder.is_dir()}
    if not scales or not folders[scales[0]].is_dir():
        return {}
    folder, by_scale = scale_folders(folders[scales[0]], file_name(dataset))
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
