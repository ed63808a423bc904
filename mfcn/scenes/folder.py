"""Enlarging every image in a folder, and picking up where an earlier call stopped."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mfcn.imaging.pictures import TIFF_SUFFIXES, find_images
from mfcn.scenes.upscaler import Upscaler, needs_geotiff
from mfcn.support.errors import InputError, ModelError, describe, listing
from mfcn.support.files import digest
from mfcn.support.progress import notice, progress_bar

JOURNAL = ".mfcn-upscale"


@dataclass(frozen=True)
class Job:
    source: Path
    target: Path
    cog: bool


Result = tuple[Job, Exception | None]
Executor = Callable[[Iterable[Job]], Iterator[Result]]


def do_job(upscaler: Upscaler, job: Job) -> Result:
    try:
        upscaler.file(job.source, job.target, cog=job.cog, quiet=True)
    except (InputError, ModelError) as error:
        return job, error
    return job, None


class _Journal:
    """Which outputs were begun and finished here, from which input and with which settings."""

    def __init__(self, folder: Path, settings: str) -> None:
        self.folder, self.path, self.settings = folder, folder / JOURNAL, settings
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        self.states = dict(line.partition(" ")[::2] for line in lines)

    def _entry(self, job: Job, state: str) -> tuple[str, str]:
        source = job.source.stat()
        recipe = digest(self.settings, job.cog, source.st_size, source.st_mtime_ns)
        return digest(job.target.relative_to(self.folder).as_posix()), f"{recipe} {state}"

    def says(self, job: Job, state: str) -> bool:
        name, entry = self._entry(job, state)
        return self.states.get(name) == entry

    def record(self, job: Job, state: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with self.path.open("a") as file:
            print("\n" + " ".join(self._entry(job, state)), end="", file=file)


def _plan(source: Path, target: Path, cog: bool) -> list[Job]:
    if source.is_relative_to(target):
        raise InputError(f"The output folder {target} is or holds the input folder; name another.")
    if target.is_file():
        raise InputError(f"{target} is a file, and the input is a folder.")
    jobs: dict[Path, Job] = {}
    for path in (path for path in find_images(source) if not path.is_relative_to(target)):
        output = target / path.relative_to(source)
        with suppress(InputError):  # a broken file is reported in its turn
            if path.suffix.lower() not in TIFF_SUFFIXES and (cog or needs_geotiff(path)):
                output = output.with_suffix(".tif")
        if output in jobs or (output.exists() and output.samefile(path)):
            raise InputError(f"{path} would be written to {output}, which is an input or another file's output.")
        jobs[output] = Job(path, output, cog)
    if not jobs:
        raise InputError(f"{source} has no images (PNG, JPEG, WebP, BMP or TIFF).")
    return list(jobs.values())


def upscale_folder(source: Path, target: Path, settings: str, execute: Executor, cog: bool, overwrite: bool) -> None:
    """A file that fails does not stop the others; all failures are raised together at the end."""
    source, target = source.resolve(), target.resolve()
    jobs, journal = _plan(source, target, cog), _Journal(target, settings)
    due = [job for job in jobs if not (job.target.exists() and journal.says(job, "done"))]
    if not overwrite and (taken := [job for job in due if job.target.exists() and not journal.says(job, "begun")]):
        raise InputError(
            f"{listing([str(job.target) for job in taken])}: already there, and not made from these inputs with "
            "these settings. Pass --overwrite to replace."
        )
    if len(due) < len(jobs):
        notice(f"{len(jobs) - len(due)} of {len(jobs)} images were already done.")

    def begun() -> Iterator[Job]:
        for job in due:
            journal.record(job, "begun")
            yield job

    failures = []
    with progress_bar("Enlarging", sum(job.source.stat().st_size for job in due)) as bar:
        for job, error in execute(begun()):
            journal.record(job, "failed" if error else "done")
            failures += [(job, error)] if error else []
            bar.advance(job.source.stat().st_size)
    if failures:
        kind = ModelError if any(isinstance(error, ModelError) for _, error in failures) else InputError
        told = "".join(f"\n{job.source.name}: {describe(error)}" for job, error in failures)
        raise kind(f"{len(failures)} of {len(jobs)} images failed; the others are done.{told}")
