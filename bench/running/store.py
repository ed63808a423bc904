"""Finished pieces of work in a run folder, each named by a digest of its description.

A description can miss a change, so whoever takes a piece from here first checks it against the model.
"""

from pathlib import Path

import pydantic_core
from pydantic import TypeAdapter, ValidationError

from mfcn.bench.results import PICTURES_FOLDER
from mfcn.bench.running.worker import Method
from mfcn.imaging.pictures import Picture, encode_picture
from mfcn.support.files import code_fingerprint, digest, write_file
from mfcn.support.ownership import RUN_MARK


class Store:
    def __init__(self, folder: Path, runtime: str) -> None:
        self.folder = folder
        (folder / RUN_MARK).mkdir(parents=True, exist_ok=True)  # marks the folder as a run's
        self._setting = (runtime, code_fingerprint())

    def key(self, kind: str, method: Method, *particulars: object) -> str:
        protocol = method.protocol
        return digest(kind, self._setting, protocol, protocol.version, method.scale, method.fingerprint, particulars)

    def get[Kind](self, key: str, kind: type[Kind]) -> Kind | None:
        try:
            return TypeAdapter(kind).validate_json((self.folder / RUN_MARK / f"{key}.json").read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def put(self, key: str, record: object) -> None:
        write_file(self.folder / RUN_MARK / f"{key}.json", pydantic_core.to_json(record, inf_nan_mode="strings"))

    def put_picture(self, picture: Picture) -> str:
        name = f"{picture.digest()}.png"
        if not (self.folder / PICTURES_FOLDER / name).exists():
            write_file(self.folder / PICTURES_FOLDER / name, encode_picture(picture, ".png"))
        return name
