"""What a user can choose about a training run. A config file holds the same names. Imports no torch."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from dgtta.errors import DgttaError
from dgtta.models.description import Count, Size, Spec

Chance = Annotated[float, Meta(ge=0, le=1)]
Natural = Annotated[int, Meta(ge=0, lt=2**62)]
Positive = Annotated[int, Meta(ge=1, lt=2**62)]
Length = Annotated[float, Meta(ge=1e-4, le=100)]
Value = Annotated[int, Meta(ge=0, le=65535)]
Values = Annotated[tuple[Value, ...], Meta(min_length=1)]


class Recipe(Spec, frozen=True, kw_only=True):
    """What is done for generalisation, beyond the deformation, thick slices, blur, noise and gamma of every run.

    Attributes:
        gin: The share of samples that pass through GIN.
        ssc: Whether the network reads the SSC descriptor in place of intensities.
        multi_resolution: The share of samples that are shrunk to 1/2, 1/4 or 1/6 and enlarged again.
        remap: Whether to apply random intensity curves, a new brightness and contrast per organ, and bias fields.
        label_maps: The share of samples made from label maps that have no image, where there are both kinds.
    """

    gin: Chance = 0.0
    ssc: bool = False
    multi_resolution: Chance = 0.0
    remap: bool = False
    label_maps: Chance = 0.0


RecipeName = Literal["strong", "plain", "gin", "ssc", "gin-ssc", "multires"]
LossName = Literal["dice-ce", "domino", "domino++"]
PenaltyName = Literal["hierarchy", "confusion", "uniform"]

RECIPES: dict[RecipeName, Recipe] = {
    "strong": Recipe(gin=0.5, ssc=True, remap=True, label_maps=0.5),
    "plain": Recipe(),
    "gin": Recipe(gin=1.0),
    "ssc": Recipe(ssc=True),
    "gin-ssc": Recipe(gin=1.0, ssc=True),
    "multires": Recipe(gin=1.0, ssc=True, multi_resolution=0.5),
}


class Look(Spec, frozen=True, kw_only=True):
    """How a tissue appears in images synthesised from label maps alone. By default its brightness is random.

    Attributes:
        values: Makes a tissue of its own from some of a label's values. Without them, the look is a label's.
        like: Weights of the tissues whose brightnesses, summed, give this one's in a share `chance` of the images.
        mottled: Whether it is a patchwork of two brightnesses, as muscle and fat are.
    """

    values: tuple[Value, ...] = ()
    like: dict[str, float] = field(default_factory=dict)
    chance: Chance = 0.8
    mottled: bool = False


class Synthesis(Spec, frozen=True, kw_only=True):
    """Anatomical knowledge for training from label maps alone.

    Attributes:
        enclosed: The label given to background that other labels enclose, such as the air in the sinuses.
        stripped: The tissues that are left in the 15% of images that imitate skull stripping.
    """

    looks: dict[str, Look] = field(default_factory=dict)
    enclosed: str | None = None
    stripped: tuple[str, ...] = ()


class TrainingSettings(Spec, frozen=True, kw_only=True):
    """docs/training.md explains each setting. Those left at None are planned. Triples run along (S, A, R)."""

    recipe: RecipeName | Recipe = "strong"
    mirror: bool = False
    synthesis: Synthesis = Synthesis()

    labels: dict[str, Value | Values] | None = None
    channel: Natural | None = None
    validation: Natural | None = None

    network: Literal["unet", "unetr"] = "unet"
    norm: Literal["instance", "batch"] = "instance"
    widths: Annotated[tuple[Count, ...], Meta(min_length=2, max_length=8)] | None = None
    spacing: tuple[Length, Length, Length] | None = None
    patch: Size | None = None
    batch: Count = 1
    memory_gb: Annotated[float, Meta(gt=0, le=1e6)] | None = None
    ct_window: tuple[float, float] | None = None
    windows: Literal["body", "scan"] | None = None

    loss: LossName = "dice-ce"
    penalty: PenaltyName | None = None
    hierarchy: str | None = None
    penalty_weight: Annotated[float, Meta(gt=0, le=1000)] = 3.0
    scale: Literal["floor", "nearest"] = "floor"

    steps: Positive | None = None
    learning_rate: Annotated[float, Meta(gt=0, le=1)] | None = None
    keep: Literal["last", "best"] | None = None
    seed: Natural = 0
    validate_every: Positive = 500
    save_every: Annotated[float, Meta(ge=0, le=1e9)] = 120.0
    reports: bool = True

    summary: str = ""
    licence: str = ""

    def __post_init__(self) -> None:
        if self.ct_window is not None and not self.ct_window[0] < self.ct_window[1]:
            raise ValueError(f"ct_window must rise, unlike {self.ct_window}")
        if self.loss == "dice-ce" and (self.penalty or self.hierarchy):
            raise ValueError("penalty and hierarchy need the loss domino or domino++")
        if self.network == "unetr" and (self.widths or self.norm != "instance"):
            raise ValueError("widths and norm belong to the network unet")

    @property
    def augmentation(self) -> Recipe:
        return RECIPES[self.recipe] if isinstance(self.recipe, str) else self.recipe


def make_settings(values: dict[str, Any]) -> TrainingSettings:
    """Validate plain values."""
    try:
        return msgspec.convert(values, TrainingSettings)
    except msgspec.ValidationError as error:
        raise DgttaError(f"A training setting is wrong: {error}.", "See dgtta train --help.") from error


def read_settings(path: Path, **overrides: Any) -> TrainingSettings:
    """The settings of a TOML file, such as those in recipes/."""
    return make_settings(read_toml(path, dict[str, Any]) | overrides)


def read_toml(path: Path, kind: Any) -> Any:
    try:
        return msgspec.toml.decode(path.read_text("utf-8-sig"), type=kind)
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise DgttaError(f"{path} could not be read: {error}.", "docs/training.md describes the file.") from error
