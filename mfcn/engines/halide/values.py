"""A part of a network in the engine's own terms: convolutions, and pointwise arithmetic between them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count

LANES = 16  # channels are stored in multiples of this, the widest vector
FEW_CHANNELS = 8  # a map with fewer holds pixels rather than features
_numbers = count()


def padded(channels: int) -> int:
    return -(-channels // LANES) * LANES


@dataclass(frozen=True)
class Filter:
    """Which of a segment's tensors a convolution uses, and how."""

    kernel: int
    bias: int | None
    side: int
    inputs: range  # of the kernel's input channels; a concatenation is convolved part by part
    is_transposed: bool = False  # as the gradient needs it
    shuffle: int = 1  # outputs are ordered for a pixel shuffle by this factor


@dataclass(eq=False)
class Value:
    """A feature map, or one number for each channel.

    `operation` is `input` or `gradient`, which come from torch; `vector`, `convolution`, `shuffle` or
    `weight gradient`; or one of the kernels' formulas.
    """

    operation: str
    operands: tuple["Value", ...] = ()
    channels: int = 0
    zoom: int = 1  # its sides, in multiples of those that the segment starts from
    filter: Filter | None = None
    tensor: int | None = None  # a vector is one of the segment's tensors,
    constant: float = 0  # or else the same for all channels
    number: int = field(default_factory=lambda: next(_numbers))  # a value is made after its operands

    @property
    def stored_channels(self) -> int:
        return self.channels if self.operation == "input" and self.channels < FEW_CHANNELS else padded(self.channels)

    @property
    def reach(self) -> int:
        """How many pixels to each side it reads."""
        return self.filter.side // 2 if self.filter else 0


def pointwise(operation: str, *operands: Value | float) -> Value:
    """`operation` on maps of one shape, on vectors and on numbers."""
    values = tuple(each if isinstance(each, Value) else Value("vector", constant=each) for each in operands)
    like = next(value for value in values if value.operation != "vector")
    return Value(operation, values, like.channels, like.zoom)


def in_order(ends: Iterable[Value]) -> list[Value]:
    """`ends` and all that they are computed from, each after its operands."""
    found, waiting = set(), list(ends)
    while waiting:
        if (value := waiting.pop()) not in found:
            found.add(value)
            waiting += value.operands
    return sorted(found, key=lambda value: value.number)
