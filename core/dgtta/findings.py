"""What a result says about each structure: its volume, how far to trust it, and what is odd about it."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from dgtta.adaptation.adapt import Outcome
from dgtta.adaptation.target import soundness
from dgtta.imaging.labels import Label
from dgtta.imaging.terminology import canonical_name, side_of
from dgtta.imaging.volume import Volume
from dgtta.inference.containment import containment
from dgtta.inference.prepare import Prepared
from dgtta.models.description import Part
from dgtta.result import Structure

Judgements = dict[int, tuple[float, tuple[str, ...]]]
"""Confidence and flags by label value."""

_SLAB_VOXELS = 2**20


def judge(outcome: Outcome, prepared: Prepared, part: Part, labels: Sequence[Label]) -> Judgements:
    """A structure's confidence rests on the whole as well: one that looks right among many that do not is luck."""
    found = outcome.prediction.survey
    whole = soundness(found, part) if outcome.recognition is None else outcome.recognition
    held = containment(found, prepared.image)
    rightward = {
        canonical_name(label.name): float(prepared.affine[0, :3] @ finding.centre)
        for label in labels
        if (finding := found.findings.get(label.value)) and finding.centre is not None
    }
    judged = {}
    for label in labels:
        if finding := found.findings.get(label.value):
            crossed = _is_crossed(canonical_name(label.name), rightward)
            belief = outcome.belief.get(label.value, finding.probability)
            own = belief**4 * held.get(label.value, 0.0) ** 2.5 * finding.shape
            confidence = 0.0 if crossed else math.tanh(4 * own * whole**0.4)
            judged[label.value] = round(confidence, 3), finding.flags + ("wrong side",) * crossed
    return judged


def _is_crossed(name: str, rightward: dict[str, float]) -> bool:
    """Whether the structure is one of a pair whose left one lies to the right of its right one."""
    side = side_of(name)
    left, right = (name.replace(side, each) if side else "" for each in ("left", "right"))
    return left in rightward and right in rightward and rightward[left] > rightward[right]


def on_faces(label_map: np.ndarray) -> set[int]:
    """The values that touch a face of the array."""
    faces = (np.moveaxis(label_map, axis, 0)[end] for axis in range(3) for end in (0, -1))
    return {value for face in faces for value in np.unique(face).tolist()}


def measure(
    segmentation: Volume, labels: Sequence[Label], judged: Judgements, cut: Collection[int]
) -> tuple[Structure, ...]:
    """The structures that are in the segmentation."""
    voxels = segmentation.array.ravel("K")
    counts = np.zeros(max(label.value for label in labels) + 1, int)
    for start in range(0, len(voxels), _SLAB_VOXELS):
        slab = voxels[start : start + _SLAB_VOXELS]
        counts += np.bincount(slab[slab > 0], minlength=len(counts))
    return tuple(
        Structure(
            name=label.name,
            value=label.value,
            volume_ml=round(float(counts[label.value]) * segmentation.voxel_ml, 3),
            truncated=label.value in cut,
            confidence=judged.get(label.value, (0.0, ()))[0],
            flags=judged.get(label.value, (0.0, ()))[1],
        )
        for label in labels
        if counts[label.value]
    )
