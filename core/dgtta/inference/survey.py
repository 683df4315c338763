"""How plausible each predicted structure is, judged without labels, and which of its pieces are strays."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dgtta.imaging.pieces import Pieces, find_pieces
from dgtta.inference.atlas import Atlas
from dgtta.inference.restore import winners
from dgtta.models.description import Part

_SURE = 0.9
_REMOVED = 10.0  # by how many logits the background wins where a stray was
_AIRLESS = 0.01
_SAMPLED_VOXELS = 4000
_SIZE_DEVIATION = 0.6  # of the log of a volume
_FLAGGED_SIZE_RATIO = 3.0
_FLAGGED_STRAY_SHARE = 0.25
_FAR_DEVIATIONS = 2.5
_NEAR_DEVIATIONS = 2.5
_FRAGMENT_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Finding:
    """One predicted structure.

    Attributes:
        quality: From 0 to 1: the share of it of which the network is sure, lowered for each way in which it is odd.
        sureness: That share alone, of all its pieces.
        probability: The network's mean probability for it.
        shape: From 0 to 1: how near it comes to its usual extent along each axis, and to its usual solidity.
        strays: The indices, (voxels, 3), of pieces that do not belong to it.
        centre: The mean index of the rest, or None if nothing remains.
    """

    quality: float
    sureness: float
    probability: float
    shape: float
    flags: tuple[str, ...]
    strays: np.ndarray
    centre: np.ndarray | None
    voxels: int


@dataclass(frozen=True, eq=False)
class Survey:
    """A prediction's label map, its structures by label value, and the atlas as placed on it."""

    label_map: np.ndarray
    findings: Mapping[int, Finding]
    atlas: Atlas

    @property
    def expected(self) -> dict[int, float]:
        """For each structure with a prior, how much it counts: the root of the volume that should be in view."""
        weights = np.sqrt(self.atlas.volumes_ml) * self.atlas.visible(self.label_map.shape)
        return dict(zip(self.atlas.priors, weights.tolist(), strict=True))

    @property
    def qualities(self) -> dict[int, float]:
        return {value: finding.quality for value, finding in self.findings.items()}

    def without_strays(self) -> np.ndarray:
        label_map = self.label_map.copy()
        for finding in self.findings.values():
            label_map[tuple(finding.strays.T)] = 0
        return label_map

    def sureness(self, agreement: Mapping[int, float] | None = None) -> float:
        """How sure the network is of what it found, whatever the atlas expects, times any agreement on it."""
        weights = {value: math.sqrt(f.voxels + len(f.strays)) for value, f in self.findings.items()}
        scores = {value: f.sureness * (agreement or {}).get(value, 1.0) for value, f in self.findings.items()}
        return weighted_mean(scores, weights)

    @property
    def plausibility(self) -> float:
        """The mean quality of the structures that should be in view. A missing one counts as 0."""
        return weighted_mean(self.qualities, self.expected)


def weighted_mean(scores: Mapping[int, float], weights: Mapping[int, float]) -> float:
    return sum(weight * scores.get(value, 0.0) for value, weight in weights.items()) / (sum(weights.values()) or 1)


def survey(logits: Tensor, part: Part, atlas: Atlas, *, place: bool = True) -> Survey:
    """Judge logits of (1, outputs, *size). With `place`, the atlas is first fitted to them.

    Structures that never hold air are first ruled out, in place, where the atlas knows of air: a model that goes by
    shape takes a lung for a liver.
    """
    if atlas.air is not None:
        for value, prior in atlas.priors.items():
            if prior.dark_share is not None and prior.dark_share < _AIRLESS and part.activation == "softmax":
                channel = logits[0, part.outputs.index(value)]
                channel.copy_(
                    torch.where(
                        atlas.air.to(logits.device), logits[0, 0].minimum(channel + _REMOVED) - _REMOVED, channel
                    )
                )
    label_map = winners(logits, part)
    atlas = atlas.placed(label_map) if place else atlas
    rows, visible = {value: row for row, value in enumerate(atlas.priors)}, atlas.visible(label_map.shape)
    findings = {}
    for value, pieces in find_pieces(label_map).items():
        if value in rows:
            kept, quality, shape, flags = _against_prior(pieces, atlas, rows[value], visible[rows[value]])
        else:
            kept, quality, shape, flags = np.ones(len(pieces.numbers), bool), 1.0, 1.0, []
        body = pieces.indices[kept]
        sampled = _sampled_probabilities(logits, part, value, body) if len(body) else np.zeros(1)
        findings[value] = Finding(
            quality=quality * float(np.mean(sampled > _SURE)),
            sureness=float(np.mean(_sampled_probabilities(logits, part, value, pieces.indices) > _SURE)),
            probability=float(sampled.mean()),
            shape=shape,
            flags=tuple(flags),
            strays=pieces.indices[~kept],
            centre=body.mean(0) if len(body) else None,
            voxels=len(body),
        )
    return Survey(label_map, findings, atlas)


