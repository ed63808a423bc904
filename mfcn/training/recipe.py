"""A recipe: every setting of an optimisation, as data."""

import math
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from mfcn.support.errors import InputError, choose
from mfcn.support.settings import Settings, read_yaml
from mfcn.zoo.architectures import ARCHITECTURES

RECIPES = Path(__file__).with_name("recipes.yaml")
PAPER_PATCH = {2: 70, 3: 75, 4: 76}
USUAL_PATCH = 72
Share = Annotated[float, Field(ge=0, le=1)]


class Recipe(Settings):
    base: str | None = None  # a built-in recipe that supplies what this one leaves out
    steps: PositiveInt
    batch: PositiveInt = 64
    patch: PositiveInt | None = None  # side in the ground truth; the paper's by default
    sizes: tuple[Annotated[float, Field(gt=0, le=1)], ...] = Field((1, 0.9, 0.8, 0.7, 0.6), min_length=1)
    rate: PositiveFloat
    muon_decay: NonNegativeFloat | None = None  # if set, Muon trains the hidden convolutions, with this decay
    adam_share: PositiveFloat = 1  # of the rate
    betas: tuple[Share, Share] = (0.9, 0.999)
    weight_decay: NonNegativeFloat = 0
    caffe: bool = False  # decay added to the gradient of a loss that is summed over each patch
    unit_gradient: bool = False  # scaled to a norm of 1, so that no odd batch fills the momentum
    warm_up_steps: NonNegativeInt = 0
    linear_decay_from: Share = 1
    tenth_from: Share = 1
    mse_from: Share = 1
    mse_weight: PositiveFloat = 1
    rows_share: Share = 0  # of the patches, which become synthetic fields of rows
    false_colour_share: Share = 0  # of the patches of 8-bit pictures
    harm_weight: NonNegativeFloat = 0  # of the penalty for doing worse than bicubic on a patch
    early_recursions: tuple[PositiveInt, ...] = ()  # DRRN's, in equal parts of the budget; one more part has all
    models: dict[str, dict[str, Any]] = Field(default_factory=dict)  # changes for single built-in models

    def rate_at(self, step: int, done: float) -> float:
        """At `step` (from 0), when the share `done` of the budget is spent."""
        decay = (1 - done) / (1 - self.linear_decay_from) if done > self.linear_decay_from else 1
        return (
            self.rate * min((step + 1) / max(self.warm_up_steps, 1), decay, 1) * (0.1 if done >= self.tenth_from else 1)
        )

    def recursions_at(self, done: float, final: int) -> int:
        """Of a network that ends with `final`, when the share `done` of the budget is spent."""
        parts = (*self.early_recursions, final)
        return parts[min(int(done * len(parts)), len(parts) - 1)]

    def patch_for(self, scales: list[int]) -> int:
        multiple = math.lcm(*scales)
        usual = PAPER_PATCH.get(scales[0], USUAL_PATCH) if len(scales) == 1 else USUAL_PATCH
        if self.patch and self.patch % multiple:
            raise InputError(f"A patch of {self.patch} pixels is not a multiple of {multiple}, as the scale needs.")
        return self.patch or math.ceil(usual / multiple) * multiple


def find_recipe(name: str, model: str | None, is_fine_tuning: bool = False, **changes: Any) -> Recipe:
    """A built-in recipe or a file, under the model's own changes and then the caller's.

    Args:
        name: Of a built-in recipe, or a YAML file.
        model: The built-in network that it will train, if it is one.
        is_fine_tuning: Whether that starts from trained weights.
        **changes: Keys of the recipe; None leaves one as it is.
    """
    builtin, path = read_yaml(RECIPES), Path(name)
    if path.suffix.lower() in (".yml", ".yaml"):
        own = Recipe.clean(read_yaml(path))
        content = builtin[choose("base recipe", str(own["base"]), builtin)] if "base" in own else {}
    else:
        own, content = {}, builtin[choose("recipe", name, builtin)]
    own_models = {
        choose(f"model in {path.name}", str(key), ARCHITECTURES): value for key, value in own.get("models", {}).items()
    }
    for_model = dict(content.get("models", {}).get(model, {}))
    for_fine_tuning = for_model.pop("fine_tuning", {})
    for layer in (for_model, for_fine_tuning if is_fine_tuning else {}, own, own_models.get(model or "", {})):
        content |= Recipe.clean(layer)
    given = {key: value for key, value in changes.items() if value is not None}
    return Recipe.parse(content | given | {"models": {}}, path if own else None)
