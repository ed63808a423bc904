"""Fetching a named data set, checked, into the data folder."""

import tempfile
from pathlib import Path
from typing import Any

import pooch

from mfcn.bench.data.catalogue import Download, Entry, data_folder
from mfcn.support.errors import InputError
from mfcn.support.progress import Bar, notice, progress_bar


class _BytesBar:
    """The four members that pooch asks of a progress bar."""

    def __init__(self, bar: Bar) -> None:
        self.bar, self.total = bar, 0

    def update(self, received: int) -> None:
        self.bar.show(total=self.total or None)
        self.bar.advance(received)

    def reset(self) -> None:
        self.bar.show(done=0)

    def close(self) -> None:
        pass


def _fetch_archive(source: Download, into: Path, bar: Bar) -> None:
    name = source.url.rpartition("/")[2]
    unpack: Any = pooch.Unzip if name.lower().endswith(".zip") else pooch.Untar
    downloader = pooch.HTTPDownloader(progressbar=_BytesBar(bar))
    pooch.retrieve(source.url, source.checksum, name, into, unpack(extract_dir="."), downloader)


def _fetch_files(source: Download, into: Path, bar: Bar) -> None:
    files = pooch.create(into, source.url)
    files.load_registry(source.files)
    bar.show(total=len(files.registry))
    for name in files.registry:
        files.fetch(name)
        bar.advance()


def ensure_present(name: str, entry: Entry) -> Path:
    """The set's folder, downloaded first if it is not there. It appears whole or not at all."""
    folder, source = entry.folder, entry.download
    if folder.is_dir():
        return folder
    if source is None:
        raise InputError(f"Data set '{name}' is not at {folder}, and declares no download.")
    if not (source.checksum or source.files):
        raise InputError(f"The download of data set '{name}' needs a 'checksum', such as sha256:….")
    notice(f"Downloading {name} to {folder}")
    pooch.get_logger().setLevel("WARNING")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=folder.parent) as scratch:
            unpacked = Path(scratch, folder.relative_to(data_folder()))
            with progress_bar(name, None) as bar:
                if source.files:
                    _fetch_files(source, unpacked, bar)
                else:
                    _fetch_archive(source, Path(scratch), bar)
            unpacked.rename(folder)
    except Exception as error:  # pooch passes on whatever requests, zipfile and tarfile raise
        raise InputError(
            f"Could not download '{name}' from {source.url}: {error}\n"
            f"Unpack it yourself so that the images are in {folder}, or set MFCN_DATA to where they are."
        ) from error
    return folder
