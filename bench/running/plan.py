"""Everything that can be settled, or refused, before the work starts."""

import datetime
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch

import mfcn
from mfcn.bench.experiment import Experiment, require_distinct
from mfcn.bench.metrics import METRICS
from mfcn.bench.results import Case, DatasetRecord, ModelRecord, Run
from mfcn.bench.running.outputs import find_outputs
from mfcn.bench.running.worker import Method
from mfcn.bench.scoring.lpips import lpips_weights
from mfcn.bench.scoring.protocols import Bands, Protocol, choose_protocol
from mfcn.data.catalogue import Entry, read_catalogue
from mfcn.data.dataset import Dataset, open_dataset
from mfcn.data.names import Pairing
from mfcn.data.spec import DatasetSpec
from mfcn.engines.registry import own_engine
from mfcn.support.errors import InputError, choose, describe, listing
from mfcn.support.files import digest, digest_files
from mfcn.zoo.architectures import ARCHITECTURES
from mfcn.zoo.loaded import LoadedModel
from mfcn.zoo.loading import describe_source, is_output_folder, load_source, require_files
from mfcn.zoo.spec import ModelSpec


@dataclass
class PlannedCase:
    """A case, and what it takes to compute it."""

    case: Case
    method: Method
    loaded: LoadedModel | None = None

    def fail(self, reason: str) -> Self:
        self.case.status, self.case.error = "failed", reason
        return self


@dataclass
class DatasetPlan:
    """One data set's share of the work."""

    dataset: Dataset
    protocol: Protocol
    record: DatasetRecord
    cases: list[PlannedCase]

    def at(self, scale: int) -> list[PlannedCase]:
        return [planned for planned in self.cases if planned.case.scale == scale and planned.case.status != "failed"]


@dataclass
class Plan:
    experiment: Experiment
    catalogue: dict[str, Entry]
    data_plans: list[DatasetPlan]
    run: Run


def _load_all(spec: ModelSpec, scales: list[int]) -> dict[int, LoadedModel | str]:
    """At each scale where the model exists: the network, or why it cannot be loaded."""
    found: dict[int, LoadedModel | str] = {}
    for scale in scales:
        try:
            if loaded := load_source(spec, scale):
                found[scale] = loaded
        except Exception as error:  # a user's factory may raise anything
            found[scale] = describe(error)
    return found


def _with_network(case: Case, method: Method, loaded: LoadedModel | str) -> PlannedCase:
    if isinstance(loaded, str):
        return PlannedCase(case, method).fail(loaded)
    case.fingerprint = method.fingerprint = loaded.fingerprint
    case.budget = loaded.card.training.budget if loaded.card else None
    if own_engine(loaded.network).is_torch:
        case.parameters = sum(parameter.numel() for parameter in loaded.network.parameters())
    return PlannedCase(case, method, loaded)


def _with_outputs(case: Case, method: Method, pairing: Pairing) -> PlannedCase:
    try:
        method.files = pairing.at(case.scale)
    except InputError as error:
        return PlannedCase(case, method).fail(str(error))
    case.fingerprint = method.fingerprint = digest_files(method.files.values())
    if pairing.extra:
        case.notices.append(f"Files that pair with no image were ignored: {listing(pairing.extra, 3)}.")
    return PlannedCase(case, method)


def _add_model(spec: ModelSpec, data_plans: list[DatasetPlan], scales: list[int]) -> None:
    networks = None if is_output_folder(spec) else _load_all(spec, scales)
    for data_plan in data_plans:
        dataset = data_plan.dataset
        found = find_outputs(spec, dataset.label, dataset.ids, dataset.scales(scales)) if networks is None else networks
        for scale in dataset.scales(list(found)):
            case, source = Case(dataset=dataset.label, scale=scale, model=spec.label), found[scale]
            enter: Any = _with_outputs if isinstance(source, Pairing) else _with_network
            data_plan.cases.append(enter(case, Method(spec, scale, data_plan.protocol), source))


def _data_plan(spec: DatasetSpec, dataset: Dataset, kind: type[Protocol], experiment: Experiment) -> DatasetPlan:
    if not dataset.scales(experiment.scales):
        raise InputError(f"The pairs of {dataset.label} are at scales {sorted(dataset.low or [])}, none of this run's.")
    dataset.peak = spec.peak or experiment.peak or dataset.peak
    if kind is not Bands and dataset.peak not in (None, 255):
        raise InputError(f"A peak applies to protocol 'bands'; '{kind.name}' scores 8-bit data against 255.")
    for name in experiment.metrics:
        if kind.name not in (METRICS[name].protocols or [kind.name]):
            raise InputError(f"{METRICS[name].title} has no meaning under protocol '{kind.name}'.")
    if experiment.lpips:
        lpips_weights(torch.device("cpu"))  # fetched, or refused, before the work starts
    peak = (dataset.peak or dataset.found_peak()) if kind is Bands else 255
    told = dataset.entry.model_dump(include={"title", "citation", "licence", "note"})
    kinds = {"paired": dataset.low is not None, "one_scene": bool(dataset.windows)}
    record = DatasetRecord(label=dataset.label, images=dataset.ids, peak=peak, **told, **kinds)
    return DatasetPlan(dataset, kind(peak, experiment.metrics), record, [])


