"""YAML files that users write, checked against pydantic models."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, ValidationInfo, model_validator

from mfcn.support.errors import InputError, unknown

MAX_YAML_BYTES = 4 << 20


class _AsTyped:
    """A number that remembers its spelling, for where it turns out to be a name, such as `007` or `1.10`."""

    text: str

    def __str__(self) -> str:
        return self.text


class _Int(_AsTyped, int): ...


class _Float(_AsTyped, float): ...


def plain_numbers(value: Any) -> Any:
    """`value`, with the numbers that were read from YAML as Python's own."""
    if isinstance(value, dict):
        return {plain_numbers(key): plain_numbers(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [plain_numbers(inner) for inner in value]
    return int(value) if isinstance(value, _Int) else float(value) if isinstance(value, _Float) else value


class _Loader(yaml.SafeLoader):
    """Refuses repeated keys, and reads numbers as people mean them: `1E-3` is one, `010` is ten, `12:30` is text."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_number(self, node: yaml.ScalarNode) -> object:
        text, number = node.value, _AsTyped()
        try:
            if node.tag.endswith("int"):
                number = _Int(text, 0 if re.match("[-+]?0[xb]", text) else 10)
            else:
                number = _Float(re.sub(r"(?i)\.(inf|nan)", r"\1", text))
        except ValueError:
            return text
        number.text = text
        return number


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_number)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_number)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)
_Loader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"^[-+]?\d+$"), list("-+0"))
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"), list("-+.0123456789")
)


def read_yaml(path: Path) -> dict[Any, Any]:
    """The mapping in the YAML file `path`."""
    if not path.is_file():
        raise InputError(f"{path} is not a file.")
    if path.stat().st_size > MAX_YAML_BYTES:
        raise InputError(f"{path} is larger than the {MAX_YAML_BYTES >> 20} MB allowed for a YAML file.")
    try:
        with path.open("rb") as file:
            content = yaml.load(file, _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold 'key: value' lines.")
    return content


def locate(text: str | Path, info: ValidationInfo) -> Path:
    """A typed path, in either slash, taken from the folder of the file that names it."""
    path = text if isinstance(text, Path) else Path(str(text).strip().replace("\\", "/"))
    return (info.context or {}).get("folder", Path()) / path.expanduser()


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Located = Annotated[Path, BeforeValidator(locate)]
OneOrMore = BeforeValidator(_as_list)
Arguments = Annotated[dict[str, Any], BeforeValidator(plain_numbers)]


class Settings(BaseModel):
    """Keys are read in any letter case, an empty value means the default, and an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True)

    @classmethod
    def _from_word(cls, word: str) -> dict[str, Any]:
        """The keys that a one-word entry stands for."""
        raise ValueError(f"expected 'key: value' lines, not '{word}'")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, content: Any) -> Any:
        if isinstance(content, Path) and "source" in cls.model_fields:
            content = {"source": content}
        elif isinstance(content, str | Path | _AsTyped):
            content = cls._from_word(str(content))
        return cls.clean(content) if isinstance(content, Mapping) else content

    @staticmethod
    def spelled(typed: object) -> str:
        """A key as its field spells it."""
        return re.sub("[- ]", "_", str(typed).strip().lower())

    @classmethod
    def clean(cls, content: Mapping[Any, Any]) -> dict[str, Any]:
        cleaned = {}
        for typed, value in content.items():
            key = cls.spelled(typed)
            if key not in cls.model_fields:
                raise unknown("key", str(typed), cls.model_fields)
            if key in cleaned:
                raise InputError(f"'{key}' is given twice")
            cleaned[key] = value
        return {key: value for key, value in cleaned.items() if value is not None}

    @classmethod
    def parse(cls, content: Any, origin: Path | None = None) -> Self:
        try:
            return cls.model_validate(content, context={"folder": origin.parent if origin else Path()})
        except ValidationError as error:
            raise InputError(explain(error, origin)) from error

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.parse(read_yaml(path), path)


def explain(error: ValidationError, origin: Path | None) -> str:
    lines = []
    for problem in error.errors(include_url=False, include_input=False)[:5]:
        key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in problem["loc"]).lstrip(".")
        message = problem["msg"].removeprefix("Value error, ")
        lines.append(": ".join(str(part) for part in (origin, key, message) if part))
    return "\n".join(lines)
