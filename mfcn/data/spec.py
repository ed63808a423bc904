"""A data set and its figures, as users name them."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from mfcn.support.settings import Located, Settings
from mfcn.support.specs import Scale, Sourced, Text

Pixel = Annotated[int, Field(ge=0)]


class DatasetSpec(Sourced):
    split: Located | None = None  # a file of image ids, for a folder
    low: Text | None = None  # a folder of paired low-resolution images
    peak: PositiveFloat | None = None
    tiles: PositiveInt | None = None  # the most tiles to cut from a scene


class FigureSpec(Settings):
    image: str
    scale: Scale
    title: str = ""
    box: tuple[Pixel, Pixel, PositiveInt, PositiveInt] | None = None  # left, top, width, height in the image
    ground_truth: bool = True  # false: enlarge the image itself
    models: list[str] | None = None  # the built-in ones to show, if not all; a user's own are always shown
