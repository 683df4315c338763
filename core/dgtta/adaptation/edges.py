"""Moving a prediction's borders onto the scan's own edges, whatever its contrast.

A structure's probability spreads through the scan as far as the structure is thick, but not across edges. What a
voxel receives votes on its label, beside the network's logits: mean-field inference in a Potts model.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from dgtta.imaging.filters import crop
from dgtta.imaging.spreading import LEAST_VALUE, Links, links_around, spread
from dgtta.imaging.volume import Box, widened
from dgtta.inference.atlas import Atlas
from dgtta.inference.restore import winners
from dgtta.models.description import Part

_ROUNDS = 3
_VOTE = 10.0  # in logits
_TEMPERATURE = 3.0  # the votes mostly repeat the logits, and would make them far too sure
_ODDS = 1.25  # on the border of a convex structure, less than half of what a voxel receives comes from within
_MARGIN_VOXELS = 6
_SLAB_ROWS = 16

Unfitted = dict[int, tuple[Box, Tensor]]
"""By label value, a box around the structure, and its probabilities there before the fit."""


@dataclass(eq=False)
class _Structure:
    value: int
    channel: int
    box: Box
    links: Links
    votes: Tensor


@torch.no_grad()
def fit_to_edges(logits: Tensor, image: Tensor, part: Part, atlas: Atlas, odds: float = _ODDS) -> Unfitted:
    """Change logits of (1, outputs, *size) in place, for an image of (1, 1, *size).

    Overlapping regions stay as they are. So do structures without a prior: a faint lesion must not be voted away.

    Args:
        odds: How far the votes favour structures over the background.
    """
    if part.activation != "softmax" or not atlas.priors:
        return {}
    label_map, image, scores = winners(logits, part), image[0, 0].to(logits.device), logits[0]
    free = torch.from_numpy(ndimage.minimum_filter(np.isin(label_map, [0, *atlas.priors]), 3)).to(logits.device)
    structures = []
    for value, tight in enumerate(ndimage.find_objects(label_map), 1):
        if tight is not None and value in atlas.priors:
            box = widened(tight, _MARGIN_VOXELS)
            links = links_around(torch.from_numpy(label_map[box] == value).to(logits.device), image[box], atlas.spacing)
            structures.append(_Structure(value, part.outputs.index(value), box, links, torch.zeros(())))
    for done in range(_ROUNDS):
        probabilities = {each: _probability(crop(scores, each.box), each.channel) for each in structures}
        if not done:
            unfitted = {each.value: (each.box, probability.clone()) for each, probability in probabilities.items()}
            scores[0] += _VOTE * free  # the background gets whatever no structure does
        for each, probability in probabilities.items():
            share = spread(probability, each.links)
            votes = odds * share / (1 + (odds - 1) * share)
            change, each.votes = _VOTE * (votes - each.votes).to(logits) * free[each.box], votes
            scores[each.channel][each.box] += change
            scores[0][each.box] -= change
    scores /= torch.where(free, _TEMPERATURE, 1.0)
    return unfitted


def _probability(scores: Tensor, channel: int) -> Tensor:
    slabs = scores.movedim(0, -1).split(_SLAB_ROWS)
    return torch.cat([slab.float().softmax(-1)[..., channel].clamp(min=LEAST_VALUE) for slab in slabs])
