"""What to run: the experiment file, and the same from a command line or from Python."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, PrivateAttr, ValidationInfo, model_validator

from mfcn.bench.sources.zoo import SCALES, ZOO
from mfcn.support.errors import InputError, choose
from mfcn.support.files import digest, file_name
from mfcn.support.settings import Arguments, Located, OneOrMore, Settings, read_yaml

SUITES = Path(__file__).with_name("suites.yaml")
ANY_SCALE = range(2, 9)
Scale = Annotated[
    int, BeforeValidator(lambda value: str(value).strip("xX× ")), Field(ge=min(ANY_SCALE), le=max(ANY_SCALE))
]
Scales = Annotated[list[Scale], OneOrMore, Field(min_length=1)]
Pixel = Annotated[int, Field(ge=0)]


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


class DatasetSpec(Sourced):
    split: Located | None = None  # a file of image ids, for a folder
    low: Text | None = None  # a folder of paired low-resolution images
    peak: PositiveFloat | None = None
    tiles: PositiveInt | None = None  # the most tiles to cut from a scene


class ModelSpec(Sourced):
    weights: Text | dict[Scale, Text] | None = None
    arguments: Arguments = Field(default_factory=dict)
    value_range: PositiveFloat | None = None  # white, in what the network takes and gives
    scales: Scales | None = None
    datasets: Annotated[list[str], OneOrMore] | None = None
    ensemble: bool = False
    ranked: bool = True

    @property
    def builtin(self) -> str | None:
        return self.source.lower() if self.source.lower() in ZOO else None

    @model_validator(mode="after")
    def _default_label(self) -> Self:
        if not self.label:
            stem = re.sub(r"(\.py)?:\w+$|[-_]?x?\{scale\}", "", self.source.replace("\\", "/"))
            self.label = (self.builtin or Path(stem).stem or "model") + "+" * self.ensemble
        return self


class FigureSpec(Settings):
    image: str
    scale: Scale
    title: str = ""
    box: tuple[Pixel, Pixel, PositiveInt, PositiveInt] | None = None  # left, top, width, height in the image
    ground_truth: bool = True  # false: enlarge the image itself


class CropSpec(FigureSpec):
    dataset: str | None = None


class Experiment(Settings):
    suite: str | None = None
    title: str = ""
    datasets: Annotated[list[DatasetSpec], OneOrMore] = Field(default_factory=list)
    datasets_file: Located | None = None
    models: Annotated[list[ModelSpec], OneOrMore] = Field(default_factory=list)
    scales: Scales = Field(default_factory=lambda: list(SCALES))
    protocol: str | None = None
    peak: PositiveFloat | None = None
    baseline: str | None = None
    crops: list[CropSpec] = Field(default_factory=list)
    real_data: str | None = None
    ensemble: bool = False
    lpips: bool = False
    device: str | None = None
    precision: str = "fp32"
    engine: str | None = None
    timing: bool = True
    save_images: bool = False
    ray: str | None = None
    out: Located | None = None
    overwrite: bool = False


def _with_suite(asked: Experiment) -> Experiment:
    """Fill in from the suite. Built-in names choose among its models; other models join them."""
    suites = read_yaml(SUITES)
    name = choose("suite", asked.suite or "sample", suites)
    suite = Experiment.parse(suites[name], SUITES)  # so that none of its names is taken for a user's folder
    keeps_models = not asked.models or (asked.suite and not any(spec.builtin == spec.label for spec in asked.models))
    models = [*suite.models, *asked.models] if keeps_models else asked.models
    if asked.datasets:
        models = [spec for spec in models if spec.ranked or spec in asked.models]
    if asked.ensemble:
        unmarked = [spec for spec in models if not spec.ensemble]
        models = [spec.model_copy(update={"ensemble": True}) if spec in unmarked else spec for spec in models]
    is_suite = not asked.datasets and (asked.suite or not asked.models)
    return asked.model_copy(
        update={
            "suite": None if asked.datasets else name,
            "title": asked.title or (suite.title if is_suite and not asked.models else "Super-resolution comparison"),
            "datasets": asked.datasets or suite.datasets,
            "models": models,
            "scales": sorted(set(asked.scales)),
            "real_data": asked.real_data or (suite.real_data if is_suite else None),
        }
    )


def require_distinct(kind: str, labels: list[str]) -> None:
    seen: set[str] = set()
    for label in labels:
        if (key := file_name(label).casefold()) in seen:
            raise InputError(f"Two {kind}s are called '{label}'. Give one another label, as LABEL=SOURCE.")
        seen.add(key)


def plan_experiment(path: Path | None = None, **options: Any) -> Experiment:
    """The experiment in `path`, if any, under the options that are not None, completed from its suite."""
    given = Experiment.parse(options)
    changes = {key: getattr(given, key) for key in given.model_fields_set}
    asked = (Experiment.read(path) if path else Experiment()).model_copy(update=changes)
    experiment = _with_suite(asked)
    require_distinct("model", [spec.label for spec in experiment.models])
    if experiment.baseline:
        experiment.baseline = choose("baseline", experiment.baseline, [spec.label for spec in experiment.models])
    if experiment.out is None:
        # Different requests get different folders, so that none replaces another's results unasked.
        request = given.model_dump(exclude={"ray", "save_images", "overwrite"}, exclude_defaults=True)
        name = path.stem if path else experiment.suite or "run"
        if not path and experiment.suite:
            request.pop("suite", None)
        experiment.out = Path("runs", f"{name}-{digest(request)[:6]}" if request else name)
    return experiment
