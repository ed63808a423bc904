"""The training images: read once to be checked and named, then held a page at a time."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mfcn.bench.scoring.inputs import paired_low
from mfcn.bench.scoring.protocols import Bands, Luma, Protocol
from mfcn.data.dataset import WHOLE_SCENE, Dataset, Image
from mfcn.data.pairs import pairs_degradation
from mfcn.imaging.degrading import rounded
from mfcn.imaging.pictures import Picture
from mfcn.imaging.resize import resize, resize_8bit
from mfcn.imaging.values import Stretch, repeated
from mfcn.models.contract import Contract
from mfcn.scenes.opening import open_scene
from mfcn.support.errors import InputError
from mfcn.support.progress import progress_bar
from mfcn.support.threads import map_ahead
from mfcn.training.patches import Ground, Kind, Pool

LEAST_VALID_SHARE = 0.02


class Reader:
    """Turns the images of one data set into what a network with `contract` trains on at `scale`."""

    def __init__(self, dataset: Dataset, contract: Contract, scale: int) -> None:
        self.dataset, self.contract, self.scale = dataset, contract, scale
        self._pairs = pairs_degradation(dataset, scale) if dataset.low else None
        self._scene_stretches = functools.cache(self._survey)

    @functools.cached_property
    def _peak(self) -> float:
        return self.dataset.peak or self.dataset.found_peak()

    def protocol(self, picture: Picture) -> Protocol:
        """The one under which the network meets such pictures in a benchmark."""
        if picture.is_8bit_colour and not self.contract.takes_bands:
            return Luma()
        return Bands(255 if picture.pixels.dtype == np.uint8 else self._peak)

    @staticmethod
    def _survey(path: Path) -> list[Stretch]:
        with open_scene(path) as scene:
            return [stretch for band, stretch in enumerate(scene.stretches) if band != scene.alpha]

    def stretches(self, image: str, picture: Picture) -> list[Stretch]:
        """For each band, the one that enlarging its file would use."""
        if image in self.dataset.windows and picture.pixels.dtype != np.uint8:
            return self._scene_stretches(self.dataset.files[image][0])
        return [Stretch.fit(values) for values in picture.visible_values()]

    def grounds(self, image: Image) -> tuple[Kind, list[Ground]]:
        """A picture whole, or else each band that varies, unless the network takes all bands at once."""
        scale = self.scale
        picture, low_picture = image.pair(scale)
        protocol = self.protocol(picture)
        picture = protocol.screened(picture, image.id)
        kind = Kind(picture.pixels.dtype, protocol.peak, isinstance(protocol, Luma), self._pairs)
        visible = picture.visible()
        if visible is not None and visible.mean() < LEAST_VALID_SHARE:
            return kind, []
        pixels, low = protocol.pixels(picture, image.id), None
        if low_picture:
            height, width = (side * scale for side in low_picture.pixels.shape[1:])
            pixels, visible = pixels[:, :height, :width], None if visible is None else visible[:height, :width]
            low = _compact(paired_low(low_picture, image.low[scale].path, pixels, protocol), kind)
            if (covered := low_picture.visible()) is not None:
                visible = repeated(covered, scale) & (True if visible is None else visible)
        pixels, valid = _compact(pixels, kind), None if visible is None else torch.from_numpy(visible)[None]
        if kind.is_colour:
            return kind, [Ground(pixels, valid, low)]
        stretches = self.contract.band_stretches(self.stretches(image.id, picture), image.id)
        ends = torch.tensor([[each.low, each.high] for each in stretches], dtype=torch.float32).T[..., None, None]
        if self.contract.takes_bands:
            return kind, [Ground(pixels, valid, low, ends)]
        bands = (slice(band, band + 1) for band, each in enumerate(stretches) if each.high > each.low)
        return kind, [Ground(pixels[at], valid, None if low is None else low[at], ends[:, at]) for at in bands]


def _compact(pixels: Tensor, kind: Kind) -> Tensor:
    return pixels.byte() if kind.dtype == np.uint8 else pixels


@dataclass
class Member:
    reader: Reader
    image: str
    held: tuple[Kind, list[Ground]] | None  # from the first reading, while everything fits

    def read(self) -> tuple[Kind, list[Ground]]:
        return self.held or self.reader.grounds(self.reader.dataset.read(self.image))


@dataclass
class Page:
    """The images that are on the device."""

    pools: dict[Kind, Pool]
    areas: dict[Kind, int]  # of ground, however many bands show it

    def pick(self, share: float) -> tuple[Kind, Pool]:
        """The pool that lies `share` of the way through the ground."""
        ends = np.cumsum(list(self.areas.values()))
        kind = list(self.areas)[int(np.searchsorted(ends, share * ends[-1], "right"))]
        return kind, self.pools[kind]


class Corpus:
    """The training images, in as many groups (pages) as it takes for each to fit `page_bytes`."""

    def __init__(self, readers: Sequence[Reader], sizes: Sequence[float], patch: int, page_bytes: int) -> None:
        self.sizes, self.patch = sizes, patch
        self.digests: dict[str, dict[str, str]] = {}
        self.pair_digests: list[str] = []
        members, total = [], 0
        with progress_bar("Reading", sum(len(reader.dataset.ids) for reader in readers)) as bar:
            for reader in readers:
                dataset = reader.dataset
                digests = self.digests.setdefault(dataset.name or dataset.label, {})
                digests |= {WHOLE_SCENE: dataset.scene_digest} if dataset.covers_scene else {}
                for image in dataset.images():
                    kind, grounds = reader.grounds(image)
                    if grounds:
                        factors = self._factors(kind, grounds[0])
                        if not factors:
                            raise InputError(f"{image.id} is smaller than a patch of {patch}; pass a smaller --patch.")
                        digests[image.id] = image.digest
                        self.pair_digests += [image.identity] if image.low else []
                        held = (tensor for ground in grounds for tensor in ground if tensor is not None)
                        total += int(sum(tensor.nbytes for tensor in held) * sum(factor**2 for factor in factors))
                        members.append(Member(reader, image.id, (kind, grounds) if total <= page_bytes else None))
                    bar.advance()
        if not members:
            raise InputError("The training images are all nodata or constant.")
        count = min(-(-total // page_bytes), len(members))
        for member in members if count > 1 else []:
            member.held = None
        self.pages = [members[start::count] for start in range(count)]  # each page gets some of every class

    def _factors(self, kind: Kind, ground: Ground) -> list[float]:
        """Shrinking a real pair would change the very blur that is to be learned."""
        sizes = [1] if kind.pairs else self.sizes
        return [size for size in sizes if min(ground.pixels.shape[1:]) * size >= self.patch]

    def _copies(self, kind: Kind, ground: Ground) -> Iterator[Ground]:
        for size in self._factors(kind, ground):
            if size == 1:
                yield ground
                continue
            shrunk = resize_8bit(ground.pixels, size) if kind.is_colour else resize(ground.pixels.float(), size)
            valid = None if ground.valid is None else (resize(ground.valid.float(), size) - 1).abs() < 0.01
            yield ground._replace(pixels=_compact(rounded(shrunk, kind.dtype), kind), valid=valid)

    def load(self, page: int, device: torch.device) -> Page:
        copies, areas = defaultdict[Kind, list[Ground]](list), Counter[Kind]()
        for kind, grounds in map_ahead(Member.read, self.pages[page], ahead=8, threads=4):
            areas[kind] += grounds[0].pixels[0].numel()
            for pixels, *others in grounds:
                moved = Ground(pixels.to(device), *(None if each is None else each.to(device) for each in others))
                copies[kind] += self._copies(kind, moved)
        return Page({kind: Pool(grounds, self.patch) for kind, grounds in copies.items()}, areas)


def fit_band_ranges(readers: Sequence[Reader]) -> tuple[tuple[float, float], ...]:
    """For each band, the values that a network gets as 0 and 1: one stretch over most of what the images span."""
    found = []
    for reader in readers:
        for image in reader.dataset.images():
            if image.picture.visible_values().size:
                stretches = reader.contract.band_stretches(reader.stretches(image.id, image.picture), image.id)
                found.append([(each.low, each.high) for each in stretches])
    if not found:
        raise InputError("The training images are all nodata.")
    lows, highs = np.percentile(np.array(found)[..., 0], 10, 0), np.percentile(np.array(found)[..., 1], 90, 0)
    pairs = zip(lows.tolist(), highs.tolist(), strict=True)
    return tuple(Stretch(low, high if high > low else low + 1).unit_range for low, high in pairs)
