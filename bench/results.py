"""The contents of `results.json`. Needs no torch."""

import json
from pathlib import Path
from statistics import median
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from mfcn.bench.metrics import METRICS
from mfcn.models.card import Budget, Signature
from mfcn.support.errors import InputError
from mfcn.support.files import write_file
from mfcn.support.settings import explain

FORMAT = 1
RESULTS_FILE = "results.json"
PICTURES_FOLDER = "pictures"
Rectangle = tuple[int, int, int, int]  # left, top, width, height
PictureName = Annotated[str, Field(pattern=r"^([0-9a-f]{16}\.png)?$")]
Scores = dict[str, list[float]]  # metric → one value for each image


class Record(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings")  # a perfect score stays strict JSON


class ProtocolRecord(Record):
    name: str
    version: int
    summary: str

    def __str__(self) -> str:
        return f"{self.name} (version {self.version})"


class Environment(Record):
    model_config = ConfigDict(frozen=True)

    device: str
    engine: str
    precision: str

    def __str__(self) -> str:
        return f"{self.device}, {self.engine}, {self.precision}"


class DatasetRecord(Record):
    label: str
    title: str
    images: list[str]
    digest: str = ""  # of the ids and pixels; empty until every image has been read
    citation: str = ""
    licence: str = ""
    note: str = ""
    peak: float = 255
    paired: bool = False
    blank: list[str] = []  # images with nothing to restore
    copies: dict[str, str] = {}  # image → the earlier one with the same pixels
    one_scene: bool = False  # its images are tiles of one scene, and so not independent
    notices: list[str] = []


class ModelRecord(Record):
    label: str
    title: str
    builtin: str | None = None
    origin: str
    reconstruction: bool = False
    ensemble: bool = False
    ranked: bool = True


class Timing(Record):
    environment: Environment
    input_size: tuple[int, int]  # width, height
    latencies: list[float]  # seconds for one image
    batch: int
    batch_seconds: list[float]
    peak_bytes: int | None
    multiply_adds: int | None

    @property
    def latency(self) -> float:
        return median(self.latencies)

    @property
    def images_per_second(self) -> float:
        return self.batch / median(self.batch_seconds)


class Case(Record):
    """One model on one data set at one scale. A model that does not exist there has no case."""

    dataset: str
    scale: int
    model: str
    status: Literal["pending", "ok", "failed"] = "pending"
    error: str | None = None
    request: str = ""  # a digest of how the call named the model, the data and the settings
    fingerprint: str = ""  # of the model's code and weights
    signature: Signature = []  # of what the network does to one fixed image
    parameters: int | None = None
    budget: Budget | None = None
    environments: list[Environment] = []
    scores: Scores = {}
    seen: list[str] = []  # test images that the model was trained on
    notices: list[str] = []
    timing: Timing | None = None  # unfused, as every network can run
    fastest: Timing | None = None  # on the run's engine, where that is another

    @property
    def key(self) -> tuple[str, int, str]:
        return self.dataset, self.scale, self.model

    @property
    def name(self) -> str:
        return f"{self.dataset} ×{self.scale} {self.model}"

    @property
    def timings(self) -> list[Timing]:
        return [timing for timing in (self.timing, self.fastest) if timing]


class Panel(Record):
    model: str
    picture: PictureName  # a file in the run's pictures folder, covering the figure's window
    scores: dict[str, float] = {}


class Figure(Record):
    title: str
    dataset: str
    image: str
    scale: int
    ground_truth: bool = True
    missing: str | None = None  # why it could not be made
    rule: str | None = None  # how the image or box was chosen, where nobody declared it
    overview: PictureName = ""
    size: tuple[int, int] = (0, 0)  # this, `window` and `box` are in pixels of the enlarged image
    window: Rectangle = (0, 0, 0, 0)
    box: Rectangle = (0, 0, 0, 0)
    reference: PictureName = ""  # the ground truth, or the original with each pixel repeated
    panels: list[Panel] = []


class Run(Record):
    format: int = FORMAT
    version: str
    date: str
    title: str
    suite: str | None
    merged_suites: list[str] = []  # of the runs that were merged into this one
    protocol: ProtocolRecord
    baseline: str | None = None
    datasets: list[DatasetRecord]
    models: list[ModelRecord]
    cases: list[Case]
    figures: list[Figure] = []

    @model_validator(mode="after")
    def _whole(self) -> Self:
        counts = {dataset.label: len(dataset.images) for dataset in self.datasets}
        labels = {model.label for model in self.models}
        for case in self.cases:
            if case.dataset not in counts or case.model not in labels:
                raise ValueError(f"{case.name} names a data set or model that the run does not list")
            lengths = {len(values) for values in case.scores.values()}
            if case.status == "ok" and (lengths != {counts[case.dataset]} or {"psnr", "ssim"} - set(case.scores)):
                raise ValueError(f"{case.name} does not have one score for each image")
        return self

    @property
    def scales(self) -> list[int]:
        return sorted({case.scale for case in self.cases})

    @property
    def metrics(self) -> list[str]:
        """The known metrics that some case has, and always the two that every case has."""
        present = {"psnr", "ssim"}.union(*(case.scores for case in self.cases))
        return [name for name in METRICS if name in present]

    @property
    def failures(self) -> list[str]:
        """Each case that failed or never finished, with the reason."""
        cases = (case for case in self.cases if case.status != "ok" or case.error)
        return [f"{case.name}: {case.error or 'unfinished'}" for case in cases]

    @property
    def has_provisional_weights(self) -> bool:
        return any(case.budget and case.budget.provisional and self.model(case.model).builtin for case in self.cases)

    def dataset(self, label: str) -> DatasetRecord:
        return next(dataset for dataset in self.datasets if dataset.label == label)

    def model(self, label: str) -> ModelRecord:
        return next(model for model in self.models if model.label == label)

    def case(self, dataset: str, scale: int, model: str) -> Case | None:
        return next((case for case in self.cases if case.key == (dataset, scale, model)), None)

    def scored(self, dataset: str, scale: int, model: str) -> Case | None:
        case = self.case(dataset, scale, model)
        return case if case and case.status == "ok" else None

    def save(self, folder: Path) -> None:
        write_file(folder / RESULTS_FILE, self.model_dump_json() + "\n")


def results_path(path: Path) -> Path:
    return path / RESULTS_FILE if path.is_dir() else path


def read_run(path: Path) -> Run:
    """From a run folder or a results file."""
    path = results_path(path)
    if not path.is_file():
        raise InputError(f"{path} is not there. Name a run folder, or its {RESULTS_FILE}.")
    try:
        content = json.loads(path.read_bytes())
        stated = int(content["format"])
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a results file: {error!r}") from error
    if stated > FORMAT:
        raise InputError(f"{path} has results format {stated}; upgrade mfcn-bench to read it.")
    try:
        return Run.model_validate(content)
    except ValidationError as error:
        raise InputError(explain(error, path)) from error


def require_same_protocol(first: Run, second: Run) -> None:
    """Refuse to set two runs side by side unless their protocol and its version are the same."""
    if (first.protocol.name, first.protocol.version) != (second.protocol.name, second.protocol.version):
        raise InputError(f"Scores under protocols {first.protocol} and {second.protocol} cannot be compared.")
