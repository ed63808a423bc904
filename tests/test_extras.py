from importlib.metadata import distribution

import numpy as np
import pytest
import torch
from helpers import noise, read, run
from safetensors.torch import load_file

import mfcn
from mfcn.bench.scoring.lpips import BACKBONE

pytestmark = pytest.mark.extras


def test_spandrel_loads_bare_weights(tiles):
    network = pytest.importorskip("spandrel.architectures.Compact").Compact(num_feat=8, num_conv=2, upscale=2).eval()
    torch.save({"params": network.state_dict()}, "compact.pth")
    image = noise(16, 20, 3)
    with torch.no_grad():
        expected = network(torch.from_numpy(image).permute(2, 0, 1)[None] / 255)[0].permute(1, 2, 0)
    assert np.abs(mfcn.load("compact.pth", 2)(image) - (expected.clamp(0, 1) * 255).numpy()).max() < 0.51
    cases = run(datasets=tiles, models="compact.pth", timing=True).cases
    assert [(case.scale, case.status, case.error) for case in cases] == [(2, "ok", None)]


def test_lpips_equals_its_authors_code(tiles):
    oracle = pytest.importorskip("lpips").LPIPS(net="vgg", pretrained=False, pnet_rand=True, verbose=False)
    # Its own loading fails on torch 2.16, as the file is from before 1.6.
    heads = distribution("lpips").locate_file("lpips/weights/v0.1/vgg.pth")
    oracle.load_state_dict(torch.load(heads, map_location="cpu", weights_only=False), strict=False)
    backbone = load_file(pytest.importorskip("huggingface_hub").hf_hub_download(BACKBONE, "model.safetensors"))
    oracle.net.load_state_dict(
        {name: backbone["features." + name.partition(".")[2]] for name in oracle.net.state_dict()}
    )
    results = mfcn.benchmark(datasets=tiles, models="bicubic", scales=2, lpips=True, save_images=True, out="run")
    for row in results.scores.itertuples():
        paths = (tiles / f"{row.image}.png", f"run/images/tiles/x2/bicubic/{row.image}.png")
        pair = (torch.from_numpy(read(path)[2:-2, 2:-2]).permute(2, 0, 1)[None] / 127.5 - 1 for path in paths)
        assert row.lpips == pytest.approx(oracle(*pair).item(), abs=1e-5)
    assert "×2 LPIPS" in results.tables["quality"]


def test_spandrel_keeps_values_beyond_its_clamp():
    network = pytest.importorskip("spandrel.architectures.Compact").Compact(num_feat=8, num_conv=2, upscale=2).eval()
    torch.save({"params": network.state_dict()}, "compact.pth")
    band = noise(64, 64).astype(np.float32)
    band[30, 30] = 5000
    assert mfcn.load("compact.pth", 2)(band).max() > 2500
