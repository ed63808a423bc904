"""Image ids, and pairing files with them by name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from mfcn.imaging.formats import READ_SUFFIXES
from mfcn.imaging.pictures import find_images
from mfcn.support.errors import InputError, listing
from mfcn.support.specs import ANY_SCALE

# What tools append to a name: `x4`, `_x4`, `_SwinIR`. A bare number would name another image.
TOOL_SUFFIX = re.compile(r"x\d([-_. ].*)?|[-_. ](?![-_. \d]*$).+")
SCALE_TAG = re.compile(r"x([2-8])(?![0-9a-z])")
FOLDER_SCALE_TAG = re.compile(r"(?:(?<![a-z])[xX]|(?<=[a-z])X)([2-8])(?!\d)|(?<![A-Za-z0-9])([2-8])[xX](?![A-Za-z0-9])")


def fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def index_images(folder: Path, *, with_outputs: bool = False) -> dict[str, list[Path]]:
    """Id → files; an id is the path within `folder` without its extension."""
    index = defaultdict(list)
    for path in find_images(folder, with_outputs=with_outputs):
        name = path.relative_to(folder).with_suffix("").as_posix()
        index[unicodedata.normalize("NFC", name).encode(errors="backslashreplace").decode()].append(path)
    return dict(sorted(index.items()))


def only(image: str, paths: Sequence[Path]) -> Path:
    """The one file of `paths` that stands for `image`."""
    if len(paths) > 1:
        raise InputError(f"{listing([str(path) for path in paths])} all stand for image '{image}'; keep one.")
    return paths[0]


class Finder:
    """Looks up ids as people type them: in any letter case, with or without the extension."""

    def __init__(self, ids: Iterable[str]) -> None:
        self.exact = set(ids)
        self.folded = {fold(image): image for image in self.exact}

    def find(self, typed: str) -> str | None:
        typed = typed.replace("\\", "/")
        stem, dot, extension = typed.rpartition(".")
        for name in (typed, stem) if f"{dot}{extension}".lower() in READ_SUFFIXES else (typed,):
            if found := name if name in self.exact else self.folded.get(fold(name)):
                return found
        return None


def _child(folder: Path, *names: str) -> Path | None:
    wanted = {fold(name) for name in names}
    return next((path for path in sorted(folder.iterdir()) if path.is_dir() and fold(path.name) in wanted), None)


def scale_folders(folder: Path, dataset: str) -> tuple[Path, dict[int, Path]]:
    """The data set's folder within `folder`, and its subfolders `x2`, `X3` and so on."""
    folder = _child(folder, dataset) or folder
    return folder, {scale: found for scale in ANY_SCALE if (found := _child(folder, f"x{scale}", f"{scale}x"))}


def scale_in_path(folder: Path) -> int | None:
    tags = (FOLDER_SCALE_TAG.search(part) for part in reversed(folder.parts[-2:]))
    return next((int(tag[1] or tag[2]) for tag in tags if tag), None)


class Pairing:
    """The files of a folder, each assigned to the image whose name it carries."""

    def __init__(self, folder: Path, ids: Sequence[str]) -> None:
        self.folder, self.ids = folder, ids
        self.files: dict[str, list[tuple[Path, int | None]]] = defaultdict(list)
        self.extra: list[str] = []
        names = {fold(image): image for image in ids}
        by_base = defaultdict(list)
        for image in ids:
            by_base[fold(image).rpartition("/")[2]].append(image)
        names = {base: images[0] for base, images in by_base.items() if len(images) == 1} | names
        for name, paths in index_images(folder, with_outputs=True).items():
            if match := self._match(fold(name), names):
                self.files[match[0]] += [(path, match[1]) for path in paths]
            else:
                self.extra.append(name)

    @staticmethod
    def _match(name: str, names: Mapping[str, str]) -> tuple[str, int | None] | None:
        for end in range(len(name), name.rfind("/") + 1, -1):
            suffix = name[end:]
            if name[:end] in names and (not suffix or TOOL_SUFFIX.fullmatch(suffix)):
                tag = SCALE_TAG.search(suffix)
                return names[name[:end]], int(tag[1]) if tag else None
        return None

    @property
    def tagged_scales(self) -> set[int]:
        return {scale for files in self.files.values() for _, scale in files if scale}

    def at(self, scale: int) -> dict[str, Path]:
        found = {image: [path for path, tag in self.files[image] if tag in (scale, None)] for image in self.ids}
        if missing := [image for image, paths in found.items() if not paths]:
            parts = [(missing, "missing"), (self.extra, "extra")]
            told = [f"{listing(names)} {'is' if len(names) == 1 else 'are'} {state}" for names, state in parts if names]
            raise InputError(f"In {self.folder}, {', '.join(told)}.")
        return {image: only(image, paths) for image, paths in found.items()}
