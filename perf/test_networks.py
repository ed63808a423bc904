import contenders
import pytest
from contenders import DEVICE, SEVEN

CALLS = {"drrn": 1, "vdsr": 2, "fsrcnn": 100}


@pytest.mark.skipif(DEVICE.type != "cpu", reason="measures the CPU; hide the GPU with CUDA_VISIBLE_DEVICES=")
@pytest.mark.parametrize(
    ("engine", "precision"),
    [("onednn", "fp32"), ("onnxruntime", "fp32"), ("openvino", "fp32"), ("onednn", "bf16"), ("openvino", "bf16")],
)
@pytest.mark.parametrize("name", SEVEN[1:])
def test_cpu(contend, name, engine, precision):
    calls = CALLS.get(name, 8)
    arguments = (engine, name, precision, 1, calls)
    contend(f"{name}, {precision}", engine, contenders.network_call, *arguments, rounds=3, warm_up=1, per=calls)


@pytest.mark.skipif(DEVICE.type != "cuda", reason="no CUDA device")
@pytest.mark.parametrize("engine", ["triton", "eager", "cuda graphs", "torch.compile"])
@pytest.mark.parametrize("batch", [1, 64])
def test_mfcn_on_a_gpu(contend, engine, batch):
    arguments = (engine, "mfcn", "fp16", batch, 100)
    contend(f"mfcn, fp16, batch {batch}", engine, contenders.network_call, *arguments, rounds=9, warm_up=2, per=100)
