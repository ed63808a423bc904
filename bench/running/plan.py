"""Everything that can be settled, or refused, before the work starts."""

import datetime
from dataclasses import dataclass

import torch

import mfcn
from mfcn.bench.data.catalogue import Entry, read_catalogue
from mfcn.bench.data.dataset import Dataset, open_dataset
from mfcn.bench.experiment import Experiment, ModelSpec, require_distinct
from mfcn.bench.results import Case, DatasetRecord, ModelRecord, Run
from mfcn.bench.running.worker import Subject
from mfcn.bench.scoring.lpips import lpips_weights
from mfcn.bench.scoring.protocols import Bands, Classic, Protocol, choose_protocol
from mfcn.bench.sources.loading import Loaded, describe_source, is_output_folder, load_source, require_files
from mfcn.bench.sources.outputs import find_outputs
from mfcn.bench.sources.zoo import ZOO
from mfcn.support.errors import InputError, choose, describe, listing
from mfcn.support.files import digest_files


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
    if spec.ensemble:
        raise InputError(f"{spec.label} is a folder of finished outputs, which cannot be self-ensembled.")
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


def _section(dataset: Dataset, kind: type[Protocol], experiment: Experiment) -> Section:
    if not dataset.scales(experiment.scales):
        raise InputError(f"The pairs of {dataset.label} are at scales {sorted(dataset.low or [])}, none of this run's.")
    dataset.peak = dataset.peak or experiment.peak
    if kind is not Bands and dataset.peak not in (None, 255):
        raise InputError(f"A peak applies to protocol 'bands'; '{kind.name}' scores 8-bit data against 255.")
    if experiment.lpips:
        if kind in (Bands, Classic):
            raise InputError(f"LPIPS is defined on 8-bit RGB, which protocol '{kind.name}' does not score.")
        lpips_weights(torch.device("cpu"))  # fetched, or refused, before the work starts
    protocol, entry = kind(dataset.stated_peak() if kind is Bands else 255, experiment.lpips), dataset.entry
    record = DatasetRecord(
        label=dataset.label,
        title=entry.title,
        images=dataset.ids,
        citation=entry.citation,
        licence=entry.licence,
        peak=protocol.peak,
        paired=dataset.low is not None,
        note=entry.note,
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


def make_plan(experiment: Experiment) -> Plan:
    for spec in experiment.models:
        require_files(spec)
    catalogue = read_catalogue(experiment.datasets_file)
    datasets = [open_dataset(spec, catalogue) for spec in experiment.datasets]
    labels = [dataset.label for dataset in datasets]
    require_distinct("data set", labels)
    kind = choose_protocol(experiment.protocol, datasets[0].read(datasets[0].ids[0]).picture)
    sections = [_section(dataset, kind, experiment) for dataset in datasets]
    for spec in experiment.models:
        wanted = [choose(f"data set of {spec.label}", label, labels) for label in spec.datasets or labels]
        networks = None if is_output_folder(spec) else _load_all(spec, experiment.scales)
        for section in (section for section in sections if section.dataset.label in wanted):
            scales = section.dataset.scales(experiment.scales)
            if networks is None:
                _enter_outputs(section, spec, scales)
            for scale in set(networks or []).intersection(scales):
                _enter_network(section, spec, scale, (networks or {})[scale])
        if not any(entrant.case.model == spec.label for section in sections for entrant in section.entrants):
            scales_text = ", ".join(f"×{scale}" for scale in experiment.scales)
            raise InputError(f"{spec.label} exists at none of this run's scales ({scales_text}).")
    for section in sections:
        section.entrants.sort(key=lambda entrant: entrant.case.scale)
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