def remove_strays(logits: Tensor, part: Part, found: Survey) -> None:
    """Turn every stray piece into background, in place."""
    for value, finding in found.findings.items():
        where = tuple(torch.from_numpy(finding.strays.T).to(logits.device))
        if part.activation == "softmax":
            logits[0, 0][where] = logits[0, 1:][(slice(None), *where)].amax(0) + _REMOVED
        else:
            logits[0, part.outputs.index(value)][where] = -_REMOVED


def _sampled_probabilities(logits: Tensor, part: Part, value: int, indices: np.ndarray) -> np.ndarray:
    sample = torch.from_numpy(indices[:: len(indices) // _SAMPLED_VOXELS + 1].T).to(logits.device)
    scores = logits[0][(slice(None), *sample)].float()
    scores = scores.softmax(0) if part.activation == "softmax" else scores.sigmoid()
    return scores[[output == value for output in part.outputs]].sum(0).cpu().numpy()


def _against_prior(
    pieces: Pieces, atlas: Atlas, row: int, visible: float
) -> tuple[np.ndarray, float, float, list[str]]:
    """Which voxels belong to the structure, how plausible they and their shape are, and what is odd about them."""
    prior, spread = list(atlas.priors.values())[row], atlas.spreads[row]
    offsets = pieces.indices * atlas.spacing - atlas.centres[row]
    near = (offsets**2 / (spread**2 + atlas.slack**2)).sum(1) < _FAR_DEVIATIONS**2
    keep = pieces.mean(near) > 0
    if not keep.any():
        return keep[pieces.numbers], 0.0, 0.0, ["misplaced"]
    # The centre of a structure that is partly out of view moves by up to its own spread.
    variance = spread**2 * (1.0 if prior.cut else 1 - visible) + atlas.slack**2
    centres = np.stack([pieces.mean(along) for along in offsets.T], 1)
    if prior.connected:
        main = (keep * pieces.sizes * np.exp(-(centres**2 / variance).sum(1).clip(max=400) / 4)).argmax()
        # A large piece within the structure's usual bounds may be joined to the rest outside the scan.
        within = (centres**2 / (spread**2 + atlas.slack**2 / 4)).sum(1) < _NEAR_DEVIATIONS**2
        keep &= within & pieces.on_edge & pieces.on_edge[main] & (pieces.sizes > _FRAGMENT_SHARE * pieces.sizes[main])
        keep[main] = True
    kept = keep[pieces.numbers]
    volume_ml, whole = kept.sum() * atlas.voxel_ml, kept.mean()
    ratio = volume_ml / (prior.volume_ml * max(visible, 0.05))
    ratio = min(ratio, 1.0) if prior.cut else ratio
    distance2 = (offsets[kept].mean(0) ** 2 / variance).sum()
    deviations = np.sqrt(offsets[kept].var(0) + atlas.spacing**2)
    solidity = min(1.0, volume_ml / prior.volume_ml * (spread / deviations).prod()) if prior.connected else 1.0
    quality = whole * solidity * math.exp(-((math.log(ratio) / _SIZE_DEVIATION) ** 2) / 2 - distance2 / 18)
    stretch = np.minimum(deviations / spread, 1.0 if prior.cut else spread / deviations).min()
    oddities = {
        "too small": ratio < 1 / _FLAGGED_SIZE_RATIO and visible > 0.5,
        "too large": ratio * visible > _FLAGGED_SIZE_RATIO,
        "fragmented": whole < 1 - _FLAGGED_STRAY_SHARE,
        "misplaced": distance2 > 16,
    }
    return kept, float(quality), float(stretch * solidity), [flag for flag, odd in oddities.items() if odd]
