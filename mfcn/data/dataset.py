"""A data set ready to read: its images by id, in order."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rasterio.windows import Window

from mfcn.data.catalogue import Entry, read_ids
from mfcn.data.names import Finder, Pairing, index_images, only, scale_folders
from mfcn.data.scenes import SCENE_TILES, cover_scene, cut_scene, raster_size, sample_digest
from mfcn.data.spec import DatasetSpec
from mfcn.imaging.alignment import Fit, aligned
from mfcn.imaging.formats import TIFF_SUFFIXES, WRITTEN_SUFFIXES
from mfcn.imaging.pictures import Picture, find_images, read_picture
from mfcn.imaging.values import find_peak, require_declared_fill
from mfcn.support.downloads import ensure_present
from mfcn.support.errors import InputError, choose, listing, unknown
from mfcn.support.files import digest
from mfcn.support.specs import ANY_SCALE
from mfcn.support.threads import map_ahead

SHARD_VALUES = 3 * 128 * 256**2  # what is held decoded at once, and the unit of saved and shared work
DECODE_AHEAD = 16
LARGEST_WHOLE_PIXELS = 4096**2  # training reads a larger image in windows
WHOLE_SCENE = "the whole scene"  # among a checkpoint's images, for `scene_digest`


class Low(NamedTuple):
    """An image's real low-resolution pair."""

    path: Path
    picture: Picture
    fit: Fit | None = None  # by which the two are to be aligned


@dataclass
class Image:
    id: str
    picture: Picture
    digest: str
    low: dict[int, Low] = field(default_factory=dict)  # by scale, in paired data

    @property
    def identity(self) -> str:
        """Of its pixels and those of its pairs."""
        lows = [low.picture.digest() + ("aligned" if low.fit else "") for low in self.low.values()]
        return self.digest + (digest(*lows) if lows else "")

    def low_at(self, scale: int) -> Low:
        """Its pair at `scale`, once that is known to have the right size."""
        (bands, height, width), low = self.picture.pixels.shape, self.low[scale]
        count, *size = low.picture.pixels.shape
        is_colour = self.picture.is_8bit_colour and low.picture.is_8bit_colour  # grey may pair with RGB
        if size != [height // scale, width // scale] or (count != bands and not is_colour):
            raise InputError(
                f"{low.path} is {size[1]}×{size[0]} with {count} bands, which at ×{scale} does not give its ground "
                f"truth's {width}×{height} with {bands}."
            )
        return low

    def pair(self, scale: int) -> tuple[Picture, Picture | None]:
        """Ground truth and real input at `scale`, aligned if that was asked for. Without pairs, there is no input."""
        if not self.low:
            return self.picture, None
        low = self.low_at(scale)
        return aligned(self.picture, low.picture, scale, low.fit) if low.fit else (self.picture, low.picture)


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
    fits: dict[tuple[str, int], Fit] = field(default_factory=dict)  # by id and scale, once its pairs are measured
    aligns: bool = False  # its pairs, by those
    is_scene: bool = False
    covers_scene: bool = False  # its windows are all of the scene, and not a sample

    def _low(self, image: str, scale: int, path: Path) -> Low:
        window = self.windows.get(image)
        coarse = window and Window(*(pixels // scale for pixels in window.flatten()))
        return Low(path, _read_judged(path, coarse), self.fits.get((image, scale)) if self.aligns else None)

    def read(self, image: str) -> Image:
        picture = _read_judged(only(image, self.files[image]), self.windows.get(image))
        low = {scale: self._low(image, scale, files[image]) for scale, files in sorted((self.low or {}).items())}
        return Image(image, picture, picture.digest(), low)

    @property
    def scene_digest(self) -> str:
        """Names a scene, however it is cut."""
        return sample_digest(self.files[self.ids[0]][0])

    def in_windows(self) -> "Dataset":
        """With every pixel, for training: a scene, and any image too large to hold, as windows that cover it."""
        step, origins, windows = math.lcm(*self.low or [1]), dict[str, str](), dict[str, Window]()
        for image in self.ids[:1] if self.is_scene else self.ids:
            path = self.files[image][0]
            is_plain = path.suffix.lower() not in TIFF_SUFFIXES and path.suffix.lower() in WRITTEN_SUFFIXES
            if self.is_scene or (not is_plain and math.prod(raster_size(path)) > LARGEST_WHOLE_PIXELS):
                parts = {name if self.is_scene else f"{image}/{name}": w for name, w in cover_scene(path, step).items()}
                origins.update(dict.fromkeys(parts, image))
                windows.update(parts)
            else:
                origins[image] = image
        files = {name: self.files[image] for name, image in origins.items()}
        low = self.low and {s: {name: at[image] for name, image in origins.items()} for s, at in self.low.items()}
        return replace(self, files=files, ids=list(origins), windows=windows, low=low, covers_scene=self.is_scene)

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
    low = spec.locate(spec.low) if spec.low else None
    scale = _scene_scale(path, low) if low else 1
    windows = cut_scene(path, spec.tiles or SCENE_TILES, scale)
    entry.note = f"Tiles cut from the scene {path.name}."
    files, pairs = {image: [path] for image in windows}, {scale: dict.fromkeys(windows, low)} if low else None
    return Dataset(label, entry, files, list(windows), windows=windows, low=pairs, is_scene=True)


def _scene_scale(high: Path, low: Path) -> int:
    if not low.is_file():
        raise InputError(f"{high} is one scene, so its pair must be one file, and {low} is not.")
    (height, width), (low_height, low_width) = raster_size(high), raster_size(low)
    scale = round(width / low_width)
    if scale not in ANY_SCALE or max(abs(height - low_height * scale), abs(width - low_width * scale)) >= scale:
        raise InputError(
            f"{low} is {low_width}×{low_height}, which no scale from 2 to 8 brings to the {width}×{height} of {high}. "
            "Name the high-resolution file first, and cut both to the same ground."
        )
    return scale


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
    if spec.tiles and not dataset.is_scene:
        raise InputError(f"{spec.source} is not one scene, so its key 'tiles' would be ignored. Remove the key.")
    dataset.peak = spec.peak or dataset.entry.peak
    if spec.low and not dataset.is_scene:
        dataset.low = _paired(dataset, spec.locate(spec.low))
    elif dataset.entry.low:
        dataset.low = _paired(dataset, dataset.entry.locate(dataset.entry.low))
    return dataset
