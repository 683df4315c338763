from dataclasses import replace

import numpy as np
import pytest
import torch

from dgtta.cautions import removals
from dgtta.inference.atlas import Atlas, priors_of
from dgtta.inference.restore import winners
from dgtta.inference.survey import remove_strays, survey
from dgtta.models.folder import read_description
from dgtta.models.store import EMBEDDED

ABDOMEN = read_description(EMBEDDED / "abdomen")
PART, PRIORS = ABDOMEN.parts[0], priors_of(ABDOMEN)
AFFINE, SIZE, ORIGIN = np.diag([6.0, 6, 6, 1]), (70, 50, 100), np.array([210, 130, 400])
SPLEEN, LIVER = 1, 6


def ball(centre_mm, radius_mm):
    return radius_mm**2 > ((np.indices(SIZE).T * 6 - centre_mm) ** 2).sum(-1).T


def organs():
    label_map = np.zeros(SIZE, np.int64)
    for value in (LIVER, 7, SPLEEN, 2, 3):
        label_map[ball(ORIGIN + PRIORS[value].centre_mm, (PRIORS[value].volume_ml * 750 / np.pi) ** (1 / 3))] = value
    return label_map


def surveyed(label_map, air=None):
    logits = 9.0 * torch.nn.functional.one_hot(torch.from_numpy(label_map), 14).movedim(-1, 0)[None]
    found = survey(logits, PART, replace(Atlas.on_grid(PRIORS, AFFINE), air=air))
    remove_strays(logits, PART, found)
    return found, winners(logits, PART)


def test_the_atlas_finds_the_anatomy_and_leaves_sound_organs_alone():
    found, cleaned = surveyed(organs())
    assert abs(found.atlas.centres - found.atlas.usual - ORIGIN).max() < 16
    assert np.array_equal(cleaned, organs())
    assert all(finding.quality > 0.7 and not finding.flags for finding in found.findings.values())


def test_a_stray_goes_even_when_it_is_larger_than_the_organ():
    label_map = organs()
    label_map[ball([110, 100, 80], 50)] = SPLEEN
    found, cleaned = surveyed(label_map)
    assert np.array_equal(cleaned, organs())
    assert found.findings[SPLEEN].flags == ("fragmented",)


def test_an_organ_that_is_removed_whole_is_told_of():
    label_map = np.where(organs() == 3, 0, organs())
    label_map[ball([170, 130, 120], 32)] = 3
    found, cleaned = surveyed(label_map)
    assert 3 not in cleaned
    (note,) = removals(found, ABDOMEN.labels)
    assert "ml of kidney_left far from its usual place" in note


@pytest.mark.parametrize(("radius", "flag"), [(15, "too small"), (62, "too large")])
def test_an_implausible_size_is_flagged(radius, flag):
    label_map = np.where(organs() == SPLEEN, 0, organs())
    label_map[ball(ORIGIN + PRIORS[SPLEEN].centre_mm, radius)] = SPLEEN
    finding = surveyed(label_map)[0].findings[SPLEEN]
    assert flag in finding.flags
    assert finding.quality < 0.2


def test_an_organ_of_the_usual_size_loses_in_shape_when_it_is_flat():
    label_map, centre = organs(), ORIGIN + PRIORS[LIVER].centre_mm
    label_map[label_map == LIVER] = 0
    label_map[ball(centre, 130) & (abs(np.arange(SIZE[2]) * 6 - centre[2]) < 15)] = LIVER
    usual, flat = (surveyed(each)[0].findings[LIVER] for each in (organs(), label_map))
    assert flat.voxels == pytest.approx(usual.voxels, rel=0.25)
    assert flat.shape < 0.5 * usual.shape


def test_an_empty_prediction_is_wholly_implausible():
    assert surveyed(np.zeros(SIZE, np.int64))[0].plausibility == 0


def test_air_can_be_in_a_stomach_but_not_in_a_liver():
    air = np.zeros(SIZE, bool)
    air[:, :, 72:] = True
    _, cleaned = surveyed(organs(), torch.from_numpy(air))
    assert LIVER in organs()[air]
    assert set(np.unique(cleaned[air])) == {0, 7}
