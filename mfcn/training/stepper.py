"""One optimisation step. It never waits for the device, so that it can be replayed as a CUDA graph."""

from collections.abc import Callable
from statistics import fmean
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, distributed, nn

from mfcn.baselines.drrn import DRRN, UNITS
from mfcn.engines import onednn
from mfcn.engines.graphs import capture
from mfcn.engines.runtime import Runtime
from mfcn.engines.surroundings import seeded
from mfcn.imaging.resize import resize
from mfcn.models.card import Signature
from mfcn.models.contract import Contract
from mfcn.support.errors import InputError
from mfcn.training.examples import Examples, Lesson, make_examples
from mfcn.training.muon import Muon, hidden_convolutions
from mfcn.training.patches import RANDOM_NUMBERS
from mfcn.training.recipe import Recipe
from mfcn.training.team import Team
from mfcn.zoo.probe import probe_pair, signature_of

FIRST_LOSS_SCALE = 2.0**12  # keeps float16 gradients above underflow
LOSS_SCALE_GROWTH = 2 ** (1 / 1000)


def _within(error: Tensor, valid: Tensor | None) -> Tensor:
    """Nodata teaches nothing."""
    return error if valid is None else error * valid


class Stepper:
    """Trains the parameters of `network` through `module`, its form on the runtime's engine."""

    def __init__(
        self,
        network: nn.Module,
        module: nn.Module,
        scales: list[int],
        recipe: Recipe,
        runtime: Runtime,
        team: Team,
        compiled: bool,
    ) -> None:
        if recipe.early_recursions and not isinstance(network, DRRN):
            raise InputError("The recipe has early_recursions, which only drrn takes.")
        device = runtime.device
        self.network, self.scales, self.recipe, self.runtime = network.to(device).train(), scales, recipe, runtime
        self.contract = Contract.of(network)
        self.growth = 1 if self.contract.takes_bicubic else scales[0]
        self.patch = recipe.patch_for(scales)
        self._lesson: Lesson | None = None
        self._is_shared, self._is_compiled = team.size > 1, compiled
        self._use(module)
        # A user's own `forward` may branch or wait for the device, which a graph cannot replay.
        is_replayable = compiled or self.contract.traceable
        self.uses_graph = is_replayable and device.type == "cuda" and not distributed.is_initialized()

        self.mine = slice(team.rank, None, team.size)
        self.random = torch.zeros(recipe.batch, RANDOM_NUMBERS, dtype=torch.int64, device=device)
        self.share = len(self.random[self.mine]) * team.size / recipe.batch  # DDP averages over processes
        self.rate, self.adam_rate, self.mse_share = (torch.zeros((), device=device) for _ in range(3))
        self.loss_scale = torch.tensor(FIRST_LOSS_SCALE if runtime.precision == "fp16" else 1.0, device=device)
        self.dropped, self.error_sum = (torch.zeros((), device=device) for _ in range(2))
        self._build_optimisers()
        self._run: Callable[[], object] | None = None

    def _use(self, module: nn.Module) -> None:
        self._local = module
        self.signature()  # a wrong output size shows here, and the memory layout settles before optimisers see it
        if self._is_shared:
            module = nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)
        # `_local` stays as it is, or each call of `signature` would compile for its own shape and modes.
        self.module = cast(nn.Module, torch.compile(module, dynamic=False)) if self._is_compiled else module

    def grow(self, done: float) -> None:
        """Give DRRN the recursions that the recipe has when the share `done` of the budget is spent."""
        network = self.network
        if isinstance(network, DRRN) and network.recursions != (due := self.recipe.recursions_at(done, UNITS)):
            network.recursions = due
            self._use(self.runtime.prepare(network, training=True))  # engines trace the network as it stands
            self.release()

    @torch.no_grad()
    def signature(self) -> Signature:
        """Of what the network does as it stands, both in use and in training. It leaves no trace on the state."""
        before = {name: tensor.clone() for name, tensor in self.network.state_dict().items()}
        if self.contract.mtf_range:  # not that of the last step, which a run that continues has forgotten
            self._tell_mtf(fmean(self.contract.mtf_range))
            self._lesson = None
        low, scale = probe_pair(self.scales[0], self.contract.encoding)[0].to(self.runtime.device), self.scales[0]
        side = self.patch // scale  # the one size that the network is known to take
        low, found = F.interpolate(low, (side, side)).repeat(2, 1, 1, 1), []
        for is_training in (False, True):
            with seeded(0):
                found += signature_of(self.contract.apply(self._local.train(is_training), low.clone(), scale))
        self.network.load_state_dict(before)
        return found

    def _tell_mtf(self, mtf: float) -> None:
        self.network.tell_mtf(self.contract.nearest_mtf(mtf))  # type: ignore[operator]

    def _build_optimisers(self) -> None:
        recipe, device = self.recipe, self.runtime.device
        self.parameters = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        if not self.parameters:
            raise InputError("This model has nothing to train.")
        hidden = [] if recipe.muon_decay is None else hidden_convolutions(self.network)
        has_bfloat16 = device.type == "cuda" or onednn.has_native_bfloat16(device)
        self.muon = Muon(hidden, recipe.muon_decay or 0, torch.bfloat16 if has_bfloat16 else torch.float32)
        self.others = [parameter for parameter in self.parameters if all(parameter is not h for h in hidden)]
        self.adam = torch.optim.Adam(
            [{"params": self.others}],
            self.adam_rate,
            recipe.betas,
            weight_decay=recipe.weight_decay,
            decoupled_weight_decay=not recipe.caffe,
            fused=True,
            capturable=device.type == "cuda",
        )
        for parameter in self.others:  # made now, so that `state` is whole before the first step
            moments = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
            self.adam.state[parameter] = {"step": torch.zeros((), device=device), **moments}

    def state(self) -> dict[str, Tensor]:
        """The live tensors that decide every later step."""
        adam = {
            f"adam.{i}.{k}": v for i, parameter in enumerate(self.others) for k, v in self.adam.state[parameter].items()
        }
        return {
            **{f"network.{name}": tensor for name, tensor in self.network.state_dict().items()},
            **{f"muon.{index}": momentum for index, momentum in enumerate(self.muon.momenta)},
            **adam,
            "loss_scale": self.loss_scale,
            "dropped": self.dropped,
            "error_sum": self.error_sum,
        }

    def restore(self, saved: dict[str, Tensor]) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(saved[name])

    def release(self) -> None:
        """Let go of the images, and of a graph, which holds addresses and must be captured again if tensors move."""
        self._lesson = self._run = None

    def _loss(self, error: Tensor, examples: Examples) -> Tensor:
        recipe, (image, target, valid) = self.recipe, examples
        loss = torch.lerp(error.abs(), recipe.mse_weight * error.square(), self.mse_share).mean()
        if recipe.harm_weight:
            baseline = (resize(image, self.growth) if self.growth > 1 else image) - target
            ours, bicubic = (
                each.square().mean((1, 2, 3)).add(1e-12).sqrt() for each in (error, _within(baseline, valid))
            )
            loss = loss + recipe.harm_weight * (ours - bicubic).relu().mean()
        return loss

    def _step(self) -> None:
        assert self._lesson is not None
        recipe = self.recipe
        examples = make_examples(self._lesson, self.random[self.mine], self.scales, self.contract, recipe)
        image, target, valid = examples
        error = _within(self.contract.call(self.module, image, self.growth) - target, valid)
        loss = self._loss(error, examples)
        for parameter in self.parameters:
            parameter.grad = None
        (loss * (self.loss_scale * self.share)).backward()
        gradients = [parameter.grad for parameter in self.parameters if parameter.grad is not None]
        if recipe.caffe or self.runtime.precision == "fp16":
            torch._foreach_mul_(gradients, (target[0].numel() if recipe.caffe else 1) / self.loss_scale)
        norms = torch.stack(torch._foreach_norm(gradients))
        if recipe.unit_gradient:
            torch._foreach_div_(gradients, torch.linalg.vector_norm(norms) + 1e-12)
        is_finite = norms.sum().isfinite().float()
        vars(self.adam).update(grad_scale=None, found_inf=1 - is_finite)  # as GradScaler does: drop the batch
        self.adam.step()
        self.muon.step(self.rate, is_finite)
        self.dropped += 1 - is_finite
        self.error_sum += error.detach().abs().mean()
        if self.runtime.precision == "fp16":
            self.loss_scale *= 0.5 + is_finite * (LOSS_SCALE_GROWTH - 0.5)

    def step(self, lesson: Lesson, random: Tensor, rate: float, uses_mse: bool, is_steady: bool = True) -> None:
        """Learn from the patches of `lesson` that `random` picks. If every step has that lesson, it `is_steady`."""
        if lesson != self._lesson:
            self._lesson, self._run = lesson, None
            if self.contract.mtf_range:
                self._tell_mtf(lesson.mtf)
        self.random.copy_(random, non_blocking=True)
        self.rate.fill_(rate)
        self.adam_rate.fill_(rate * self.recipe.adam_share)
        self.mse_share.fill_(uses_mse)
        if self._run is None and self.uses_graph and is_steady:
            before = {name: tensor.clone() for name, tensor in self.state().items()}
            self._run = capture(self._step)[0].replay
            self.restore(before)  # capturing takes warm-up steps
        (self._run or self._step)()
