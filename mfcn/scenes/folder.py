"""Enlarging every image in a folder, and picking up where an earlier call stopped."""

import functools
import json
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mfcn.imaging.formats import SIDECAR_SUFFIXES, TIFF_SUFFIXES, is_raster
from mfcn.imaging.pictures import find_files
from mfcn.imaging.rasters import open_raster
from mfcn.models.card import Signature, behave_alike
from mfcn.scenes.upscaler import Upscaler, output_name
from mfcn.support.errors import InputError, ModelError, describe, listing
from mfcn.support.files import digest, digest_files
from mfcn.support.ownership import JOURNAL, exclusive, exclusive_folder, journal_name, read_journal
from mfcn.support.progress import notice, progress_bar


@dataclass(frozen=True)
class FileJob:
    source: Path
    target: Path
    cog: bool


Executor = Callable[[Iterable[FileJob]], Iterator[tuple[FileJob, Exception | None]]]


def do_job(upscaler: Upscaler, job: FileJob) -> Exception | None:
    """Enlarge one file, and return the reason if that fails."""
    try:
        with exclusive(job.target):
            upscaler.file(job.source, job.target, cog=job.cog, quiet=True)
    except (InputError, ModelError) as error:
        return error
    return None


def _content(source: Path) -> str:
    """Of a raster's own file and its sidecars, such as a world file."""
    with suppress(InputError), open_raster(source) as raster:
        return digest_files(Path(name) for name in sorted(raster.files))
    return digest_files([source])


class _Journal:
    """Which outputs were begun and finished here, from which input, with which settings and by which model."""

    def __init__(self, folder: Path, settings: str, signature: Signature) -> None:
        self.folder, self.states = folder, read_journal(folder)
        self._content = functools.cache(_content)
        # Signatures match only within rounding, so one that is on record stands for those like it.
        known = (json.loads(text) for text in self.states.values() if text.endswith("]"))
        # Without a signature there is no evidence, and nothing counts as done.
        self.signature = next((other for other in known if behave_alike(signature, other)), signature)
        self.settings = digest(settings, self.signature or uuid.uuid4())

    def _entry(self, job: FileJob, state: str) -> str:
        output = digest_files([job.target]) if state == "done" else ""
        return f"{digest(self.settings, job.cog, self._content(job.source), output)} {state}"

    def says(self, job: FileJob, state: str) -> bool:
        entry = self.states.get(journal_name(self.folder, job.target), "")
        return entry.endswith(state) and entry == self._entry(job, state)

    def _append(self, name: str, text: str) -> None:
        self.states[name] = text
        with (self.folder / JOURNAL).open("a") as file:
            print(f"\n{name} {text}", end="", file=file)

    def record(self, job: FileJob, state: str) -> None:
        if (model := f"model-{digest(self.signature)}") not in self.states:
            self._append(model, json.dumps(self.signature))
        self._append(journal_name(self.folder, job.target), self._entry(job, state))


def plan_jobs(sources: dict[Path, Path], cog: bool) -> list[FileJob]:
    """A job for each file of `sources`, which says into which folder its output goes."""
    jobs: dict[Path, FileJob] = {}
    for path in sorted(sources, key=lambda path: path.suffix.lower() not in TIFF_SUFFIXES):  # a TIFF keeps its name
        output = sources[path] / path.name
        with suppress(InputError):  # a broken file is reported in its turn
            output = sources[path] / output_name(path, cog)
        if output in jobs and output.name != path.name:
            output = output.with_name(f"{path.name}.tif")
        if output in jobs or (output.exists() and output.samefile(path)):
            raise InputError(f"{path} would be written to {output}, which is an input or another file's output.")
        jobs[output] = FileJob(path, output, cog)
    return sorted(jobs.values(), key=lambda job: job.source)


def _plan(source: Path, target: Path, cog: bool) -> list[FileJob]:
    if source.is_relative_to(target):
        raise InputError(f"The output folder {target} is or holds the input folder; name another.")
    files = [path for path in find_files(source) if not path.is_relative_to(target)]
    if others := [path.name for path in files if not is_raster(path) and path.suffix.lower() not in SIDECAR_SUFFIXES]:
        notice(f"Passed over, as not in a format that is read: {listing(others, 20)}.")
    if not (folders := {path: target / path.parent.relative_to(source) for path in files if is_raster(path)}):
        raise InputError(f"{source} has no images.")
    return plan_jobs(folders, cog)


def upscale_folder(
    source: Path, target: Path, settings: str, signature: Signature, execute: Executor, cog: bool, overwrite: bool
) -> None:
    """Enlarge each image in `source` into `target`, through `execute`. Failures are raised together at the end.

    Earlier outputs are kept where `settings`, a digest of the model's description and options, and the model's
    `signature` are as they were.
    """
    jobs = _plan(source.resolve(), target.resolve(), cog)
    with exclusive_folder(target):
        _continue(jobs, _Journal(target.resolve(), settings, signature), execute, overwrite)


def _continue(jobs: list[FileJob], journal: _Journal, execute: Executor, overwrite: bool) -> None:
    due = [job for job in jobs if not (job.target.exists() and journal.says(job, "done"))]
    if not overwrite and (taken := [job for job in due if job.target.exists() and not journal.says(job, "begun")]):
        raise InputError(
            f"{listing([str(job.target) for job in taken])}: already there, and not made from these inputs with "
            "these settings. Pass --overwrite to replace."
        )
    if len(due) < len(jobs):
        notice(f"{len(jobs) - len(due)} of {len(jobs)} images were already done.")

    def begun() -> Iterator[FileJob]:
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
