"""A better guess at the labels than a struggling network's own: its logits, corrected by the atlas and the scan.

Expectation-maximisation alternates between the labels and, for each structure, its centre, a bias that keeps its
volume near the usual one, and a histogram of its intensities in this scan. The labels are then fitted
to the scan's edges.
"""

import math

import torch
from torch import Tensor

from dgtta.adaptation.edges import fit_to_edges
from dgtta.imaging.filters import smoothing_matrix
from dgtta.inference.atlas import Atlas
from dgtta.models.description import Part

_ROUNDS = 6
_TRUSTED_LOGITS = 4.0  # how far the network's certainty is believed
_CONFUSION = 1.5  # where it sees one structure, any other is at most this much less likely
_EDGE_DEVIATIONS, _EDGE_WEIGHT, _CORE_WEIGHT = 2.0, 4.0, 0.4
_VOLUME_RANGE = (0.7, 1.4)
_BINS, _INTENSITY_WEIGHT = 24, 2.0
_WIDEST_LOGITS, _SHARPNESS = 10.0, 3.0
_ODDS = 2.0  # the atlas and the histograms only ever count against a structure, and would wear it away step by step


@torch.no_grad()
def guided_labels(logits: Tensor, image: Tensor, atlas: Atlas, part: Part, stride: int, strength: float) -> Tensor:
    """Probabilities like those of `logits`, (outputs, *size), on every `stride`th voxel of the atlas's grid.

    Args:
        image: The scan on the logits' grid.
        strength: From 1 down to 0, as the network comes to know the shapes better than a Gaussian does.
    """
    channels = [part.outputs.index(value) for value in atlas.priors]
    spacing, spreads, usual, volumes = map(
        logits.new_tensor, (atlas.spacing * stride, atlas.spreads, atlas.centres, atlas.volumes_ml)
    )
    places = [torch.arange(n, device=logits.device) * mm for n, mm in zip(image.shape, spacing, strict=True)]
    scores = (logits - logits.amax(0)).clamp_min(-_TRUSTED_LOGITS)
    seen = torch.maximum(scores[channels], scores[channels].amax(0) - _CONFUSION / strength)
    bins = _intensity_bins(image)
    smoothing = smoothing_matrix(_BINS, 1.0).to(logits.device)
    centres, bias, likeness = usual, torch.zeros_like(volumes), torch.zeros_like(seen)
    for _ in range(_ROUNDS):
        along = [((places[axis] - centres[:, axis, None]) / spreads[:, axis, None]) ** 2 for axis in range(3)]
        distance2 = along[0][:, :, None, None] + along[1][:, None, :, None] + along[2][:, None, None]
        visible = torch.stack([(-d.clamp(max=80) / 2).exp().sum(1) for d in along], 1) * spacing / spreads
        visible = (visible / math.sqrt(2 * math.pi)).prod(1)
        place = _EDGE_WEIGHT * (distance2.sqrt() - _EDGE_DEVIATIONS).clamp(0, 3) ** 2
        place += strength * _CORE_WEIGHT * (distance2 - _EDGE_DEVIATIONS**2).clamp(max=10)
        scores[channels] = seen - place + likeness + bias[:, None, None, None]
        labels = scores.softmax(0)[channels]

        core = (labels * (-distance2.clamp(max=40) / 2).exp()).flatten(1)
        histograms = core.new_zeros(len(channels), _BINS).index_add_(1, bins.flatten(), core) @ smoothing + 1e-6
        likeness = (_INTENSITY_WEIGHT * (histograms / histograms.amax(1, keepdim=True) + 0.01).log())[:, bins]

        voxels = labels.sum((1, 2, 3)) + 1e-6
        found_ml = voxels * spacing.prod() / 1000
        profiles = [labels.sum([other + 1 for other in range(3) if other != axis]) for axis in range(3)]
        found = torch.stack([profile @ mm for profile, mm in zip(profiles, places, strict=True)], 1) / voxels[:, None]
        pull = 1.5 * found_ml / (found_ml + 0.2 * volumes) * visible**2
        centres = usual + (centres - usual + (found - centres) * pull[:, None]).clamp(
            -1.5 * atlas.slack, 1.5 * atlas.slack
        )
        ratio = found_ml / (volumes * visible + 1e-3)
        bias = (bias + 2 * (ratio.clamp(*_VOLUME_RANGE) / ratio).log().clamp(-1.5, 1.5)).clamp(-12, 12)
    scores = (scores - scores.amax(0)).clamp_min(-_WIDEST_LOGITS)
    fit_to_edges(scores[None], image[None, None], part, atlas, _ODDS)
    return (scores * _SHARPNESS).softmax(0)


def _intensity_bins(image: Tensor) -> Tensor:
    """Halfway between equal widths and equal counts, so that neither air nor bright fluid takes most of the bins."""
    ordered = image.flatten().sort().values
    rank = torch.bucketize(image.contiguous(), ordered) / len(ordered)
    level = (image - ordered[0]) / (ordered[int(0.995 * len(ordered))] - ordered[0]).clamp_min(1e-12)
    return ((rank + level) / 2 * (_BINS - 1)).clamp(0, _BINS - 1).long()
