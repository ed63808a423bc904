"""Everything that can be settled, or refused, before the work starts."""

import datetime
from dataclasses import dataclass
from pathlib import Path

import torch

import mfcn
from mfcn.bench.data.catalogue import Entry, read_catalogue
from mfcn.bench.data.dataset import Dataset, open_dataset
from mfcn.bench.experiment import DatasetSpec, Experiment, ModelSpec, require_distinct
from mfcn.bench.results import Case, DatasetRecord, ModelRecord, Run
from mfcn.bench.running.worker import Subject
from mfcn.bench.scoring.lpips import lpips_weights
from mfcn.bench.scoring.protocols import Bands, Classic, Protocol, choose_protocol
from mfcn.bench.sources.loading import Loaded, describe_source, is_output_folder, load_source, require_files
from mfcn.bench.sources.outputs import find_outputs
from mfcn.bench.sources.zoo import ZOO
from mfcn.support.errors import InputError, choose, describe, listing
from mfcn.support.files import digest, digest_files


@dataclass
class Entrant:
    """A case, and what it takes to compute it."""

    case: Case
    subject: Subject
    loaded: Loaded | None = None

    def fail(self, reason: str) -> None:
        self.case.status, self.case.error = "failed", reason


@dataclass
class Section:
    """One data set's share of the work."""

    dataset: Dataset
    protocol: Protocol
    record: DatasetRecord
    entrants: list[Entrant]

    def at(self, scale: int) -> list[Entrant]:
        return [entrant for entrant in self.entrants if entrant.case.scale == scale and entrant.case.status != "failed"]


@dataclass
class Plan:
    experiment: Experiment
    catalogue: dict[str, Entry]
    sections: list[Section]
    run: Run


def _load_all(spec: ModelSpec, scales: list[int]) -> dict[int, Loaded | str]:
    """At each scale where the model exists: the network, or why it cannot be loaded."""
    found: dict[int, Loaded | str] = {}
    for scale in scales:
        try:
            if loaded := load_source(spec, scale):
                found[scale] = loaded
        except Exception as error:  # a user's factory may raise anything
            found[scale] = describe(error)
    return found


def _enter(section: Section, spec: ModelSpec, scale: int) -> Entrant:
    case = Case(dataset=section.dataset.label, scale=scale, model=spec.label)
    section.entrants.append(entrant := Entrant(case, Subject(spec, scale, section.protocol, "")))
    return entrant


def _enter_network(section: Section, spec: ModelSpec, scale: int, loaded: Loaded | str) -> None:
    entrant = _enter(section, spec, scale)
    if isinstance(loaded, str):
        return entrant.fail(loaded)
    entrant.loaded, entrant.case.parameters = loaded, loaded.parameters
    entrant.case.fingerprint = entrant.subject.fingerprint = loaded.fingerprint
    entrant.case.budget = loaded.card.training.budget if loaded.card else None


def _enter_outputs(section: Section, spec: ModelSpec, scales: list[int]) -> None:
    for scale, pairing in find_outputs(spec, section.dataset.label, section.dataset.ids, scales).items():
        entrant = _enter(section, spec, scale)
        try:
            entrant.subject.files = pairing.at(scale)
        except InputError as error:
            entrant.fail(str(error))
            continue
        entrant.case.fingerprint = entrant.subject.fingerprint = digest_files(entrant.subject.files.values())
        if pairing.extra:
            entrant.case.notices.append(f"Files that pair with no image were ignored: {listing(pairing.extra, 3)}.")


def _section(spec: DatasetSpec, dataset: Dataset, kind: type[Protocol], experiment: Experiment) -> Section:
    if not dataset.scales(experiment.scales):
        raise InputError(f"The pairs of {dataset.label} are at scales {sorted(dataset.low or [])}, none of this run's.")
    dataset.peak = spec.peak or experiment.peak or dataset.peak
    if kind is not Bands and dataset.peak not in (None, 255):
        raise InputError(f"A peak applies to protocol 'bands'; '{kind.name}' scores 8-bit data against 255.")
    if experiment.lpips:
        if kind in (Bands, Classic):
            raise InputError(f"LPIPS is defined on 8-bit RGB, which protocol '{kind.name}' does not score.")
        lpips_weights(torch.device("cpu"))  # fetched, or refused, before the work starts
    peak = (dataset.peak or dataset.found_peak()) if kind is Bands else 255
    protocol, entry = kind(peak, experiment.lpips), dataset.entry
    record = DatasetRecord(
        label=dataset.label,
        title=entry.title,
        images=dataset.ids,
        citation=entry.citation,
        licence=entry.licence,
        peak=protocol.peak,
        paired=dataset.low is not None,
        note=entry.note,
        one_scene=bool(dataset.windows),
    )
    return Section(dataset, protocol, record, [])


