"""A scan to adapt to."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from dgtta.imaging.filters import crop
from dgtta.imaging.volume import Box
from dgtta.inference.atlas import Atlas
from dgtta.inference.survey import Survey
from dgtta.inference.tones import toned
from dgtta.inference.window import fitted_size, padded
from dgtta.models.description import Part, Tone
from dgtta.models.network import Network

_WINDOW_DEVIATIONS = 1.9
_SPARE_VOXELS = 4  # of the margin around the body, which are not worth a larger window
_FADE_VOXELS = 4
_MOST_PATCHES = 1.6


@dataclass(frozen=True, eq=False)
class Target:
    """A prepared image with one fixed window over its anatomy.

    Attributes:
        image: What the network is given, which is `original` through a tone curve or as it is.
        box: The window's place in the image. It is smaller than `size` where the image is.
        atlas: Placed on the image.
    """

    original: Tensor
    image: Tensor
    atlas: Atlas
    box: Box
    size: tuple[int, ...]

    @classmethod
    def around(cls, image: Tensor, found: Survey, network: Network) -> "Target":
        """With the window over where an unadapted prediction puts the anatomy."""
        shape, atlas = np.array(image.shape[2:]), found.atlas
        low, high = np.zeros(3), shape.astype(float)
        if speaks_for(atlas, network.part):
            low, high = (corner.clip(0, shape) for corner in atlas.extent(_WINDOW_DEVIATIONS))
        # Instance norm wants the context that training patches had.
        middle, wanted = (low + high) / 2, np.maximum(high - low, np.minimum(shape - _SPARE_VOXELS, network.part.patch))
        size = fitted_size(network, wanted)
        if np.prod(size) > _MOST_PATCHES * np.prod(network.part.patch):
            size = fitted_size(network, np.minimum(wanted, network.part.patch))
            if foreground := [finding for finding in found.findings.values() if finding.centre is not None]:
                middle = np.average([f.centre for f in foreground], 0, [f.voxels for f in foreground])
        starts = (middle - np.array(size) / 2).round().clip(0, np.maximum(shape - size, 0)).astype(int)
        return cls(
            image, image, atlas, tuple(map(slice, starts.tolist(), np.minimum(starts + size, shape).tolist())), size
        )

    def with_tone(self, tone: Tone | None) -> "Target":
        return replace(self, image=toned(self.original, tone))

    def window(self, device: torch.device) -> tuple[Tensor, Box]:
        """The network's input, and the box within it that is not padding."""
        return padded(crop(self.image, self.box).to(device), self.size)

    def blend_into(self, whole: Tensor, window: Tensor) -> None:
        """Write logits over the window into those of the whole image, fading out towards faces that lie within it."""
        weight = window.new_ones(())
        for side, n in zip(self.box, whole.shape[2:], strict=True):
            index = torch.arange(side.start, side.stop, device=window.device)
            rising = (index - side.start + 1) / _FADE_VOXELS if side.start else torch.ones_like(index)
            falling = (side.stop - index) / _FADE_VOXELS if side.stop < n else torch.ones_like(index)
            weight = weight[..., None] * rising.clamp(max=1) * falling.clamp(max=1)
        crop(whole, self.box).lerp_(window.to(whole), weight.to(whole))

    @property
    def window_atlas(self) -> Atlas:
        return self.atlas.cropped(self.box)

    @property
    def is_whole(self) -> bool:
        return crop(self.image, self.box).shape == self.image.shape

    @property
    def holds_anatomy(self) -> bool:
        """Whether the window shows enough of what the scan shows for the atlas to be placed from it alone."""
        if not self.atlas.priors:
            return self.is_whole
        in_window = self.window_atlas.visible([side.stop - side.start for side in self.box]) @ self.atlas.weights
        return bool(in_window >= 0.8 * self.atlas.visible(self.image.shape[2:]) @ self.atlas.weights)


def soundness(found: Survey, part: Part) -> float:
    """How good a prediction looks as a whole: by the atlas where that can tell, else by how sure the network is."""
    return found.plausibility if speaks_for(found.atlas, part) else found.sureness()


def speaks_for(atlas: Atlas, part: Part) -> bool:
    """Whether most of the network's structures have a prior, so that one that is missing counts against a result."""
    return 2 * len(atlas.priors) >= len(set(part.outputs) - {0})
