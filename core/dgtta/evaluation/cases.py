"""Score one segmentation against its reference, structure by structure."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dgtta.errors import DgttaError
from dgtta.evaluation.grids import enclosing, find_boxes, in_memory_order, overlaps, values_on
from dgtta.evaluation.metrics import DEFAULT_TOLERANCE, calibration_error, dice, modified_hausdorff, surface_metrics
from dgtta.imaging.labels import Label
from dgtta.imaging.terminology import canonical_name
from dgtta.imaging.volume import Box, Volume, widened


class Metric(NamedTuple):
    """How a metric is shown and ranked. One that is not in millimetres is a fraction, shown in percent."""

    title: str
    unit: str
    higher_is_better: bool

    @property
    def scale(self) -> int:
        return 100 if self.unit == "%" else 1


METRICS = {
    "dice": Metric("Dice", "%", True),
    "hd95": Metric("HD95", "mm", False),
    "modified_hausdorff": Metric("Modified Hausdorff", "mm", False),
    "surface_dice": Metric("Surface Dice", "%", True),
    "calibration_error": Metric("Calibration error", "%", False),
}

IGNORE = "ignore"
"""nnU-Net's name for the reference's voxels that nobody labelled."""

_CALIBRATION_MARGIN = 10.0  # mm round the reference: the far background is easy, and would swamp the error


@dataclass(frozen=True)
class Score:
    """One structure in one case.

    Attributes:
        structure: Its canonical name, or `unnamed(value)`.
        metrics: By the keys of `METRICS`; overlaps and errors from 0 to 1, distances in millimetres.
    """

    structure: str
    metrics: dict[str, float]
    prediction_ml: float
    reference_ml: float


def unnamed(value: int) -> str:
    """What a structure is called when only its value is known."""
    return canonical_name(f"label_{value}")


def score_case(
    prediction: Volume,
    prediction_labels: Sequence[Label],
    reference: Volume,
    reference_labels: Sequence[Label],
    *,
    structures: Collection[str] = (),
    metrics: Collection[str] = tuple(METRICS),
    tolerance: float = DEFAULT_TOLERANCE,
    probabilities: Mapping[str, Callable[[], Volume]] | None = None,
) -> list[Score]:
    """Score each structure that the reference labels, on the reference's grid, unless both maps lack it.

    Structures are matched by name, or by value if either side has no labels. Labels that share a name are one
    structure. Where only one map holds a structure, its distances are the diagonal of the reference's field of view,
    so that a miss counts in every mean.

    Args:
        structures: Canonical names to score, if not all.
        tolerance: Of the surface Dice, in millimetres.
        probabilities: By canonical name, what gives a structure's map for the calibration error.
    """
    if not overlaps(prediction, reference):
        raise DgttaError(
            "The prediction and the reference lie in different places in the world.",
            "Check that both belong to the same scan and kept its origin and orientation.",
        )
    reference = in_memory_order(reference)
    predicted, true = np.ascontiguousarray(values_on(prediction, reference)), reference.array
    ignored = [label.value for label in reference_labels if label.name == IGNORE]
    if ignored:
        predicted = np.where(np.isin(true, ignored), 0, predicted)
    predicted_boxes, true_boxes = find_boxes(predicted), find_boxes(true)
    spacing = reference.spacing
    diagonal = float(np.linalg.norm(spacing * reference.shape))

    scores = []
    for name, (ours, theirs) in match_structures(prediction_labels, reference_labels, true_boxes).items():
        reference_boxes = _boxes_of(theirs, true_boxes)
        box = enclosing(reference_boxes + _boxes_of(ours, predicted_boxes))
        if not box or (structures and name not in structures):
            continue
        a, b = _mask(predicted[box], ours), _mask(true[box], theirs)
        found = {"dice": dice(a, b)}
        if "hd95" in metrics or "surface_dice" in metrics:
            hd95, found["surface_dice"] = surface_metrics(a, b, spacing, tolerance=tolerance)
            found["hd95"] = min(hd95, diagonal)
        if "modified_hausdorff" in metrics:
            found["modified_hausdorff"] = min(modified_hausdorff(a, b, spacing), diagonal)
        if "calibration_error" in metrics and reference_boxes and probabilities and name in probabilities:
            near = widened(enclosing(reference_boxes), _CALIBRATION_MARGIN / spacing)
            labelled = ~np.isin(true[near], ignored)
            probability = values_on(probabilities[name](), reference)[near][labelled]
            found["calibration_error"] = calibration_error(probability, _mask(true[near], theirs)[labelled])
        volumes = (int(np.count_nonzero(mask)) * reference.voxel_ml for mask in (a, b))
        scores.append(Score(name, {key: found[key] for key in METRICS if key in metrics and key in found}, *volumes))
    return scores


def match_structures(
    prediction_labels: Sequence[Label], reference_labels: Sequence[Label], reference_values: Iterable[int]
) -> dict[str, tuple[list[int], list[int]]]:
    """For each of the reference's structures, its values in the prediction and in the reference."""
    ours, theirs = _values_by_name(prediction_labels), _values_by_name(reference_labels)
    if not theirs:
        names = {values[0]: name for name, values in ours.items() if len(values) == 1}
        return {names.get(value, unnamed(value)): ([value], [value]) for value in reference_values}
    return {name: (ours.get(name, []) if ours else values, values) for name, values in theirs.items()}


def _values_by_name(labels: Sequence[Label]) -> dict[str, list[int]]:
    values: dict[str, list[int]] = {}
    for label in labels:
        if label.name != IGNORE:
            values.setdefault(canonical_name(label.name), []).append(label.value)
    return values


def _boxes_of(values: Sequence[int], boxes: Mapping[int, Box]) -> list[Box]:
    return [boxes[value] for value in values if value in boxes]


def _mask(label_map: np.ndarray, values: Sequence[int]) -> np.ndarray:
    return label_map == values[0] if len(values) == 1 else np.isin(label_map, values)