def _model_record(spec: ModelSpec) -> ModelRecord:
    builtin = ZOO[spec.builtin] if spec.builtin else None
    is_bundled = builtin is not None and not spec.weights
    title = builtin.title if builtin and spec.label.rstrip("+") == builtin.name else spec.label
    return ModelRecord(
        label=spec.label,
        title=title + "+" * (spec.ensemble and not title.endswith("+")),
        builtin=spec.builtin if is_bundled else None,
        origin=describe_source(spec),
        reconstruction=bool(builtin and builtin.reconstruction),
        ensemble=spec.ensemble,
        ranked=spec.ranked,
    )


def _request(experiment: Experiment, data: DatasetSpec, dataset: Dataset, model: ModelSpec, folder: Path) -> str:
    """A digest of how a case was asked for. Editing the files that it names leaves it as it is."""
    weights = model.weights if isinstance(model.weights, dict) else {0: model.weights}
    return digest(
        dataset.name or data.place(data.source, folder),
        (dataset.split, data.split and data.place(str(data.split.absolute()), folder)),
        (data.low and data.place(data.low, folder), data.tiles, data.peak or experiment.peak),
        model.builtin or model.place(model.source, folder),
        sorted(model.place(path, folder) for path in weights.values() if path),
        (sorted(model.arguments.items()), model.value_range, model.ensemble),
        [str(choice).lower() for choice in (experiment.device, experiment.precision, experiment.engine)],
    )


def _require_own_networks(sections: list[Section]) -> None:
    """A factory may hand out one object again and again, such as one that a library keeps."""
    owners: dict[int, Entrant] = {}
    for entrant in (entrant for section in sections for entrant in section.entrants):
        for part in (entrant.loaded.network, *entrant.loaded.network.parameters()) if entrant.loaded else ():
            first, spec = owners.setdefault(id(part), entrant).case, entrant.subject.spec
            is_reloaded = first.scale != entrant.case.scale and first.fingerprint != entrant.case.fingerprint
            if first.model != spec.label or (is_reloaded and spec.weights):
                raise InputError(
                    f"{first.name} and {entrant.case.name} were given one network object, so each would change the "
                    "other. Have the factory build a new network in each call, or return a copy.deepcopy."
                )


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
    sections = [_section(*pair, kind, experiment) for pair in zip(experiment.datasets, datasets, strict=True)]
    for spec in experiment.models:
        wanted = [choose(f"data set of {spec.label}", label, labels) for label in spec.datasets or labels]
        networks = None if is_output_folder(spec) else _load_all(spec, experiment.scales)
        for section in (section for section in sections if section.dataset.label in wanted):
            paired_scales = section.dataset.scales(experiment.scales)
            if networks is None:
                _enter_outputs(section, spec, paired_scales)
            for scale in set(networks or []).intersection(paired_scales):
                _enter_network(section, spec, scale, (networks or {})[scale])
    if not any(section.entrants for section in sections):
        names, scales = [spec.label for spec in experiment.models], [f"×{scale}" for scale in experiment.scales]
        raise InputError(f"None of this run's scales ({', '.join(scales)}) exists for {listing(names)}.")
    _require_own_networks(sections)
    for data, section in zip(experiment.datasets, sections, strict=True):
        section.entrants.sort(key=lambda entrant: entrant.case.scale)
        for entrant in section.entrants:
            entrant.case.request = _request(experiment, data, section.dataset, entrant.subject.spec, folder)
    run = Run(
        version=mfcn.__version__,
        date=datetime.date.today().isoformat(),
        title=experiment.title,
        suite=experiment.suite,
        protocol=kind.record(),
        baseline=experiment.baseline,
        datasets=[section.record for section in sections],
        models=[_model_record(spec) for spec in experiment.models],
        cases=[entrant.case for section in sections for entrant in section.entrants],
    )
    return Plan(experiment, catalogue, sections, run)
