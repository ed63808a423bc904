"""Which weights exist for the built-in networks, and where. Needs no torch."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from mfcn.support.downloads import Download, data_folder, ensure_present
from mfcn.support.files import PACKAGE
from mfcn.support.settings import read_yaml
from mfcn.support.specs import USUAL_SCALES

PAPERS_IMAGES = ("ucmerced:train", "resisc45:train")
MORE_IMAGES = ("ucmerced:extended", "resisc45:extended")
PAPERS_TRAINING = "700 aerial images"
GITHUB_FILES = "https://raw.githubusercontent.com"


@dataclass(frozen=True)
class Weights:
    architecture: str
    scales: tuple[int, ...]
    file: str  # in the package's weights folder; with a `download`, in the data folder
    download: Download | None = None
    licence: str = "MIT"
    citation: str = "mfcn-bench"
    trained_on: str = PAPERS_TRAINING  # for tables
    training_data: tuple[str, ...] = PAPERS_IMAGES  # the named sets from which a bundled one is made

    def path(self) -> Path:
        """The file, fetched first if need be."""
        folder = data_folder() if self.download else PACKAGE / "weights"
        return ensure_present(self.file, folder / self.file, self.download)


def _bundled(name: str, trained_on: str = PAPERS_TRAINING, data: tuple[str, ...] = PAPERS_IMAGES) -> Iterator[Weights]:
    for scale in USUAL_SCALES:
        yield Weights(name, (scale,), f"{name}-x{scale}.safetensors", trained_on=trained_on, training_data=data)


def _published() -> Iterator[Weights]:
    for name, entry in read_yaml(Path(__file__).with_name("published.yaml")).items():
        repository = entry["repository"]
        for file in entry["files"]:
            url = f"{GITHUB_FILES}/{repository}/{entry['commit']}/{file['path']}"
            download = Download(url=url, checksum=f"sha256:{file['sha256']}")
            place, scales = f"published/{repository}/{file['path']}", tuple(map(int, file["scales"]))
            yield Weights(name, scales, place, download, entry["licence"], repository, entry["trained_on"], ())


WEIGHTS = [
    *(Weights(name, USUAL_SCALES, f"{name}.safetensors") for name in ("vdsr", "drrn")),
    *chain(*map(_bundled, ("srcnn", "fsrcnn", "symrcn", "mfcn", "mfcn-a", "mfcn-b", "edsr", "span"))),
    *_bundled("mfcn-lite", "1,727 aerial + synthetic", MORE_IMAGES),
    *_bundled("mfcn-max", "1,727 aerial + synthetic", MORE_IMAGES),
    *_bundled("mfcn-sensor", "3,296 aerial + synthetic", (*MORE_IMAGES, "naip:train")),
    *_published(),
]


def find_weights(architecture: str, scale: int | None = None) -> Weights | None:
    """Those of `architecture` at `scale`, or at any scale."""
    return next((each for each in WEIGHTS if each.architecture == architecture and scale in (*each.scales, None)), None)
