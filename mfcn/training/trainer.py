"""The training loop: budget, validation, saving, and stopping safely."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from mfcn.data.dataset import Dataset
from mfcn.engines.folding import merge_branches
from mfcn.engines.host import exact_float32
from mfcn.engines.runtime import Runtime, device_name, synchronise
from mfcn.imaging.degradations import BICUBIC, DegradationRange
from mfcn.models.card import Budget, Card, Training, behave_alike
from mfcn.models.checkpoints import save_checkpoint
from mfcn.models.contract import Contract, is_out_of_memory
from mfcn.support.allocator import reuse_freed_memory
from mfcn.support.errors import DivergenceError, InputError, ModelError, NotFiniteError
from mfcn.support.files import digest, require_new
from mfcn.support.ownership import exclusive
from mfcn.support.progress import notice, progress_bar
from mfcn.training.arithmetic import prepare_for_training
from mfcn.training.corpus import Corpus, Page, Reader, fit_band_ranges
from mfcn.training.examples import Lesson
from mfcn.training.job import TrainingJob, architecture_name, open_data, starting_model
from mfcn.training.patches import random_numbers
from mfcn.training.progress import Log, Progress, load_state, save_log, save_state, state_path
from mfcn.training.stepper import Stepper
from mfcn.training.team import Team, join_team
from mfcn.training.validation import validation_psnr
from mfcn.zoo.loaded import LoadedModel

CHECK_EVERY = 25  # steps between looks at the loss; each one waits for the device
SAVE_EVERY_SECONDS = 60
LEAST_VALIDATIONS, STEPS_PER_VALIDATION = 4, 3000
VISITS_PER_PAGE = 5
HOST_PAGE_BYTES = 2 << 30
MOST_DROPPED_SHARE = 0.05


@contextmanager
def _deferring_signals() -> Iterator[threading.Event]:
    """Ctrl-C and SIGTERM wait for the end of a step, so that the saved state is a whole one."""
    asked = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda *_: asked.set()) for number in numbers}
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def _explaining_lack_of_memory(job: TrainingJob, device: torch.device) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise ModelError(
            f"Training {job.out.stem} ran out of memory on {device}. Free some and repeat the call, or "
            "start again with a smaller --batch, --patch or --memory-mb and --overwrite."
        ) from error


def _settled_contract(
    job: TrainingJob, loaded: LoadedModel, training: list[Dataset], degradations: list[DegradationRange]
) -> Contract:
    """The network's, with ranges fitted to `training` if it takes all bands at once and has none yet."""
    contract = Contract.of(loaded.network)
    if contract.takes_bands and not contract.band_ranges:
        loaded.declare(band_ranges=fit_band_ranges([Reader(each, contract, job.scales[0]) for each in training]))
    for end in (end for each in degradations for end in (each.least, each.most)):
        if contract.mtf_range and end.mtf and contract.nearest_mtf(end.mtf) != end.mtf:
            raise InputError("{} takes an MTF from {} to {}.".format(loaded.spec.label, *contract.mtf_range))
    return Contract.of(loaded.network)


