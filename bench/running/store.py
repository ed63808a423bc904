"""Finished pieces of work in a run folder, each named by a digest of its description.

A description can miss a change, so whoever takes a piece from here first checks it against the model.
"""

from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from mfcn.bench.results import PICTURES_FOLDER, Record
from mfcn.bench.running.worker import Subject
from mfcn.imaging.pictures import Picture, encode_picture
from mfcn.support.files import code_fingerprint, digest, write_file
from mfcn.support.ownership import RUN_MARK

Kind = TypeVar("Kind", bound=Record)


class Store:
    def __init__(self, folder: Path, runtime: str) -> None:
        self.folder = folder
        (folder / RUN_MARK).mkdir(parents=True, exist_ok=True)  # marks the folder as a run's
        self._setting = (runtime, code_fingerprint())

    def key(self, kind: str, subject: Subject, *particulars: object) -> str:
        protocol = subject.protocol
        return digest(kind, self._setting, protocol, protocol.version, subject.scale, subject.fingerprint, particulars)

    def get(self, key: str, kind: type[Kind]) -> Kind | None:
        try:
            return kind.model_validate_json((self.folder / RUN_MARK / f"{key}.json").read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def put(self, key: str, record: Record) -> None:
        write_file(self.folder / RUN_MARK / f"{key}.json", record.model_dump_json())

    def has_picture(self, name: str) -> bool:
        return (self.folder / PICTURES_FOLDER / name).exists()

    def put_picture(self, picture: Picture) -> str:
        name = f"{picture.digest()}.png"
        if not self.has_picture(name):
            write_file(self.folder / PICTURES_FOLDER / name, encode_picture(picture, ".png"))
        return name
