"""Spreading values from a structure through a scan, as far as the structure is thick but not across edges.

This is Gastal and Oliveira's recursive filter (SIGGRAPH 2011), whose cost does not grow with its reach.
"""

import math

import numpy as np
import torch
from torch import Tensor

LEAST_VALUE = 1e-9  # denormal numbers are slow
_REACH = 2.0  # times a structure's radius
_PASSES = (0.9, 0.45)  # shares of the reach; a second, shorter pass hides the first one's streaks

Links = list[tuple[int, Tensor]]
"""For each sweep, its axis and, with that axis first, how much of each voxel's value comes from its neighbour."""


def radius(mask: Tensor, spacing: np.ndarray) -> float:
    """That of a ball with as much border to its volume, whose voxels' faces are 1.5 times its area. 0 without one."""
    faces = np.array([int(mask.diff(dim=axis).count_nonzero()) for axis in range(3)])
    return 4.5 * int(mask.count_nonzero()) / (faces / spacing).sum() if faces.any() else 0.0


def links_around(mask: Tensor, image: Tensor, spacing: np.ndarray) -> Links:
    """A step counts as an edge from midway between those on the structure's border and the variation within it."""
    if not (reach := _REACH * radius(mask, spacing)):
        return []
    steps, inside = [image.diff(dim=axis).abs() for axis in range(3)], image[mask]
    on_border = torch.cat([step[mask.diff(dim=axis)] for axis, step in enumerate(steps)]).mean()
    within = 1.48 * (inside - inside.median()).abs().median()
    if not (edge := math.sqrt(on_border * within)):
        return []
    distances = [(step / edge).square_().add_(mm / reach) for step, mm in zip(steps, spacing, strict=True)]
    return [
        (axis, (distance * (-math.sqrt(2) / share)).clamp_(min=-20).exp_().movedim(axis, 0).contiguous())
        for share in _PASSES
        for axis, distance in enumerate(distances)
    ]


def spread(values: Tensor, links: Links) -> Tensor:
    """It may overwrite the values."""
    for axis, link in links:
        values = values.movedim(axis, 0).contiguous()
        planes = values.unbind()
        pairs = list(zip(planes, planes[1:], link, strict=False))
        for earlier, later, share in pairs:
            later.lerp_(earlier, share)
        for earlier, later, share in reversed(pairs):
            earlier.lerp_(later, share)
        values = values.movedim(0, axis)
    return values
