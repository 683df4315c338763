"""Moving a prediction's borders onto the scan's own edges, whatever its contrast.

A structure's probability spreads through the scan as far as the structure is thick, but not across edges. What a
voxel receives votes on its label, beside the network's logits: mean-field inference in a Potts model. The spreading
is Gastal and Oliveira's recursive filter (SIGGRAPH 2011), whose cost does not grow with its reach.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from dgtta.imaging.filters import crop
from dgtta.imaging.volume import Box, widened
from dgtta.inference.atlas import Atlas
from dgtta.inference.restore import winners
from dgtta.models.description import Part

_ROUNDS = 3
_VOTE = 10.0  # in logits
_TEMPERATURE = 3.0  # the votes mostly repeat the logits, and would make them far too sure
_ODDS = 1.25  # on the border of a convex structure, less than half of what a voxel receives comes from within
_REACH = 2.0  # times a structure's radius
_PASSES = (0.9, 0.45)  # shares of the reach; a second, shorter pass hides the first one's streaks
_MARGIN_VOXELS = 6
_SLAB_ROWS = 16
_LEAST_PROBABILITY = 1e-9  # denormal numbers are slow

Links = list[tuple[int, Tensor]]
"""For each sweep, its axis and, with that axis first, how much of each voxel's value comes from its neighbour."""


@dataclass(eq=False)
class _Structure:
    channel: int
    box: Box
    links: Links
    votes: Tensor


@torch.no_grad()
def fit_to_edges(logits: Tensor, image: Tensor, part: Part, atlas: Atlas, odds: float = _ODDS) -> None:
    """Change logits of (1, outputs, *size) in place, for an image of (1, 1, *size).

    Overlapping regions stay as they are. So do structures without a prior: a faint lesion must not be voted away.

    Args:
        odds: How far the votes favour structures over the background.
    """
    if part.activation != "softmax" or not atlas.priors:
        return
    label_map, image, scores = winners(logits, part), image[0, 0].to(logits.device), logits[0]
    free = torch.from_numpy(ndimage.minimum_filter(np.isin(label_map, [0, *atlas.priors]), 3)).to(logits.device)
    structures = []
    for value, tight in enumerate(ndimage.find_objects(label_map), 1):
        if tight is not None and value in atlas.priors:
            box = widened(tight, _MARGIN_VOXELS)
            links = _links(torch.from_numpy(label_map[box] == value).to(logits.device), image[box], atlas.spacing)
            structures.append(_Structure(part.outputs.index(value), box, links, torch.zeros(())))
    for done in range(_ROUNDS):
        received = [_spread(_probability(crop(scores, each.box), each.channel), each.links) for each in structures]
        if not done:
            scores[0] += _VOTE * free  # the background gets whatever no structure does
        for each, share in zip(structures, received, strict=True):
            votes = odds * share / (1 + (odds - 1) * share)
            change, each.votes = _VOTE * (votes - each.votes).to(logits) * free[each.box], votes
            scores[each.channel][each.box] += change
            scores[0][each.box] -= change
    scores /= torch.where(free, _TEMPERATURE, 1.0)


def _probability(scores: Tensor, channel: int) -> Tensor:
    slabs = scores.movedim(0, -1).split(_SLAB_ROWS)
    return torch.cat([slab.float().softmax(-1)[..., channel].clamp(min=_LEAST_PROBABILITY) for slab in slabs])


def _links(mask: Tensor, image: Tensor, spacing: np.ndarray) -> Links:
    """A step counts as an edge from midway between those on the structure's border and the variation within it."""
    borders, steps = zip(*((mask.diff(dim=axis), image.diff(dim=axis).abs()) for axis in range(3)), strict=True)
    faces = np.array([int(border.sum()) for border in borders])
    if not faces.any():
        return []
    radius = 4.5 * int(mask.sum()) / (faces / spacing).sum()  # of a ball, whose voxels' faces are 1.5 times its area
    on_border = sum(float(step[border].sum()) for step, border in zip(steps, borders, strict=True)) / faces.sum()
    within = 1.48 * float((image[mask] - image[mask].median()).abs().median())
    edge = math.sqrt(on_border * within)
    if not edge:
        return []
    distances = [(step / edge).square_().add_(mm / (_REACH * radius)) for step, mm in zip(steps, spacing, strict=True)]
    return [
        (axis, (distance * (-math.sqrt(2) / share)).clamp_(min=-20).exp_().movedim(axis, 0).contiguous())
        for share in _PASSES
        for axis, distance in enumerate(distances)
    ]


def _spread(values: Tensor, links: Links) -> Tensor:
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
