"""Who may write where, and how to tell our own outputs from a user's images."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mfcn.support.errors import InputError
from mfcn.support.files import digest

RUN_MARK = ".parts"  # the folder of finished work within a run
REPORT_MARK = ".rendered"  # lists the files of a report
EXPORT_MARK = ".mfcn-export"
JOURNAL = ".mfcn-upscale"  # lists enlargements, which may stand among a user's other images
CURVE_SUFFIX = ".curve.png"


@contextmanager
def exclusive(place: Path) -> Iterator[None]:
    """Be the only call that writes to `place`, a file or a folder. A killed call's lock ends with it."""
    from filelock import FileLock, Timeout

    resolved = place.resolve()
    # A folder's parent need not be writable, so the lock of a folder lies inside it.
    path = resolved / ".lock" if resolved.is_dir() else resolved.with_name(f".{digest(resolved.name)}.lock")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(path).acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"Another call is writing to {place}. Wait for it to end, or name another place.") from error
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows keeps an open file, and filelock removes it there
                path.unlink()


@contextmanager
def exclusive_folder(folder: Path) -> Iterator[None]:
    """`exclusive` for a folder that may not exist yet. One that was made in vain is removed again."""
    if folder.is_file():
        raise InputError(f"{folder} is a file; name a folder.")
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with exclusive(folder):
            yield
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def is_our_folder(folder: Path) -> bool:
    """Whether all that `folder` holds is a run, a report or an exported data set."""
    return any((folder / mark).exists() for mark in (RUN_MARK, REPORT_MARK, EXPORT_MARK))


def journal_name(folder: Path, output: Path) -> str:
    """How the journal in `folder` names `output`."""
    return digest(output.relative_to(folder).as_posix())


def read_journal(folder: Path) -> dict[str, str]:
    """The last thing that the journal in `folder` says of each name."""
    lines = (folder / JOURNAL).read_text().splitlines() if (folder / JOURNAL).exists() else []
    return dict(line.partition(" ")[::2] for line in lines)