def _model_record(spec: ModelSpec) -> ModelRecord:
    builtin = ARCHITECTURES[spec.builtin] if spec.builtin else None
    is_bundled = builtin is not None and not spec.weights
    title = builtin.title if builtin and spec.label.rstrip("+") == spec.builtin else spec.label
    return ModelRecord(
        label=spec.label,
        title=f"{title.removesuffix('+')}+" if spec.ensemble else title,
        builtin=spec.builtin if is_bundled else None,
        origin=describe_source(spec),
        reconstruction=bool(builtin and builtin.reconstruction),
        ensemble=spec.ensemble,
        ranked=spec.ranked,
    )


def _request(experiment: Experiment, data: DatasetSpec, dataset: Dataset, model: ModelSpec, folder: Path) -> str:
    """A digest of how a case was asked for. Editing the files that it names leaves it as it is."""
    return digest(
        dataset.name or data.place(data.source, folder),
        (dataset.split, data.split and data.place(str(data.split.absolute()), folder)),
        (data.low and data.place(data.low, folder), data.tiles, data.peak or experiment.peak),
        model.builtin or model.place(model.source, folder),
        sorted(model.place(path, folder) for path in model.stated_weights),
        (sorted(model.arguments.items()), model.value_range, model.ensemble),
        [str(choice).lower() for choice in (experiment.device, experiment.precision, experiment.engine)],
    )


def _require_own_networks(data_plans: list[DatasetPlan]) -> None:
    """A factory may hand out one object again and again, such as one that a library keeps."""
    owners: dict[int, PlannedCase] = {}
    for planned in (planned for data_plan in data_plans for planned in data_plan.cases):
        for part in (planned.loaded.network, *planned.loaded.network.parameters()) if planned.loaded else ():
            first, spec = owners.setdefault(id(part), planned).case, planned.method.spec
            is_reloaded = spec.weights_at(first.scale) != spec.weights_at(planned.case.scale)
            if first.model != spec.label or is_reloaded:
                raise InputError(
                    f"{first.name} and {planned.case.name} were given one network object, so each would change the "
                    "other. Have the factory build a new network in each call, or return a copy.deepcopy."
                )


def _estimate_work(data_plans: list[DatasetPlan]) -> None:
    """Tell each model how many pixels it will take in all, judged by each data set's first image."""
    totals: dict[str, float] = defaultdict(float)
    for data_plan in data_plans:
        dataset = data_plan.dataset
        pixels = len(dataset.ids) * dataset.read(dataset.ids[0]).picture.pixels[0].size
        for planned in data_plan.cases:
            totals[planned.case.model] += pixels / planned.case.scale**2
    for planned in (planned for data_plan in data_plans for planned in data_plan.cases):
        planned.method.pixels = totals[planned.case.model]


def make_plan(experiment: Experiment, folder: Path) -> Plan:
    """Open the data and load the models for a run in `folder`."""
    if experiment.peak and all(spec.peak for spec in experiment.datasets):
        raise InputError("Every data set states its own peak, so --peak would be ignored. Remove one or the other.")
    for spec in experiment.models:
        require_files(spec)
    catalogue = read_catalogue(experiment.datasets_file)
    datasets = [open_dataset(spec, catalogue) for spec in experiment.datasets]
    labels = [dataset.label for dataset in datasets]
    if experiment.real_data:
        choose("real_data", experiment.real_data, catalogue)
    for dataset in datasets:
        if dataset.entry.folder.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"The images of {dataset.label} lie within the run's folder. Name another with --out.")
    require_distinct("data set", labels)
    kind = choose_protocol(experiment.protocol, datasets[0].read(datasets[0].ids[0]).picture)
    data_plans = [_data_plan(*pair, kind, experiment) for pair in zip(experiment.datasets, datasets, strict=True)]
    for spec in experiment.models:
        wanted = [choose(f"data set of {spec.label}", label, labels) for label in spec.datasets or labels]
        _add_model(spec, [each for each in data_plans if each.dataset.label in wanted], experiment.scales)
    if not any(data_plan.cases for data_plan in data_plans):
        names, scales = [spec.label for spec in experiment.models], [f"×{scale}" for scale in experiment.scales]
        raise InputError(f"None of this run's scales ({', '.join(scales)}) exists for {listing(names)}.")
    _require_own_networks(data_plans)
    _estimate_work(data_plans)
    for data, data_plan in zip(experiment.datasets, data_plans, strict=True):
        data_plan.cases.sort(key=lambda planned: planned.case.scale)
        for planned in data_plan.cases:
            planned.case.request = _request(experiment, data, data_plan.dataset, planned.method.spec, folder)
    run = Run(
        version=mfcn.__version__,
        date=datetime.date.today().isoformat(),
        protocol=kind.record(),
        **experiment.model_dump(include={"title", "suite", "baseline"}),
        datasets=[data_plan.record for data_plan in data_plans],
        models=[_model_record(spec) for spec in experiment.models],
        cases=[planned.case for data_plan in data_plans for planned in data_plan.cases],
    )
    return Plan(experiment, catalogue, data_plans, run)
