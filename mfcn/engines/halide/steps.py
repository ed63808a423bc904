"""Which values are stored, and in which buffer. All others are computed in the kernel of a stored one."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from mfcn.engines.halide.values import Value, in_order

Formula = tuple[Any, ...]  # an operation and its operands' formulas; or `convolution`, `map` or `vector` and a number
NOT_POINTWISE = ("input", "gradient", "shuffle", "weight gradient")


@dataclass
class Step:
    """Computes and stores `value`."""

    value: Value
    convolution: Value | None = None
    formula: Formula = ()
    operands: list[Value] = field(default_factory=list)  # the formula's maps and vectors, by their numbers

    @property
    def reads(self) -> list[Value]:
        maps = [operand for operand in self.operands if operand.operation != "vector"]
        return [*self.convolution.operands, *maps] if self.convolution else maps

    @property
    def reach(self) -> int:
        return self.convolution.reach if self.convolution else 0


def _one_convolution_each(values: list[Value], stored: set[Value]) -> None:
    """Where two convolutions meet, store what was made from the earlier one."""
    latest: dict[Value, int] = {}  # the convolution within each value that is not stored yet
    for value in values:
        within = {operand: latest[operand] for operand in value.operands if operand in latest and operand not in stored}
        stored |= {operand for operand, number in within.items() if number != max(within.values())}
        if within or value.operation == "convolution":
            latest[value] = max(within.values(), default=value.number)


def _each_convolution_once(values: list[Value], stored: set[Value]) -> None:
    """Store a convolution that several steps need, with all that follows it up to the fork."""
    users = defaultdict(set)
    for value in values:
        for operand in value.operands:
            users[operand].add(value)
    while True:
        steps: dict[Value, set[Value]] = {}
        for value in reversed(values):
            steps[value] = {value} if value in stored else set().union(*(steps[user] for user in users[value]))
        shared = [value for value in values if value.operation == "convolution" and len(steps[value]) > 1]
        if not shared:
            return
        for value in shared:
            while len(users[value]) == 1:
                (value,) = users[value]
            stored.add(value)


def _step(root: Value, stored: set[Value]) -> Step:
    if root.operation in NOT_POINTWISE:
        return Step(root, operands=list(root.operands))
    step = Step(root)

    def operand(kind: str, value: Value) -> Formula:
        if value not in step.operands:
            step.operands.append(value)
        return kind, step.operands.index(value)

    def formula(value: Value) -> Formula:
        if value.operation == "vector" or (value in stored and value is not root):
            return operand("vector" if value.operation == "vector" else "map", value)
        if value.filter is None:
            return (value.operation, *map(formula, value.operands))
        if step.convolution is None:
            step.convolution = value
            biases.append(Value("vector", tensor=value.filter.bias, filter=value.filter))
        return "add", ("convolution", 0), operand("vector", biases[0])

    biases: list[Value] = []
    step.formula = formula(root)
    return step


def plan_steps(ends: Collection[Value]) -> list[Step]:
    """The steps that compute and store `ends`, in order."""
    values = in_order(ends)
    whole = [value for value in values if value.filter or value.operation in NOT_POINTWISE]
    stored = {*ends, *(operand for value in whole for operand in value.operands)}
    stored |= {value for value in values if value.operation in NOT_POINTWISE}
    _one_convolution_each(values, stored)
    _each_convolution_once(values, stored)
    return [_step(value, stored) for value in values if value in stored]


def assign_buffers(steps: list[Step], kept: Collection[Value]) -> dict[Value, tuple[int, int, int]]:
    """Each map's buffer, as its channels, zoom and number. One is used again as soon as may be, while it is in cache.

    The maps in `kept` are needed after the last step.
    """
    last_use = {value: place for place, step in enumerate(steps) for value in step.reads if value not in kept}
    free: dict[tuple[int, int], list[int]] = defaultdict(list)
    buffers: dict[Value, tuple[int, int, int]] = {}
    for place, step in enumerate(steps):
        if step.value.channels:
            kind = (step.value.stored_channels, step.value.zoom)
            # What torch hands in leaves the spare channels alone, so they must never have held anything.
            is_shared = step.value.operation not in ("input", "gradient") and free[kind]
            buffers[step.value] = (*kind, free[kind].pop() if is_shared else place)
        for value in dict.fromkeys(step.reads):
            if last_use.get(value) == place and (value.operands or value.channels == value.stored_channels):
                free[buffers[value][:2]].append(buffers[value][2])
    return buffers
