"""Time to equal validation PSNR, for MFCN ×3 on the paper's training images. Reading them counts for both."""

import random
import tempfile
from pathlib import Path

import contenders
import pytest
import torch
from contenders import DEVICE

from mfcn.engines.runtime import Runtime
from mfcn.imaging.colour import luma
from mfcn.imaging.degradations import BICUBIC
from mfcn.imaging.resize import resize_8bit
from mfcn.models.contract import Contract
from mfcn.training import trainer
from mfcn.training.corpus import Reader
from mfcn.training.job import TrainingJob
from mfcn.training.validation import validation_psnr
from mfcn.zoo.architectures import ARCHITECTURES
from mfcn.zoo.loaded import LoadedModel
from mfcn.zoo.spec import ModelSpec

SCALE, BATCH, PATCH = 3, 9, 48
GROUP = "Training to equal validation PSNR"
reached = {}


class Pairs(torch.utils.data.Dataset):
    """Pairs made once and held in memory, which is kinder to this loop than BasicSR's reading of files."""

    def __init__(self):
        images = (image for name in ("ucmerced", "resisc45") for image in contenders.opened(f"{name}:train").images())
        truths = [torch.from_numpy(image.picture.pixels).float() for image in images]
        truths = [truth[:, : truth.shape[1] // SCALE * SCALE, : truth.shape[2] // SCALE * SCALE] for truth in truths]
        self.pairs = [(luma(resize_8bit(truth, 1 / SCALE)) / 255, luma(truth) / 255) for truth in truths]

    def __len__(self):
        return len(self.pairs)

    def __getitem__(self, index):
        (low, truth), side = self.pairs[index], PATCH // SCALE
        top, left = (random.randrange(size - side + 1) for size in low.shape[1:])
        pair = low[:, top : top + side, left : left + side], truth[:, top * SCALE :, left * SCALE :][:, :PATCH, :PATCH]
        turns, flips = random.randrange(4), [2] * random.randrange(2)
        return [patch.rot90(turns, (1, 2)).flip(flips) for patch in pair]


def conventional(steps):
    """As BasicSR's SRModel: a DataLoader, float32, L1 and Adam at 1e-4."""

    def work():
        torch.manual_seed(0)
        random.seed(0)
        network, pairs = ARCHITECTURES["mfcn"].build(SCALE).to(DEVICE), Pairs()
        adam = torch.optim.Adam(network.parameters(), 1e-4, (0.9, 0.99))
        sampler = torch.utils.data.RandomSampler(pairs, num_samples=steps * BATCH)
        for low, truth in torch.utils.data.DataLoader(pairs, BATCH, sampler=sampler):
            adam.zero_grad()
            torch.nn.functional.l1_loss(network(low.to(DEVICE)), truth.to(DEVICE)).backward()
            adam.step()
        validation = [contenders.opened(f"{name}:val") for name in ("ucmerced", "resisc45")]
        readers = [Reader(dataset, Contract.of(network), SCALE) for dataset in validation]
        loaded = LoadedModel(network, ModelSpec.parse("mfcn"))
        return {
            "steps": steps,
            "psnr": round(validation_psnr(loaded, readers, [SCALE], [BICUBIC], Runtime.choose()), 3),
        }

    return work


def train_fast(steps):
    trainer.LEAST_VALIDATIONS = 1  # as the other loop
    with tempfile.TemporaryDirectory() as folder:
        job = TrainingJob(
            model="mfcn",
            scales=[SCALE],
            out=Path(folder, "m.safetensors"),
            steps=steps,
            batch=BATCH,
            patch=PATCH,
            rate=1e-3,
        )
        return {"steps": steps, "psnr": round(trainer.run_job(job)[-1]["psnr"], 3)}


def fast(target, steps):
    """The rate runs down over the budget, so each budget is a run of its own. The first that suffices is timed."""
    while train_fast(steps)["psnr"] < target:
        steps = round(steps * 1.3)
    return lambda: train_fast(steps)


def test_conventional(contend, data, request):
    reached.update(contend(GROUP, "conventional", conventional, request.config.getoption("loop_steps")))


def test_fast(contend, data):
    contend(GROUP, "fast", fast, reached["psnr"], reached["steps"] // 16)


STEPS = [("mfcn", 2, 16, 70), ("mfcn", 4, 16, 76), ("drrn", 4, 4, 72), ("mfcn", 3, 9, 48)]
STEPS += [("mfcn-lite", 4, 16, 76, 32), ("mfcn-lite", 4, 12, 112, 64)]


@pytest.mark.parametrize("job", STEPS, ids=str)
def test_step(race, job):
    engines = [("halide", "fp32"), ("eager", "fp32"), ("eager", "bf16"), ("bare", "bf16")]
    engines = [("eager", "fp16"), ("bare", "fp16")] if DEVICE.type == "cuda" else engines
    entries = {" ".join(engine): (contenders.training_step, *engine, *job) for engine in engines}
    race("A training step of {} ×{}, {} patches of {}²".format(*job), entries, rounds=5, seconds=0.2)
