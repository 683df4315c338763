"""Adaptation methods as values: an objective and the settings of the loop that minimises it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Method = Literal["auto", "off", "paper", "tent", "adami", "statistics"]
Parameters = Literal["all", "encoder", "early", "deep", "normalisation"]
Positive = Annotated[int, Meta(ge=1)]


class Recipe(Struct, frozen=True, kw_only=True):
    """How to adapt.

    Attributes:
        patches: Patches whose gradients are accumulated for each step.
        members: Independent runs from the same start, whose logits are averaged.
        relative: Whether `rate` is a share of each layer's root-mean-square weight, so that it suits any model.
        parameters: Which ones train. "early" is the first two encoder stages. "deep" is the normalisation and the
            wide, coarse layers, whose gradients cost little.
        focused: Whether patches are drawn over the anatomy, not from anywhere, and compared at every second voxel.
        bend: The deviation, in voxels, of a smooth deformation on top of each affine view.
        gin: The share of views that get a new appearance.
    """

    objective: Literal["consistency", "anatomy", "entropy", "adami"]
    steps: Annotated[int, Meta(ge=0)]
    rate: Annotated[float, Meta(gt=0)]
    patches: Positive = 1
    members: Positive = 1
    relative: bool = False
    focused: bool = False
    momentum: Annotated[float, Meta(ge=0, lt=1)] = 0.9
    weight_decay: Annotated[float, Meta(ge=0)] = 0.0
    parameters: Parameters = "all"
    bend: Annotated[float, Meta(ge=0)] = 0.0
    gin: Annotated[float, Meta(ge=0, le=1)] = 0.0


FIXED: dict[Method, Recipe] = {
    "paper": Recipe(objective="consistency", steps=12, patches=16, members=3, rate=1e-5, weight_decay=0.01),
    "tent": Recipe(objective="entropy", steps=12, patches=16, rate=1e-3, parameters="normalisation"),
    "adami": Recipe(objective="adami", steps=12, patches=16, rate=1e-5, weight_decay=1e-3),
    "statistics": Recipe(objective="entropy", steps=0, rate=1e-3),
}

REFINE = Recipe(objective="consistency", steps=24, rate=6e-3, relative=True, focused=True, parameters="deep")
"""What `auto` does to a model that finds the anatomy."""

RESCUE = Recipe(objective="anatomy", steps=12, rate=1e-2, relative=True, momentum=0.7, parameters="deep")
"""What `auto` does to a model that barely does."""
