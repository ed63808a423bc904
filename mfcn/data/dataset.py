"""A data set ready to read: its images by id, in order."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from mfcn.data.catalogue import Entry, read_ids
from mfcn.data.names import Finder, Pairing, index_images, only, scale_folders
from mfcn.data.scenes import cut_scene
from mfcn.data.spec import DatasetSpec
from mfcn.imaging.pictures import Picture, find_images, read_picture
from mfcn.imaging.values import find_peak, require_declared_fill
from mfcn.support.downloads import ensure_present
from mfcn.support.errors import InputError, choose, listing, unknown
from mfcn.support.files import digest
from mfcn.support.threads import map_ahead

SHARD_VALUES = 3 * 128 * 256**2  # what is held decoded at once, and the unit of saved and shared work
DECODE_AHEAD = 16
SCENE_TILES = 24


@dataclass
class Image:
    id: str
    picture: Picture
    digest: str
    low: dict[int, tuple[Path, Picture]] = field(default_factory=dict)  # by scale, in paired data

    @property
    def identity(self) -> str:
        """Of its pixels and those of its pairs."""
        lows = [picture.digest() for _, picture in self.low.values()]
        return self.digest + (digest(*lows) if lows else "")


def _read_judged(path: Path, window: Window | None = None) -> Picture:
    """Read, and refused where enlarging would refuse it."""
    picture = read_picture(path, window)
    try:
        for number, values in enumerate(picture.visible_values() if picture.pixels.dtype != np.uint8 else [], 1):
            require_declared_fill(values, number)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return picture


@dataclass
class Dataset:
    label: str
    entry: Entry
    files: dict[str, list[Path]]  # all that the folder holds, since a figure may lie outside the split
    ids: list[str]
    name: str | None = None  # in the catalogue
    split: str | None = None
    expected_digest: str | None = None
    windows: dict[str, Window] = field(default_factory=dict)
    low: dict[int, dict[str, Path]] | None = None  # scale → id → file, for paired data
    peak: float | None = None

    def read(self, image: str) -> Image:
        picture = _read_judged(only(image, self.files[image]), self.windows.get(image))
        low = {scale: (files[image], _read_judged(files[image])) for scale, files in sorted((self.low or {}).items())}
        return Image(image, picture, picture.digest(), low)

    def images(self, ids: Sequence[str] | None = None) -> Iterator[Image]:
        """Decoded in threads, ahead of their use."""
        return map_ahead(self.read, self.ids if ids is None else ids, DECODE_AHEAD, min(os.cpu_count() or 1, 8))

    def shards(self) -> Iterator[list[Image]]:
        shard: list[Image] = []
        values = 0
        for image in self.images():
            shard.append(image)
            if (values := values + image.picture.pixels.size) >= SHARD_VALUES:
                yield shard
                shard, values = [], 0
        if shard:
            yield shard

    def scales(self, wanted: Sequence[int]) -> list[int]:
        return [scale for scale in wanted if self.low is None or scale in self.low]

    def found_peak(self) -> float:
        """The top of the range that the images' values have."""
        return find_peak(values for image in self.images() for values in image.picture.visible_values())


def content_digest(digests: dict[str, str]) -> str:
    return digest(*digests.items())


def _listed(files: dict[str, list[Path]], split: Path | None, folder: Path) -> list[str]:
    if split is None:
        ids = list(files)
    else:
        finder = Finder(files)
        found = {typed: finder.find(typed) for typed in read_ids(split)}
        if absent := [typed for typed, image in found.items() if image is None]:
            raise InputError(f"{folder} lacks {len(absent)} of the images in {split.name}: {listing(absent)}.")
        ids = sorted(set(filter(None, found.values())))
    if not ids:
        raise InputError(f"{split or folder} has no images, or only some that mfcn wrote.")
    return ids


def _paired(dataset: Dataset, folder: Path) -> dict[int, dict[str, Path]]:
    if not folder.is_dir():
        raise InputError(f"The low-resolution folder {folder} is not there.")
    folder, by_scale = scale_folders(folder, dataset.label)
    if by_scale:
        return {scale: Pairing(subfolder, dataset.ids).at(scale) for scale, subfolder in by_scale.items()}
    pairing = Pairing(folder, dataset.ids)
    if tagged := pairing.tagged_scales:
        return {scale: pairing.at(scale) for scale in tagged}
    files, first = pairing.at(0), dataset.ids[0]
    scale = round(dataset.read(first).picture.pixels.shape[2] / read_picture(files[first]).pixels.shape[2])
    return {scale: files}


def _named(spec: DatasetSpec, name: str, entry: Entry, usual_split: str) -> Dataset:
    typed = spec.source.partition(":")[2]
    if typed and spec.split:
        raise InputError(f"{spec.source} names a split, and so does its key 'split'. Remove one.")
    split_name = usual_split if usual_split in entry.splits else entry.default_split
    split_name = choose(f"split of {name}", typed, entry.splits) if typed else split_name
    split = entry.splits[split_name] if split_name else None
    files = index_images(ensure_present(name, entry.folder, entry.download))
    ids = _listed(files, spec.split or (split.ids if split else None), entry.folder)
    label = spec.label or (name if split_name == entry.default_split else f"{name}:{split_name}")
    title = spec.label or (entry.title or name) + ("" if label == name else f" ({split_name})")
    expected = split.pixels if split and not spec.split else None
    return Dataset(label, entry.model_copy(update={"title": title}), files, ids, name, split_name, expected)


def _unnamed(spec: DatasetSpec, path: Path) -> Dataset:
    label = spec.label or (path.resolve().name if path.is_dir() else path.stem)
    entry = Entry(root=str(path.absolute()), title=label)
    if path.is_dir():
        files = index_images(path)
        return Dataset(label, entry, files, _listed(files, spec.split, path))
    if spec.split:
        raise InputError(f"{spec.source} is one scene, so its key 'split' would be ignored. Remove the key.")
    windows = cut_scene(path, spec.tiles or SCENE_TILES)
    entry.note = f"Tiles cut from the scene {path.name}."
    return Dataset(label, entry, {image: [path] for image in windows}, list(windows), windows=windows)


def _is_another_folder(path: Path, entry: Entry) -> bool:
    """Whether `path` holds images, and is not simply where the named set lies."""
    return path.is_dir() and not entry.folder.resolve().is_relative_to(path.resolve()) and bool(find_images(path))


def open_dataset(spec: DatasetSpec, catalogue: dict[str, Entry], usual_split: str = "test") -> Dataset:
    """The set that `spec` names. A name alone means its `usual_split`, if it has that."""
    name, path = spec.source.partition(":")[0].lower(), spec.locate(spec.source)
    if name in catalogue:
        if _is_another_folder(path, catalogue[name]):
            raise InputError(
                f"'{spec.source}' is a named data set and also a folder of images. Write ./{spec.source} for the "
                f"folder, or {name}: with the colon for the named set."
            )
        dataset = _named(spec, name, catalogue[name], usual_split)
    elif path.exists():
        dataset = _unnamed(spec, path)
    else:
        raise InputError(f"{unknown('data set', spec.source, catalogue)} Nor is {path} a folder or a file.")
    if spec.tiles and not dataset.windows:
        raise InputError(f"{spec.source} is not one scene, so its key 'tiles' would be ignored. Remove the key.")
    dataset.peak = spec.peak or dataset.entry.peak
    if spec.low:
        dataset.low = _paired(dataset, spec.locate(spec.low))
    elif dataset.entry.low:
        dataset.low = _paired(dataset, dataset.entry.locate(dataset.entry.low))
    return dataset
