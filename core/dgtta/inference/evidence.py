"""How well the scan itself bears out each predicted structure, whatever the network made of it."""

import math

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from dgtta.imaging.filters import along_axes, smoothing_matrix
from dgtta.imaging.volume import widened
from dgtta.inference.survey import Survey

_BLUR_VOXELS, _MARGIN_VOXELS = 3.0, 6
_BINS = 32
_SAMPLED_VOXELS, _MOST_VOXELS = 50_000, 1_000_000
_SUREST_INTENSITY = 0.02


def evidence(found: Survey, image: Tensor) -> dict[int, tuple[float, float]]:
    """By label value, a structure's support and its contrast, each from 0 to 1. The image is (1, 1, *size)."""
    label_map, image = found.label_map.copy(), image[0, 0].cpu()
    for finding in found.findings.values():
        label_map[tuple(finding.strays.T)] = 0
    sample = image.flatten()[:: image.numel() // _SAMPLED_VOXELS | 1]
    dark, scale = sample.min(), (_BINS - 1) / (sample.quantile(0.995) - sample.min()).clamp(min=1e-12)
    weighed = {}
    for value, tight in enumerate(ndimage.find_objects(label_map), 1):
        if tight is not None:
            step = math.ceil((label_map[tight].size / _MOST_VOXELS) ** (1 / 3))
            box = tuple(slice(side.start, side.stop, step) for side in widened(tight, _MARGIN_VOXELS))
            levels = ((image[box] - dark) * scale).clamp_(0, _BINS - 1)
            weighed[value] = _weigh(torch.from_numpy(label_map[box] == value), levels, _BLUR_VOXELS / step)
    return weighed


def _weigh(mask: Tensor, levels: Tensor, blur: float) -> tuple[float, float]:
    """Support is the Dice with a mask drawn afresh from a blurred copy and from the intensities within and around it.

    Contrast is how little those two histograms overlap.
    """
    near, bins = along_axes(mask.float(), [smoothing_matrix(n, blur) for n in mask.shape]), levels.long()
    counts = np.stack([np.bincount(bins.flatten(), weights.flatten(), _BINS) for weights in (mask, near * ~mask)])
    histograms = torch.from_numpy(counts).float() @ smoothing_matrix(_BINS, 1.0) + 1e-9
    within, around = histograms / histograms.sum(1, keepdim=True)
    likeness = (within / (within + around)).clamp(_SUREST_INTENSITY, 1 - _SUREST_INTENSITY)
    redrawn = near > (1 - likeness)[bins]
    support = 2 * (redrawn & mask).sum() / (redrawn.sum() + mask.sum()).clamp(min=1)
    return float(support), float((1 - torch.minimum(within, around).sum()).clamp(min=0))
