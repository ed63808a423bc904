"""A few numbers that tell networks apart by what they do, whatever files they came from. Needs no torch."""

import math

Signature = list[float]
SIGNATURE_LENGTH = 8
SAME_LEVELS = 0.01  # devices and engines agree far within this, in 8-bit levels


def behave_alike(first: Signature, second: Signature) -> bool:
    """Whether two signatures are of one network."""
    return len(first) == len(second) and math.dist(first, second) <= SAME_LEVELS * math.sqrt(len(first))
