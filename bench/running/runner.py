"""An experiment from start to finish: scores, then figures, then timings."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from mfcn.bench.experiment import Experiment
from mfcn.bench.folder import require_same_request
from mfcn.bench.results import Case, Run
from mfcn.bench.running.figures import CPU, FigureMaker, wanted_figures
from mfcn.bench.running.plan import Plan, Section, make_plan
from mfcn.bench.running.scores import Scoring
from mfcn.bench.running.store import Store
from mfcn.bench.running.worker import Timings, Worker
from mfcn.bench.scoring.inputs import prepare
from mfcn.engines.host import exact_float32
from mfcn.engines.runtime import Runtime
from mfcn.support.progress import Bar, console, notice, progress_bar

if TYPE_CHECKING:
    from mfcn.bench.running.cluster import ClusterWorker


@contextmanager
def _open_worker(experiment: Experiment) -> Iterator["Worker | ClusterWorker"]:
    choice = (experiment.device, experiment.precision, experiment.engine)
    if experiment.ray is None:
        yield Worker(Runtime.choose(*choice))
    else:
        from mfcn.bench.running.cluster import ClusterWorker, connect

        with connect(experiment.ray):
            yield ClusterWorker(*choice)


class _Runner:
    def __init__(self, plan: Plan, folder: Path, worker: "Worker | ClusterWorker") -> None:
        self.plan, self.folder, self.worker = plan, folder, worker
        self.store = Store(folder, worker.identity())

    def _done(self, case: Case) -> None:
        self.plan.run.save(self.folder)
        if not console.is_terminal and not console.is_jupyter:  # a log has no bars
            notice(f"{case.name}: {'failed' if case.error else 'scored'}")

    def score(self, section: Section, bar: Bar) -> Scoring:
        scoring = Scoring(section, self.store, self.plan.experiment.save_images, bar, self._done)
        device = self.worker.runtime.device if isinstance(self.worker, Worker) else CPU
        for outcome in self.worker.score_all(scoring.tasks(device), bar.advance):
            scoring.receive(outcome)
        return scoring

    def draw(self) -> None:
        maker = FigureMaker(self.plan, self.store, self.worker.score)
        real_data = self.plan.experiment.real_data
        with progress_bar("Figures", None):
            for section in self.plan.sections:
                self.plan.run.figures += maker.for_section(section)
            self.plan.run.figures += maker.for_real_data(real_data) if real_data else []
        self.plan.run.save(self.folder)

    def time(self, section: Section, typical: str, bar: Bar) -> None:
        image = section.dataset.read(typical)
        for entrant in section.entrants:
            case, subject = entrant.case, entrant.subject
            bar.advance()
            if case.status != "ok" or entrant.loaded is None or not subject.spec.ranked:
                continue
            bar.show(f"Timing {case.name}")
            low = prepare([image], section.protocol, case.scale, CPU)[0].low
            key = self.store.key("timing", subject, case.model, case.signature, low.shape)
            timings = self.worker.time(subject, low, self.store.get(key, Timings) or Timings())
            if isinstance(timings, str):
                case.error = f"while being timed: {timings}"
            else:
                self.store.put(key, timings)
                case.timing, case.fastest = timings.each[0], timings.each[1] if timings.each[1:] else None


@exact_float32()
def run_experiment(experiment: Experiment, folder: Path) -> Run:
    """Do the work in `folder`, of which the caller is the only writer."""
    with _open_worker(experiment) as worker:
        plan = make_plan(experiment, folder)
        if not experiment.overwrite:
            metrics = {"lpips"} if experiment.lpips else set()
            require_same_request(folder, plan.run, timing=experiment.timing, metrics=metrics)
        for section in plan.sections:
            wanted_figures(plan, section)  # a mistyped crop is refused before the long part
            if isinstance(worker, Worker):
                worker.adopt((entrant.case.scale, entrant.loaded) for entrant in section.entrants if entrant.loaded)
        runner = _Runner(plan, folder, worker)
        with progress_bar("Scoring", sum(len(s.dataset.ids) * len(s.entrants) for s in plan.sections)) as bar:
            scorings = [runner.score(section, bar) for section in plan.sections]
        if reused := sum(scoring.reused for scoring in scorings):
            notice(f"Reused {reused} finished parts that the models still bear out.")
        runner.draw()
        if experiment.timing:
            with progress_bar("Timing", len(plan.run.cases)) as bar:
                for scoring in scorings:
                    runner.time(scoring.section, scoring.typical_image(), bar)
    plan.run.save(folder)
    return plan.run
