"""How much training the bundled networks get."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class SharedBudget:
    """What each of the networks that are compared gets. None leaves a setting to the recipe."""

    steps: int | None = None
    batch: int | None = None
    patch: int | None = None
    rate: float | None = None  # unless the recipe has one for that very network
    rate_factors: tuple[float, ...] = (0.5, 1, 2)  # the multiples of it that are tried on validation
    recipes: dict[str, str] = field(default_factory=dict)  # by network, where it is not `fast`


BUDGETS = {
    "full": SharedBudget(),
    "medium": SharedBudget(steps=12_000, batch=16, rate=1e-3, recipes={"drrn": "growing"}),
    "small": SharedBudget(steps=5000, batch=9, patch=48, rate=1e-3, rate_factors=(1,)),
}


@dataclass(frozen=True)
class Stage:
    """One run on the way to the checkpoints of a network of our own."""

    scale: int
    steps: int
    start: str | None = None  # the stage whose checkpoint it starts from
    recipe: str = "careful"
    rate: float | None = None


# These networks are made for use, and have budgets of their own. A stage's name ends its checkpoint's name.
OWN_STAGES = {
    "mfcn-lite": {"x3": Stage(3, 20_000), "x4": Stage(4, 16_000, "x3"), "x2": Stage(2, 12_000, "x3")},
    "mfcn-max": {
        "start": Stage(3, 14_000),
        "x3": Stage(3, 2000, "start", "colourful", rate=1e-4),
        "x4": Stage(4, 7000, "start", "colourful"),
        "x2": Stage(2, 7000, "start", "colourful"),
    },
    "mfcn-sensor": {"x2": Stage(2, 16_000), "x3": Stage(3, 6000, "x2"), "x4": Stage(4, 6000, "x3")},
}
