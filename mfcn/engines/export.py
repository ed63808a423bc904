"""A network as an ONNX graph from RGB to RGB, with free batch, height and width."""

import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from mfcn.engines.folding import fold
from mfcn.engines.model import Model
from mfcn.models.contract import Contract
from mfcn.support.errors import ModelError, needs_extra
from mfcn.support.files import replacing

TOLERANCE = 1e-4
CHECKED_SHAPES = ((1, 3, 24, 40), (2, 3, 37, 19))


class RgbNetwork(nn.Module):
    """A network with the colour handling and enlargement that its contract asks of the caller."""

    def __init__(self, network: nn.Module, scale: int) -> None:
        super().__init__()
        self.contract, self.scale = Contract.of(network), scale
        self.network = fold(network, frozen=True) if self.contract.traceable else network

    def forward(self, low: Tensor) -> Tensor:
        encoding, rgb = self.contract.encoding, low * 255
        output = self.contract.apply(self.network, encoding.encode(rgb), self.scale)
        return encoding.decode(output, rgb, self.scale) / 255


def export_onnx(model: Model, path: Path) -> float:
    """Write the file only if onnxruntime agrees with torch, and return the largest difference."""
    with needs_extra("onnx"):
        import onnxruntime
        import onnxscript  # noqa: F401  (torch's exporter needs it)

    free = torch.export.Dim.DYNAMIC
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), model.isolated():
        program = torch.onnx.export(
            RgbNetwork(model.network, model.scale).eval(),
            (torch.rand(2, 3, 24, 32),),
            input_names=["low"],
            output_names=["high"],
            dynamic_shapes=({0: free, 2: free, 3: free},),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    program.model.metadata_props["receptive_radius"] = str(model.radius)
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    with replacing(path) as partial:
        partial.write_bytes(program.model_proto.SerializeToString())
        session = onnxruntime.InferenceSession(partial, providers=["CPUExecutionProvider"])
        generator, difference = torch.Generator().manual_seed(0), 0.0
        for low in (torch.rand(shape, generator=generator) for shape in CHECKED_SHAPES):
            theirs = torch.from_numpy(session.run(None, {"low": low.numpy()})[0])
            gap = float((theirs - model.enlarge_rgb(low * 255) / 255).abs().max())
            if not gap <= TOLERANCE:
                raise ModelError(f"The ONNX graph differs from torch by {gap:.2g}, so it was not written.")
            difference = max(difference, gap)
    return difference
