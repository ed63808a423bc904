"""Atomic writing and content digests."""

import csv
import functools
import hashlib
import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mfcn.support.errors import InputError

PACKAGE = Path(__file__).parent.parent


@contextmanager
def replacing(path: Path, tag: str | None = None) -> Iterator[Path]:
    """Yield a hidden path to write to, which becomes `path` only if the block ends well.

    A `tag` fixes that path, so that the next attempt replaces what a killed one left behind.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{digest(path.name)}.{tag or os.getpid()}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    """Write `content` to `path`, whole or not at all."""
    with replacing(path) as partial:
        partial.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)


def require_new(path: Path, overwrite: bool) -> None:
    """Refuse to write the file `path` if it exists, unless `overwrite` allows it."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Pass --overwrite to replace it.")


def digest(*parts: object) -> str:
    """A short name for the content of byte strings and the text of anything else."""
    hasher = hashlib.sha256()
    for part in parts:
        content = part if isinstance(part, bytes | memoryview) else ascii(part).encode()
        hasher.update(len(content).to_bytes(8))
        hasher.update(content)
    return hasher.hexdigest()[:16]


def digest_files(paths: Iterable[Path]) -> str:
    """A short name for the content of these files, in this order."""
    contents = []
    for path in paths:
        with path.open("rb") as file:
            contents.append(hashlib.file_digest(file, "sha256").digest())
    return digest(*contents)


@functools.cache
def code_fingerprint() -> str:
    """Of every source file of this package, so that none can be overlooked."""
    walk = os.walk(PACKAGE, followlinks=True)
    paths = (Path(folder, name) for folder, _, names in walk for name in names)
    return digest_files(sorted(path for path in paths if path.suffix == ".py"))


def file_name(label: str) -> str:
    """A label as one path component that every file system accepts."""
    return re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", label).strip(". ") or "_"


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """CSV in which text that a spreadsheet would run as a formula gets a leading apostrophe."""
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell for cell in row]
        for row in rows
    )
    return out.getvalue()
