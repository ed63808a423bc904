"""The backward pass of a segment, as more values of the same kinds. So it is fused and run as the forward pass is."""

from dataclasses import replace

from mfcn.engines.halide.lowering import Segment
from mfcn.engines.halide.values import Value, in_order, pointwise


def _for_operand(value: Value, place: int, gradient: Value) -> Value:
    """The share of `value`'s `gradient` that reaches its operand at `place`."""
    operand = value.operands[place]
    match value.operation:
        case "add" | "subtract":
            return pointwise("multiply", gradient, -1.0) if (value.operation, place) == ("subtract", 1) else gradient
        case "multiply":
            return pointwise("multiply", gradient, value.operands[1 - place])
        case "leaky":  # its output has the sign of its input, and is stored anyway
            return pointwise("gate", value, gradient, value.operands[1])
        case "sigmoid":
            return pointwise("multiply", gradient, pointwise("multiply", value, pointwise("subtract", 1.0, value)))
    assert value.filter
    transposed = replace(value.filter, bias=None, is_transposed=True)
    return Value("convolution", (gradient,), operand.channels, operand.zoom, transposed)


def differentiate(segment: Segment) -> tuple[list[Value], list[Value | None], list[Value]]:
    """Inputs for the gradients of the outputs; the gradients of the inputs that need one; those of the weights."""
    given = [Value("gradient", (), output.channels, output.zoom) for output in segment.outputs]
    skipped = {value for value, needs in zip(segment.inputs, segment.needs_gradient, strict=True) if not needs}
    gradients: dict[Value, Value] = {}

    def add(value: Value, share: Value) -> None:
        gradients[value] = pointwise("add", gradients[value], share) if value in gradients else share

    for output, gradient in zip(segment.outputs, given, strict=True):
        add(output, gradient)
    of_weights = []
    for value in reversed(in_order(segment.outputs)):
        if value.filter:
            of_weights.append(Value("weight gradient", (*value.operands, gradients[value]), filter=value.filter))
        for place, operand in enumerate(value.operands):
            if operand.operation != "vector" and operand not in skipped:
                add(operand, _for_operand(value, place, gradients[value]))
    return given, [gradients.get(value) for value in segment.inputs], of_weights
