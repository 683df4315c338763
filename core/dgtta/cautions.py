"""When a result as a whole should not be trusted, and how the user is told."""

from collections.abc import Sequence

from dgtta.adaptation.target import speaks_for
from dgtta.imaging.labels import Label
from dgtta.inference.survey import Survey
from dgtta.models.description import Part, Source

OTHER_ANATOMY = (
    "The scan does not show the anatomy that the model {} knows, so nothing was segmented. Choose a model for this "
    "part of the body, and check that the header gives the true orientation and spacing. To see the model's guess "
    "all the same, turn the clean-up off (--no-postprocess)."
)
IMPLAUSIBLE = (
    "The result looks implausible. The scan may show other anatomy than the model knows, or too little of it, or a "
    "contrast that it cannot cope with, or its header may give a wrong orientation (see --axes)."
)
GUIDED = (
    "The model barely recognised the scan, so adaptation steered it by the structures' usual places and sizes. "
    "It may show structures that are not there or bear the wrong name, whatever their confidence: check each."
)

_DOUBTFUL_PLAUSIBILITY = 0.25
_UNSURE = 0.6
_LEAST_SURENESS_REMOVED, _LEAST_SHARE_REMOVED = 0.5, 0.3


def lacks_anatomy(found: Survey, source: Source) -> bool:
    """Whether the scan must show something else. A model that is sure of odd organs, a child's say, may be right."""
    return found.plausibility < source.least_plausibility and found.sureness() < _UNSURE


def is_implausible(found: Survey, part: Part, source: Source) -> bool:
    return speaks_for(found.atlas, part) and found.plausibility < (source.least_plausibility or _DOUBTFUL_PLAUSIBILITY)


def removals(found: Survey, labels: Sequence[Label]) -> list[str]:
    """A note for each structure that clean-up removes whole although it could be real, as a pelvic kidney is."""
    notes = []
    for label in labels:
        finding = found.findings.get(label.value)
        if finding and not finding.voxels and finding.sureness > _LEAST_SURENESS_REMOVED:
            volume_ml = len(finding.strays) * found.atlas.voxel_ml
            if volume_ml > _LEAST_SHARE_REMOVED * found.atlas.priors[label.value].volume_ml:
                notes.append(
                    f"The model saw {volume_ml:.0f} ml of {label.name} far from its usual place, and that was removed. "
                    "If it may be real, turn the clean-up off (--no-postprocess)."
                )
    return notes
