"""Which weights exist for the built-in networks, and where. Needs no torch."""

from dataclasses import dataclass
from pathlib import Path

from mfcn.support.downloads import Download, data_folder, ensure_present
from mfcn.support.files import PACKAGE
from mfcn.support.specs import USUAL_SCALES


@dataclass(frozen=True)
class Weights:
    architecture: str
    scales: tuple[int, ...]
    file: str  # in the package's weights folder; with a `download`, in the data folder
    download: Download | None = None
    licence: str = "MIT"
    citation: str = "mfcn-bench"
    training_data: tuple[str, ...] = ("ucmerced:train", "resisc45:train")

    def path(self) -> Path:
        """The file, fetched first if need be."""
        folder = data_folder() if self.download else PACKAGE / "weights"
        return ensure_present(self.file, folder / self.file, self.download)


WEIGHTS = [Weights(name, USUAL_SCALES, f"{name}.safetensors") for name in ("vdsr", "drrn")] + [
    Weights(name, (scale,), f"{name}-x{scale}.safetensors")
    for name in ("srcnn", "fsrcnn", "symrcn", "mfcn", "mfcn-a", "mfcn-b", "edsr", "span", "mfcn-lite")
    for scale in USUAL_SCALES
]


def find_weights(architecture: str, scale: int | None = None) -> Weights | None:
    """Those of `architecture` at `scale`, or at any scale."""
    return next((each for each in WEIGHTS if each.architecture == architecture and scale in (*each.scales, None)), None)
