"""Against numbers and files that others made."""

import pytest
import torch
from helpers import mean, read, run, write

from mfcn.data.catalogue import read_catalogue
from mfcn.data.dataset import content_digest, open_dataset
from mfcn.data.leaks import find_leaks
from mfcn.data.spec import DatasetSpec
from mfcn.imaging.resize import resize_8bit

pytestmark = pytest.mark.data

AUTHORS = """
    import torch.nn.functional as F
    from safetensors.torch import load_file
    from torch import nn

    class Network(nn.Module):
        takes_luma = takes_bicubic = True

        def __init__(self, scale, path):
            super().__init__()
            self.tensors, self.is_vdsr = load_file(path.format(scale=scale)), "vdsr" in path

        def forward(self, image):
            x = image
            for index in range(len(self.tensors) // 2):
                weight, bias = (self.tensors[f"{index}.{kind}"].to(x) for kind in ("weight", "bias"))
                edges = [weight.shape[-1] // 2] * 4, "constant" if self.is_vdsr else "replicate"
                x = F.conv2d(F.pad(x.relu() if index else x, *edges), weight, bias)
            return x + image if self.is_vdsr else x
"""


def opened(source):
    return open_dataset(DatasetSpec.parse(source), read_catalogue())


def present(path):
    return path if path.exists() else pytest.skip(f"{path.name} is not beside the data")


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_set5_inputs_equal_matlabs(data, scale):
    folder = present(data / f"Set5/LR_bicubic/X{scale}")
    for image in opened("set5").images():
        height, width = (side // scale * scale for side in image.picture.pixels.shape[1:])
        ours = resize_8bit(torch.from_numpy(image.picture.pixels[:, :height, :width]), 1 / scale)
        assert (ours.permute(1, 2, 0).numpy() == read(folder / f"{image.id}x{scale}.png")).all()


def test_classic_gives_the_published_bicubic_row(data):
    present(data / "Set5")
    cases = run(datasets="set5", models="bicubic", protocol="classic").cases
    assert [f"{mean(c, 'psnr'):.2f}/{mean(c, 'ssim'):.4f}" for c in cases] == [
        "33.66/0.9299",
        "30.39/0.8682",
        "28.42/0.8104",
    ]


@pytest.mark.parametrize(
    ("name", "published"), [("srcnn-x{scale}", [36.66, 32.75, 30.48]), ("vdsr", [37.53, 33.66, 31.35])]
)
def test_authors_weights_give_their_published_psnr(data, name, published):
    write("authors.py", AUTHORS)
    model = {"source": "authors.py:Network", "arguments": {"path": f"{present(data / 'authors')}/{name}.safetensors"}}
    cases = run(datasets="set5", models=model, protocol="classic").cases
    assert [mean(case, "psnr") for case in cases] == pytest.approx(published, abs=0.02)


def test_test_split_is_the_references_and_shares_no_pixels_with_training():
    test = opened("ucmerced")
    assert content_digest({image.id: image.digest for image in test.images()}) == test.expected_digest
    assert find_leaks(test, opened("ucmerced:train")) == []
