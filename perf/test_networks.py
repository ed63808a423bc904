import contenders
import pytest
from contenders import DEVICE, MODERN, SEVEN

from mfcn.zoo.architectures import ARCHITECTURES
from mfcn.zoo.weights import find_weights

SIZES = [(2, 41), (4, 67), (2, 128), (3, 171), (2, 1001)]  # the scale, and the input's side
LARGEST_SIDE = {"drrn": 251, "vdsr": 501}  # their rivals would take minutes, and many gigabytes


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    return tmp_path_factory.mktemp("onnx")


@pytest.mark.skipif(DEVICE.type != "cpu", reason="measures the CPU; hide the GPU with CUDA_VISIBLE_DEVICES=")
@pytest.mark.parametrize(("scale", "side"), SIZES)
@pytest.mark.parametrize("name", dict.fromkeys(SEVEN[1:] + MODERN))
def test_cpu(race, exported, name, scale, side):
    side, onnx = min(side, LARGEST_SIDE.get(name, side)), contenders.folded_as_onnx(name, scale, exported)
    engines = [(None, "fp32"), ("onnxruntime", "fp32"), ("openvino", "fp32"), ("openvino", "bf16")]
    entries = {
        f"{engine or 'mfcn'} {precision}": (contenders.network_call, engine, name, precision, scale, side, 1, 1, onnx)
        for engine, precision in engines
    }
    race(f"{name} ×{scale} from {side}²", entries, rounds=3 if side > 200 or name == "drrn" else 7)


@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize("engine", [None, "eager"])
def test_modern(race, scale, engine):
    entries = {name: (contenders.enlargement, name, scale, engine, 1) for name in MODERN[::-1]}
    race(f"×{scale}, {engine or 'default'} engine", entries)


@pytest.mark.parametrize("name", [name for name in ARCHITECTURES if name.endswith("@authors")])
def test_published(race, data, name):
    scale = find_weights(name).scales[0]
    entries = {engine or "default": (contenders.enlargement, name, scale, engine, 1) for engine in (None, "eager")}
    race(f"{name} ×{scale}", entries, rounds=5)


@pytest.mark.skipif(DEVICE.type != "cuda", reason="no CUDA device")
@pytest.mark.parametrize("precision", ["fp16", "fp32"])
@pytest.mark.parametrize("batch", [1, 64])
def test_mfcn_on_a_gpu(race, precision, batch):
    engines = ["triton", "eager", "cuda graphs"] + ["torch.compile"] * (precision == "fp16")
    entries = {engine: (contenders.network_call, engine, "mfcn", precision, 2, 128, batch, 10) for engine in engines}
    race(f"Ten calls of mfcn ×2 from 128², {precision}, batch {batch}", entries, rounds=5)