class Trainer:
    def __init__(self, job: TrainingJob, loaded: LoadedModel, team: Team) -> None:
        self.job, self.loaded, self.team = job, loaded, team
        self.recipe = recipe = job.settled_recipe()
        if recipe.batch < team.size * len(job.scales):
            raise InputError(f"A batch of {recipe.batch} is too small to share among the processes and scales.")
        self.degradations = [DegradationRange.parse(text) for text in job.degradations or [str(BICUBIC)]]
        device, (training, validation) = team.device, open_data(job)
        contract = _settled_contract(job, loaded, training, self.degradations)
        readers, self.validation = (
            [Reader(d, contract, job.scales[0]) for d in sets] for sets in (training, validation)
        )
        room = torch.cuda.mem_get_info(device)[1] // 4 if device.type == "cuda" else HOST_PAGE_BYTES
        page_bytes = int(job.memory_mb * 2**20) if job.memory_mb else room
        self.corpus = Corpus(readers, recipe.sizes, recipe.patch_for(job.scales), page_bytes)
        saved = load_state(job.out) if state_path(job.out).exists() else None

        def began_on(runtime: Runtime) -> bool:
            # Of a copy, since a fingerprint is kept, and the network may import more files once it has run.
            return saved is not None and saved[0].identity == self._identity(replace(loaded), runtime)

        self.runtime, module = prepare_for_training(job, loaded.network, device, began_on)
        self.stepper = Stepper(loaded.network, module, job.scales, recipe, self.runtime, team, job.compile)
        self.progress = Progress(identity=self._identity(loaded, self.runtime))
        if state_path(job.out).exists() and not (saved and self._resume(*saved)) and not job.overwrite:
            raise InputError(
                f"{state_path(job.out)} is from a run with other settings, data, code or starting weights. Repeat "
                "that call to continue it, or pass --overwrite to start again."
            )

    def _identity(self, loaded: LoadedModel, runtime: Runtime) -> str:
        choices = self.job.model_dump(include={"scales", "arguments", "minutes", "seed", "align"})
        choices |= {"degradations": self.degradations, "pairs": self.corpus.pair_digests}
        arithmetic = (runtime.precision, runtime.engine.name)
        return digest(loaded.fingerprint, choices, self.recipe, arithmetic, self.corpus.digests)

    def _resume(self, saved: Progress, tensors: dict[str, torch.Tensor]) -> bool:
        """Continue from the saved state, if it is of this job and the network still does what it did then."""
        if saved.identity != self.progress.identity:
            return False
        fresh = {name: tensor.clone() for name, tensor in self.stepper.state().items()}
        self.stepper.restore(tensors)
        self.stepper.grow(self._share_done(saved))
        if not behave_alike(self.stepper.signature(), saved.signature):
            self.stepper.restore(fresh)
            return False
        self.progress = saved
        self._tell(f"Continuing from step {self.progress.step}.")
        return True

    def _tell(self, text: str) -> None:
        if self.team.leads:
            notice(text)

    def _share_done(self, progress: Progress) -> float:
        minutes = self.job.minutes
        return progress.seconds / (60 * minutes) if minutes else progress.step / self.recipe.steps

    @property
    def done(self) -> float:
        """The share of the budget that is spent."""
        return self._share_done(self.progress)

    def _save(self) -> None:
        if self.team.leads:
            self.progress.signature = self.stepper.signature()
            save_state(self.job.out, self.progress, self.stepper.state())

    def _diverged(self, sign: str) -> DivergenceError:
        return DivergenceError(
            f"Training diverged by step {self.progress.step}: {sign}. The last good state is in "
            f"{state_path(self.job.out)}. Start again with a lower --rate and --overwrite."
        )

    def _check(self, rate: float) -> None:
        """Log the error since the last check, and stop if training has blown up."""
        progress, stepper = self.progress, self.stepper
        (error,) = self.team.largest(stepper.error_sum.item() / (progress.step - progress.checked_at))
        stepper.error_sum.zero_()
        progress.checked_at = progress.step
        progress.error_limit = progress.error_limit or max(1, 4 * error)
        dropped = int(stepper.dropped.item())
        is_sane = math.isfinite(error) and error <= progress.error_limit
        if not is_sane or dropped > CHECK_EVERY + MOST_DROPPED_SHARE * progress.step:
            raise self._diverged(f"the mean error is {error:.3g} of the pixel range, and {dropped} batches overflowed")
        row = {"step": progress.step, "seconds": round(progress.seconds, 2), "rate": rate, "mae": error * 255}
        progress.log.append({**row, "psnr": None})

    def _validate_if_due(self) -> None:
        progress = self.progress
        rounds = max(LEAST_VALIDATIONS, 0 if self.job.minutes else self.recipe.steps // STEPS_PER_VALIDATION)
        if (due := int(self.done * rounds)) > progress.validations and self.validation and self.team.leads:
            # Only the last figure needs float32; the others draw the curve.
            precision = "fp32" if self.done >= 1 else self.runtime.precision
            engine = self.runtime.engine.name if self.runtime.engine.compiles else None  # its kernels are ready
            runtime = Runtime.choose(str(self.team.device), precision, engine)
            stored = replace(self.loaded, network=merge_branches(self.loaded.network))
            degradations = [each.at() for each in self.degradations]
            try:
                psnr = validation_psnr(stored, self.validation, self.job.scales, degradations, runtime)
            except NotFiniteError as error:
                raise self._diverged(f"in validation the network {error}") from error
            progress.validations, progress.log[-1]["psnr"] = due, psnr
            self.stepper.release()  # tensors may have moved, and the network have been told another MTF
            notice(f"Step {progress.step}: validation PSNR {psnr:.4f} dB after {progress.seconds:.0f} s")

    def _lesson(self, page: Page) -> Lesson:
        """Like the patches, a function of the step alone."""
        which_pool, which_range, *within = np.random.default_rng([self.job.seed, self.progress.step, 1]).random(5)
        kind, pool = page.pick(which_pool)
        degradation = kind.pairs or self.degradations[int(which_range * len(self.degradations))].at(within)
        is_told = self.stepper.contract.mtf_range is not None
        return Lesson(kind, pool, degradation, degradation.mtf_at(self.job.scales[0]) if is_told else 0)

    def _is_steady(self, page: Page) -> bool:
        """Whether every step does the same on the device alone, so that a CUDA graph can replay it."""
        first, *others = self.degradations
        return len(page.pools) == 1 and not others and first.least == first.most and not first.least.jpeg

    def _loop(self, interrupted: threading.Event) -> None:
        progress, recipe, job = self.progress, self.recipe, self.job
        page, page_number, saved_at = Page({}, {}), None, progress.seconds
        self.stepper.grow(self.done)
        self._save()
        with progress_bar(f"Training {job.out.stem}", 1, hidden=not self.team.leads) as bar:
            while (done := self.done) < 1:
                pages = len(self.corpus.pages)
                if (due := int(done * pages * VISITS_PER_PAGE) % pages) != page_number:
                    self.stepper.release()
                    page.pools.clear()  # frees the old page first
                    page = self.corpus.load(page_number := due, self.team.device)
                began, rate = time.perf_counter(), recipe.rate_at(progress.step, done)
                random = random_numbers(job.seed, progress.step, recipe.batch)
                torch.default_generator.manual_seed(int(random[0, 0]) + self.team.rank)  # for a model's dropout
                self.stepper.step(self._lesson(page), random, rate, done >= recipe.mse_from, self._is_steady(page))
                progress.step += 1
                is_check = progress.step == 1 or progress.step % CHECK_EVERY == 0
                if is_check:
                    synchronise(self.team.device)
                now = progress.seconds + time.perf_counter() - began
                progress.seconds, stop = self.team.largest(now, interrupted.is_set())
                self.stepper.grow(self.done)
                if is_check or self.done >= 1:
                    self._check(rate)
                    self._validate_if_due()
                    bar.show(done=self.done)
                if stop or (is_check and progress.seconds - saved_at > SAVE_EVERY_SECONDS):
                    self._save()
                    saved_at = progress.seconds
                if stop:
                    self._tell(f"Stopped at step {progress.step}. Repeat the call to continue.")
                    raise KeyboardInterrupt

    def _card(self) -> Card:
        job, recipe, parent = self.job, self.recipe, self.loaded.card
        images = dict(parent.training.images) if parent else {}
        for name, digests in self.corpus.digests.items():
            # Two folders may share a name and ids; every digest must survive.
            clashes = any(images.get(name, {}).get(image, content) != content for image, content in digests.items())
            name = f"{name} ({len(images)})" if clashes else name
            images[name] = images.get(name, {}) | digests
        sizes = {"steps": self.progress.step, "batch": recipe.batch, "patch": self.stepper.patch}
        sizes["earlier_steps"] = parent.training.budget.steps + parent.training.budget.earlier_steps if parent else 0
        budget = Budget(recipe=Path(job.recipe).name, fine_tuned=self.loaded.weights_file is not None, **sizes)
        settings = recipe.model_dump(exclude={"models", "steps", "batch", "patch", "base"})
        settings |= {"seed": job.seed, "precision": self.runtime.precision, "aligned": job.align}
        settings["degradations"] = [str(each) for each in self.degradations]
        seconds, device = round(self.progress.seconds, 1), device_name(self.team.device)
        training = Training(budget=budget, settings=settings, device=device, seconds=seconds, images=images)
        architecture = architecture_name(self.loaded.spec, job.out)
        contract = self.stepper.contract
        bands = {"bands": contract.takes_bands, "band_ranges": contract.band_ranges}
        return Card(architecture=architecture, options=job.arguments, scales=job.scales, training=training, **bands)

    def run(self) -> Log:
        with _deferring_signals() as interrupted:
            self._loop(interrupted)
        if self.team.leads:
            weights = merge_branches(self.loaded.network).state_dict()
            if self.job.half:
                weights |= {name: tensor.half() for name, tensor in weights.items() if tensor.is_floating_point()}
            save_log(self.job.out, self.progress.log)
            save_checkpoint(self.job.out, weights, self._card())
            state_path(self.job.out).unlink(missing_ok=True)
        self.team.wait()  # any of the processes may go on to read those files
        return self.progress.log if self.team.leads else []


def run_job(job: TrainingJob) -> Log:
    """Train, and return the log; under `torchrun`, only the leading process gets one."""
    if job.out.suffix != ".safetensors":
        raise InputError(f"The checkpoint's name must end in .safetensors, and {job.out.name} does not.")
    if job.steps and job.minutes:
        raise InputError("Give the budget in steps or in minutes, not both.")
    reuse_freed_memory()
    with exact_float32(), join_team(job.device) as team, exclusive(job.out) if team.leads else nullcontext():
        require_new(job.out, job.overwrite)
        with _explaining_lack_of_memory(job, team.device):
            loaded = starting_model(job)
            with loaded.surroundings.entered() if loaded.surroundings else nullcontext():
                return Trainer(job, loaded, team).run()
