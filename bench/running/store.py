"""Finished pieces of work in a run folder, each named by a digest of all that determines it."""

from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from mfcn.bench.results import PARTS_FOLDER, PICTURES_FOLDER, Record
from mfcn.bench.running.worker import Subject
from mfcn.bench.sources.loading import harness_fingerprint
from mfcn.imaging.pictures import Picture, encode_picture
from mfcn.support.files import digest, write_file

Kind = TypeVar("Kind", bound=Record)


class Store:
    def __init__(self, folder: Path, runtime: str) -> None:
        self.folder = folder
        (folder / PARTS_FOLDER).mkdir(parents=True, exist_ok=True)  # marks the folder as a run's
        self._setting = (runtime, harness_fingerprint())

    def key(self, kind: str, subject: Subject, *particulars: object) -> str:
        protocol = subject.protocol
        return digest(kind, self._setting, protocol, protocol.version, subject.scale, subject.fingerprint, particulars)

    def get(self, key: str, kind: type[Kind]) -> Kind | None:
        try:
            return kind.model_validate_json((self.folder / PARTS_FOLDER / f"{key}.json").read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def put(self, key: str, record: Record) -> None:
        write_file(self.folder / PARTS_FOLDER / f"{key}.json", record.model_dump_json())

    def has_picture(self, name: str) -> bool:
        return (self.folder / PICTURES_FOLDER / name).exists()

    def put_picture(self, picture: Picture) -> str:
        name = f"{picture.digest()}.png"
        if not self.has_picture(name):
            write_file(self.folder / PICTURES_FOLDER / name, encode_picture(picture, ".png"))
        return name
