"""The contents of `results.json`. Needs no torch."""

import json
from pathlib import Path
from statistics import median
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from mfcn.bench.metrics import METRICS, Metric
from mfcn.bench.migrations import migrate
from mfcn.data.spec import PairSummary
from mfcn.models.card import Budget, Signature
from mfcn.support.errors import InputError
from mfcn.support.files import write_file
from mfcn.support.settings import explain

FORMAT = 2
PAIRS = "pairs"  # in place of a degradation, where the inputs are real
UNNAMED_DEGRADATIONS = ("bicubic", PAIRS)  # names of cases, tables and files leave these out
SCORE_COLUMNS = ("dataset", "scale", "model", "image", "class", "psnr", "ssim")  # the first of `scores.csv`
RESULTS_FILE = "results.json"
PICTURES_FOLDER = "pictures"
Rectangle = tuple[int, int, int, int]  # left, top, width, height
PictureName = Annotated[str, Field(pattern=r"^([0-9a-f]{16}\.png)?$")]
Scores = dict[str, list[float]]  # metric → one value for each image


class Condition(NamedTuple):
    """Under one of these, models can be compared."""

    dataset: str
    scale: int
    degradation: str = "bicubic"


class Record(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="strings")  # a perfect score stays strict JSON


class ProtocolRecord(Record):
    name: str
    version: int
    summary: str

    def __str__(self) -> str:
        return f"{self.name} (version {self.version})"


class MetricRecord(Record):
    """A user's own metric."""

    title: str
    lower_is_better: bool
    tolerance: float = Field(0.001, ge=0)
    origin: str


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
    redistributable: bool = True  # otherwise a report embeds only crops of its images
    peak: float = 255
    paired: bool = False
    pairs: dict[int, PairSummary] = {}  # by scale
    blank: list[str] = []  # images with nothing to restore
    copies: dict[str, str] = {}  # image → the earlier one with the same pixels
    one_scene: bool = False  # its images are tiles of one scene, and so not independent
    notices: list[str] = []


class ModelRecord(Record):
    label: str
    title: str
    builtin: str | None = None
    origin: str
    citation: str = ""
    training_data: str = ""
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

    @property
    def latency(self) -> float:
        return median(self.latencies)

    @property
    def images_per_second(self) -> float:
        return self.batch / median(self.batch_seconds)


class Case(Record):
    """One model under one condition. A model that does not exist there has no case."""

    dataset: str
    scale: int
    model: str
    degradation: str = "bicubic"
    status: Literal["pending", "ok", "failed"] = "pending"
    error: str | None = None
    request: str = ""  # a digest of how the call named the model, the data and the settings
    fingerprint: str = ""  # of the model's code and weights
    signature: Signature = []  # of what the network does to one fixed image
    parameters: int | None = None
    multiply_adds: float | None = None  # for each output pixel, of one pass
    budget: Budget | None = None
    told_mtf: float | None = None
    is_stored: bool = False  # its scores are the leaderboard's
    environments: list[Environment] = []
    scores: Scores = {}  # of a model with seeds: their means
    seeds: list[Scores] = []
    seen: list[str] = []  # test images that the model was trained on
    notices: list[str] = []
    timing: Timing | None = None  # unfused, as every network can run
    fastest: Timing | None = None  # on the run's engine, where that is another

    @property
    def condition(self) -> Condition:
        return Condition(self.dataset, self.scale, self.degradation)

    @property
    def name(self) -> str:
        under = "" if self.degradation in UNNAMED_DEGRADATIONS else f" under {self.degradation}"
        return f"{self.dataset} ×{self.scale} {self.model}{under}"

    @property
    def timings(self) -> list[Timing]:
        return [timing for timing in (self.timing, self.fastest) if timing]


class Panel(Record):
    model: str
    picture: PictureName  # a file in the run's pictures folder, covering the figure's window
    scores: dict[str, float] = {}


class Finding(Record):
    """Why an image is shown: on it, `model` has its largest loss or win."""

    model: str
    rival: str
    difference: float  # in PSNR


class Figure(Record):
    title: str
    dataset: str
    image: str
    scale: int
    degradation: str = "bicubic"
    ground_truth: bool = True
    findings: list[Finding] = []  # with these, it is for the viewer alone
    missing: str | None = None  # why it could not be made
    rule: str | None = None  # how the image or box was chosen, where nobody declared it
    overview: PictureName = ""
    size: tuple[int, int] = (0, 0)  # this, `window` and `box` are in pixels of the enlarged image
    window: Rectangle = (0, 0, 0, 0)
    box: Rectangle = (0, 0, 0, 0)
    reference: PictureName = ""  # the ground truth, or the original with each pixel repeated
    panels: list[Panel] = []

    @property
    def condition(self) -> Condition:
        return Condition(self.dataset, self.scale, self.degradation)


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
    real_data: list[DatasetRecord] = []  # the sets that only figures show
    own_metrics: dict[str, MetricRecord] = {}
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
            lengths = {len(values) for scores in (case.scores, *case.seeds) for values in scores.values()}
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
        return [name for name in (*METRICS, *self.own_metrics) if name in present]

    def metric(self, name: str) -> Metric:
        """A built-in one, or the user's."""
        if own := self.own_metrics.get(name):
            note = f"{own.title} is {own.origin}."
            return Metric(own.title, own.origin, ".4f", own.tolerance, own.lower_is_better, default_under=(), note=note)
        return METRICS[name]

    @property
    def degradations(self) -> list[str]:
        return list(dict.fromkeys(case.degradation for case in self.cases))

    @property
    def conditions(self) -> list[Condition]:
        """By data set, then scale, then degradation."""
        labels, degradations = [dataset.label for dataset in self.datasets], self.degradations
        found = {case.condition for case in self.cases}
        return sorted(found, key=lambda c: (labels.index(c.dataset), c.scale, degradations.index(c.degradation)))

    @property
    def failures(self) -> list[str]:
        """Each case that failed or never finished, with the reason."""
        cases = (case for case in self.cases if case.status != "ok" or case.error)
        return [f"{case.name}: {case.error or 'unfinished'}" for case in cases]

    def dataset(self, label: str) -> DatasetRecord:
        return next(dataset for dataset in self.datasets if dataset.label == label)

    def model(self, label: str) -> ModelRecord:
        return next(model for model in self.models if model.label == label)

    def case(self, condition: Condition, model: str) -> Case | None:
        return next((case for case in self.cases if case.model == model and case.condition == condition), None)

    def scored(self, condition: Condition, model: str) -> Case | None:
        case = self.case(condition, model)
        return case if case and case.status == "ok" else None

    def ranked_cases(self, condition: Condition) -> list[Case]:
        """The finished cases of the ranked models, in the models' order."""
        found = {case.model: case for case in self.cases if case.status == "ok" and case.condition == condition}
        return [found[model.label] for model in self.models if model.ranked and model.label in found]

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
        return Run.model_validate(migrate(content | {"format": stated}))
    except (KeyError, TypeError, AttributeError, ZeroDivisionError) as error:
        raise InputError(f"{path} is not a results file: {error!r}") from error
    except ValidationError as error:
        raise InputError(explain(error, path)) from error


def require_same_protocol(first: Run, second: Run) -> None:
    """Refuse to set two runs side by side unless their protocol and its version are the same."""
    if (first.protocol.name, first.protocol.version) != (second.protocol.name, second.protocol.version):
        raise InputError(f"Scores under protocols {first.protocol} and {second.protocol} cannot be compared.")
