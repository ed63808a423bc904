"""Synthetic false colour.

Aerial pictures are pale, and their three bands nearly alike. A colour network that has met nothing else draws patterns
on saturated ground, such as the red of vegetation in an infrared composite.
"""

from torch import Tensor

RANDOM_NUMBERS = 20
CHROMA_GAIN = 2
MEAN_RANGE = (-20, 275)  # past both ends, so that some bands are clipped


def with_false_colours(patches: Tensor, share: float, random: Tensor) -> Tensor:
    """`patches`, about `share` of which get any mean colour, and bands that differ in their detail.

    Args:
        patches: N×3×H×H floats in 0..255.
        share: From 0 to 1.
        random: N×`RANDOM_NUMBERS` values from 0 to 1.
    """
    chance, contrast, level, darkening, novelty, mixing = random[..., None, None].split([1, 1, 3, 3, 3, 9], 1)
    detail = patches - patches.mean((2, 3), keepdim=True)
    grey = detail.mean(1, keepdim=True)
    weights = CHROMA_GAIN * (2 * mixing.unflatten(1, (3, 3)) - 1)
    chroma = (weights * (detail - grey)[:, None]).sum(2)
    brightness = grey * (1 - 1.6 * darkening**2)  # a band may be dark where the others are bright
    unrelated = grey.mT * 0.7 * novelty**3  # stands in for what one band alone shows
    least, most = MEAN_RANGE
    recoloured = least + level * (most - least) + contrast.sqrt() * (brightness + chroma + unrelated)
    return recoloured.clamp(0, 255).where(chance < share, patches)
