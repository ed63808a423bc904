import os
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import TILES, mean, read, run

import mfcn
from mfcn.engines import onednn
from mfcn.engines.folding import Subpixel, fold, merge_branches
from mfcn.engines.model import Model
from mfcn.engines.registry import ENGINES
from mfcn.engines.runtime import Runtime
from mfcn.engines.strips import Strips
from mfcn.models.branches import Branches
from mfcn.models.card import read_card
from mfcn.models.contract import Contract
from mfcn.support.specs import USUAL_SCALES
from mfcn.training.bundle import OWN_STAGES
from mfcn.training.job import TrainingJob, starting_model
from mfcn.zoo.architectures import ARCHITECTURES
from mfcn.zoo.loading import require_source
from mfcn.zoo.spec import ModelSpec
from mfcn.zoo.weights import find_weights

BUNDLED = [name for name in ARCHITECTURES if not name.endswith("@authors")]
TRAINED = [name for name in BUNDLED if find_weights(name)]


def network_of(name, scale):
    return require_source(ModelSpec.parse(name), scale).network.eval()


def random_image(channels, height, width, count=1):
    return torch.rand(count, channels, height, width, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("scale", USUAL_SCALES)
@pytest.mark.parametrize("name", BUNDLED)
def test_contract(name, scale):
    """Every engine gives what the network as written gives, at any size, for each image of a batch alone."""
    network = network_of(name, scale)
    contract = Contract.of(network)
    low = random_image(contract.channels, 7, 10, count=2)
    with torch.no_grad():
        plain = torch.cat([contract.apply(network, image[None], scale) for image in low])
    assert plain.shape == (2, contract.channels, 7 * scale, 10 * scale)
    for engine in [name for name, each in ENGINES.items() if each.is_available(torch.device("cpu"), torch.float32)]:
        model = Model(network, scale, Runtime.choose("cpu", engine=engine))
        tolerance = 5e-5 if name == "mfcn-max" else 1e-5  # Winograd's rounding, through its 26 layers
        torch.testing.assert_close(model.enlarge_planes(low), plain, atol=tolerance, rtol=0)
        assert model.enlarge_rgb(torch.ones(1, 3, 1, 1)).shape == (1, 3, scale, scale)


@pytest.mark.parametrize("scale", USUAL_SCALES)
@pytest.mark.parametrize("name", TRAINED)
def test_declared_receptive_radius_covers_the_real_one(name, scale):
    network = network_of(name, scale)
    radius = network.receptive_radius
    for parameter in network.parameters():  # all paths open, so that none hides behind a ReLU
        parameter.data = torch.full_like(parameter, 1 / parameter[0].numel())
    image = torch.ones(1, Contract.of(network).channels, 2, 2 * radius + 9, requires_grad=True)
    growth, centre = 1 if Contract.of(network).takes_bicubic else scale, radius + 4
    network(image)[..., centre * growth : (centre + 1) * growth].sum().backward()
    reach = (image.grad[0, 0, 0].nonzero() - centre).abs().max()
    assert radius - 1 <= reach <= radius


@pytest.mark.parametrize("name", ["mfcn", "symrcn", "fsrcnn"])
@pytest.mark.parametrize("scale", USUAL_SCALES)
def test_folding_keeps_outputs_and_gradients(name, scale):
    network, low = network_of(name, scale).double(), random_image(1, 6, 5).double()
    folded = fold(network, frozen=False)
    assert any(isinstance(layer, Subpixel) for layer in folded.modules())
    outputs = [form(low) for form in (network, folded)]
    gradients = [torch.autograd.grad(output.square().sum(), list(network.parameters())) for output in outputs]
    torch.testing.assert_close(outputs[0].float(), outputs[1].float(), atol=1e-6, rtol=0)
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", [name for name in ARCHITECTURES if ARCHITECTURES[name].branched])
@torch.no_grad()
def test_branches_merge_into_the_stored_network(name):
    start = starting_model(TrainingJob.parse({"model": name, "scales": 3, "out": "a.safetensors"}))
    for parameter in start.network.parameters():  # biases too
        parameter += 0.02 * torch.randn_like(parameter)
    stored, low = ARCHITECTURES[name].build(3), random_image(Contract.of(start.network).channels, 6, 5)
    stored.load_state_dict(merge_branches(start.network).state_dict())
    torch.testing.assert_close(stored(low), start.network(low))
    assert len(list(start.network.parameters())) >= 2 * len(list(stored.parameters()))


@torch.no_grad()
def test_branches_equal_their_convolutions_applied_in_turn():
    layer, x = Branches(3, 5), random_image(3, 6, 5)
    chain = layer.narrow(layer.spatial(layer.widen(torch.nn.functional.pad(x, (1, 1, 1, 1)))))
    torch.testing.assert_close(layer(x), chain + layer.shortcut(x))


@pytest.mark.parametrize("scale", USUAL_SCALES)
@pytest.mark.parametrize("name", ["mfcn-lite", "mfcn-max"])
def test_our_networks_commute_with_flips_and_turns(name, scale):
    image, enlarge = read(TILES / "yell/road.png")[:20, :28].astype(np.float32), mfcn.load(name, scale)
    for turn in (np.rot90, np.fliplr, np.flipud):
        assert np.abs(enlarge(turn(image)) - turn(enlarge(image))).max() < 0.01


@pytest.mark.parametrize("scale", USUAL_SCALES)
def test_max_is_small_and_leaves_grey_grey(scale):
    """Grey is how it meets each band of a scene."""
    assert find_weights("mfcn-max", scale).path().stat().st_size < 5e6
    grey = read(TILES / "yell/road.png")[:32, :32, [1, 1, 1]].astype(np.float32)
    assert np.ptp(mfcn.load("mfcn-max", scale)(grey), axis=2).mean() < 1


@pytest.mark.parametrize("scale", USUAL_SCALES)
def test_max_draws_nothing_on_flat_ground_of_any_colour(scale):
    enlarge = mfcn.load("mfcn-max", scale)
    for colour in product((0, 128, 255), repeat=3):
        error = enlarge(np.full((24, 24, 3), colour, np.uint8)).astype(int) - colour
        assert np.abs(error).mean() < 1, colour


@pytest.mark.parametrize(("name", "scale", "thousands"), [("edsr", 2, 1370), ("edsr", 4, 1518), ("span", 4, 426)])
def test_modern_baselines_have_their_published_size(name, scale, thousands):
    """With the first and last layer tripled, since the papers' networks take and give RGB."""
    first, *_, last = (
        layer for layer in ARCHITECTURES[name].build(scale).modules() if isinstance(layer, torch.nn.Conv2d)
    )
    count = sum(p.numel() for p in ARCHITECTURES[name].build(scale).parameters())
    assert round((count + 2 * (first.weight.numel() + last.weight.numel() + last.bias.numel())) / 1000) == thousands


@pytest.mark.skipif(not onednn.is_available(torch.device("cpu"), torch.float32), reason="needs oneDNN")
@pytest.mark.parametrize("scale", [2, 3])
@pytest.mark.parametrize("name", TRAINED)
@torch.no_grad()
def test_strips_equal_one_pass(name, scale):
    network = network_of(name, scale)
    image = random_image(Contract.of(network).channels, 26, 5)
    strips, whole = Strips(fold(network, frozen=True), onednn.onednn_kernel, torch.float32), network(image)
    for rows in (1, 4, 13):
        torch.testing.assert_close(strips.in_strips(image, rows), whole, atol=1e-5, rtol=0)


def test_bundled_checkpoints_describe_themselves_and_had_one_budget():
    cards = {(name, scale): read_card(find_weights(name, scale).path()) for name in TRAINED for scale in USUAL_SCALES}
    for (name, scale), card in cards.items():
        assert card.architecture == name and scale in card.scales
        counts = {data: len(ids) for data, ids in card.training.images.items()}
        assert find_weights(name).trained_on.startswith(f"{sum(counts.values()):,} aerial")
        assert name in OWN_STAGES or counts == {"ucmerced": 600, "resisc45": 100}
    budgets = [card.training.budget for (name, _), card in cards.items() if name not in OWN_STAGES]
    assert len({(budget.recipe, budget.steps, budget.batch) for budget in budgets}) == 1


def test_every_network_beats_bicubic_on_real_imagery(tiles):
    bicubic, *others = run(datasets=tiles, models=["bicubic", *TRAINED], scales=2).cases
    assert all(mean(case, "psnr") > mean(bicubic, "psnr") + 0.3 for case in others)


def test_self_ensemble_commutes_with_turning_and_is_marked(tiles):
    image = read(TILES / "yell/road.png")[:20, :28].astype(np.float32)
    plain, ensemble = (mfcn.load({"source": "fsrcnn", "ensemble": flag}, 2) for flag in (False, True))
    assert np.abs(ensemble(np.rot90(image)) - np.rot90(ensemble(image))).max() < 1e-3
    assert np.abs(plain(np.rot90(image)) - np.rot90(plain(image))).max() > 0.1
    assert run(datasets=tiles, models="fsrcnn", scales=2, ensemble=True).models[0].title == "FSRCNN+"


@pytest.mark.skipif(sys.platform != "linux", reason="Triton is built for Linux")
@pytest.mark.parametrize("mode", ["interpret", pytest.param("compile", marks=pytest.mark.slow)])
def test_triton_kernels_without_a_gpu(mode):
    pytest.importorskip("triton")
    script = Path(__file__).with_name("triton_checks.py")
    environment = os.environ | {"TRITON_INTERPRET": str(int(mode == "interpret")), "TRITON_CACHE_DIR": str(Path.cwd())}
    subprocess.run([sys.executable, script, mode], env=environment, check=True)
