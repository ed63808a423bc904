"""What the entries for models and for data sets have in common: scales, and a source with a label."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PrivateAttr, ValidationInfo, model_validator

from mfcn.support.settings import OneOrMore, Settings

USUAL_SCALES = (2, 3, 4)
ANY_SCALE = range(2, 9)
Scale = Annotated[
    int, BeforeValidator(lambda value: str(value).strip("xX× ")), Field(ge=min(ANY_SCALE), le=max(ANY_SCALE))
]
Scales = Annotated[list[Scale], OneOrMore, Field(min_length=1)]


def _path_as_text(value: Any) -> Any:
    """A path is never taken for a built-in name."""
    return (str(value) if value.is_absolute() else f"./{value}") if isinstance(value, Path) else value


Text = Annotated[str, BeforeValidator(_path_as_text)]


class Sourced(Settings):
    """An entry whose one-word form is `SOURCE` or `LABEL=SOURCE`."""

    source: Text = Field(min_length=1)
    label: str = Field("", max_length=100)
    _folder: Path = PrivateAttr(default_factory=Path)

    @classmethod
    def _from_word(cls, word: str) -> dict[str, Any]:
        labelled = re.fullmatch(r"([^=]+)=(.*)", word, re.DOTALL)
        if labelled and not Path(word).exists():
            return {"label": labelled[1], "source": labelled[2]}
        return {"source": word}

    @model_validator(mode="after")
    def _remember_folder(self, info: ValidationInfo) -> Self:
        if not self._folder.is_absolute():
            self._folder = (info.context or {}).get("folder", Path()).absolute()
        return self

    def place(self, text: str, start: Path) -> str:
        """Where the path `text` leads from `start`, so that a project's folder may move."""
        with suppress(ValueError):  # on another drive
            return os.path.relpath(self.locate(text).resolve(), start.resolve())
        return str(self.locate(text))

    def locate(self, text: str, **placeholders: object) -> Path:
        for name, value in placeholders.items():
            text = text.replace(f"{{{name}}}", str(value))
        return self._folder / Path(text.replace("\\", "/")).expanduser()
