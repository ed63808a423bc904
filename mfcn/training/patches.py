"""Training patches, drawn and degraded on the device."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from mfcn.bench.scoring.protocols import Luma
from mfcn.data.dataset import Dataset
from mfcn.imaging.resize import resize, resize_8bit
from mfcn.models.contract import Contract
from mfcn.support.errors import InputError
from mfcn.support.progress import progress_bar
from mfcn.support.threads import map_ahead

RANDOM_NUMBERS = 6  # for each patch: image, two flips, a transposition, row and column


@dataclass
class Member:
    dataset: Dataset
    image: str
    bytes: int  # with all its smaller copies
    pixels: Tensor | None  # kept from the first reading while everything fits

    def read(self) -> Tensor:
        return Luma().pixels(self.dataset.read(self.image).picture, self.image) if self.pixels is None else self.pixels


class Corpus:
    """The training images, in as many groups (pages) as it takes for each to fit `page_bytes`."""

    def __init__(self, datasets: Sequence[Dataset], sizes: Sequence[float], patch: int, page_bytes: int) -> None:
        self.sizes, self.patch = sizes, patch
        self.digests: dict[str, dict[str, str]] = {}
        members, total = [], 0
        with progress_bar("Reading", sum(len(dataset.ids) for dataset in datasets)) as bar:
            for dataset in datasets:
                for image in dataset.images():
                    if not image.picture.is_8bit_colour:
                        raise InputError(f"Training takes 8-bit grey or RGB images, and {image.id} is neither.")
                    pixels = Luma().pixels(image.picture, image.id)
                    if min(pixels.shape[1:]) * max(sizes) < patch:
                        raise InputError(f"{image.id} is smaller than a patch of {patch}; pass a smaller --patch.")
                    self.digests.setdefault(dataset.name or dataset.label, {})[image.id] = image.digest
                    total += (size := int(pixels.numel() * sum(factor**2 for factor in sizes)))
                    members.append(Member(dataset, image.id, size, pixels if total <= page_bytes else None))
                    bar.advance()
        count = min(-(-total // page_bytes), len(members))
        for member in members if count > 1 else []:
            member.pixels = None
        self.pages = [members[start::count] for start in range(count)]  # each page gets some of every class

    def load(self, page: int, device: torch.device) -> "Pool":
        copies = []
        for pixels in map_ahead(Member.read, self.pages[page], ahead=8, threads=4):
            image = pixels.to(device)
            for size in (size for size in self.sizes if min(image.shape[1:]) * size >= self.patch):
                copies.append(image if size == 1 else resize_8bit(image, size).byte())
        return Pool(copies, self.patch)


class Pool:
    """Images in one flat tensor, from which a whole batch of flipped and turned crops is one gather."""

    def __init__(self, images: list[Tensor], patch: int) -> None:
        device = images[0].device
        self.pixels = torch.cat([image.flatten(1) for image in images], 1)
        self.heights, self.widths = torch.tensor([image.shape[1:] for image in images], device=device).T.contiguous()
        self.ends = (self.heights * self.widths).cumsum(0)
        self.ramp = torch.arange(patch, device=device)

    def draw(self, random: Tensor) -> Tensor:
        """N×3×patch×patch in 0..255, from N×6 integers below 2**62. Every pixel is about equally likely."""
        where, flip_rows, flip_columns, transpose, top, left = random.T[..., None, None]
        image = torch.searchsorted(self.ends, (where % self.pixels.shape[1]).contiguous(), right=True)
        height, width, ramp = self.heights[image], self.widths[image], self.ramp
        down = torch.where(flip_rows % 2 == 0, ramp[:, None], ramp.flip(0)[:, None])
        across = torch.where(flip_columns % 2 == 0, ramp, ramp.flip(0))
        row = torch.where(transpose % 2 == 0, down, across) + top % (height - len(ramp) + 1)
        column = torch.where(transpose % 2 == 0, across, down) + left % (width - len(ramp) + 1)
        places = self.ends[image] - height * width + row * width + column
        return self.pixels[:, places].transpose(0, 1).float()


def random_numbers(seed: int, step: int, batch: int) -> Tensor:
    """A function of the step alone, so that resuming, and any number of processes, draw the same patches."""
    return torch.from_numpy(np.random.default_rng([seed, step]).integers(1 << 62, size=(batch, RANDOM_NUMBERS)))


def training_pair(patches: Tensor, scales: Sequence[int], contract: Contract) -> tuple[Tensor, Tensor]:
    """What the network takes and what it should give. Several scales each get a share of the batch."""
    encode, inputs = contract.encoding.encode, []
    for scale, share in zip(scales, patches.tensor_split(len(scales)), strict=True):
        low = encode(Luma.degradation.shrink_8bit(share, 1 / scale))
        inputs.append(resize(low, scale) if contract.takes_bicubic else low)
    return torch.cat(inputs), encode(patches)
