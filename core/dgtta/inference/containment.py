"""How well the scan's own edges hold each predicted structure in, whatever the network made of it."""

import math

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from dgtta.imaging.spreading import LEAST_VALUE, links_around, radius, spread
from dgtta.imaging.volume import widened
from dgtta.inference.survey import Survey

_CELLS_PER_RADIUS, _MARGIN_CELLS, _MOST_CELLS = 3.5, 4, 250_000
_ROUNDS, _FLOODED = 6, 1 / 3


@torch.inference_mode()  # its many tiny operations then cost less
def containment(found: Survey, image: Tensor) -> dict[int, float]:
    """By label value, a structure's share of what it covers once it has been let flood the image of (1, 1, *size).

    Where its border follows no edge, because part of the organ was missed or none is there, it runs out. Each is
    seen on a grid that is as coarse as it is thick, so that size makes no difference.
    """
    label_map, image, held = found.without_strays(), image[0, 0].cpu(), {}
    for value, tight in enumerate(ndimage.find_objects(label_map), 1):
        if tight is not None:
            whole = torch.from_numpy(np.pad(label_map[tight] == value, 1))
            step = max(
                round(radius(whole, np.ones(3)) / _CELLS_PER_RADIUS),
                math.ceil((whole.numel() / _MOST_CELLS) ** (1 / 3)),
            )
            box = tuple(slice(side.start, side.stop, step) for side in widened(tight, _MARGIN_CELLS * step))
            held[value] = _held(torch.from_numpy(label_map[box] == value), image[box], found.atlas.spacing * step)
    return held


def _held(mask: Tensor, image: Tensor, spacing: np.ndarray) -> float:
    links, flood = links_around(mask, image, spacing), mask
    for _ in range(_ROUNDS):
        flood = spread(flood + LEAST_VALUE, links) > _FLOODED
    return float(mask.sum() / (mask | flood).sum().clamp(min=1))
