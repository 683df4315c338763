import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dgtta.imaging.warp import mesh
from dgtta.inference.atlas import Atlas
from dgtta.inference.containment import containment
from dgtta.inference.survey import survey
from support import tiny_model

POINTS = mesh((56, 60, 64), torch.device("cpu"))
NOISE = 0.1 * torch.randn(POINTS.shape[:3], generator=torch.Generator().manual_seed(0))


def ball(radius=12.0):
    return POINTS.norm(dim=-1) < radius


def held(mask, image):
    logits = torch.stack([torch.full(mask.shape, 0.5), mask.float(), torch.zeros(mask.shape)])[None]
    found = survey(logits, tiny_model().description.parts[0], Atlas.on_grid({}, np.eye(4)))
    return containment(found, image[None, None])


@settings(max_examples=10)
@given(st.sampled_from([-200.0, -1.0, 0.01, 3.0]), st.floats(-50, 50))
def test_containment_falls_with_the_share_of_an_organ_that_was_missed(contrast, offset):
    image = contrast * (ball() + NOISE) + offset
    whole, most, half = (held(ball() & (POINTS[..., 0] < end), image)[1] for end in (99, 5, 0))
    assert whole > 0.97
    assert whole > most + 0.05 > half + 0.1


@pytest.mark.parametrize("radius", [2.0, 6.0, 20.0])
def test_a_well_drawn_structure_is_contained_whatever_its_size(radius):
    assert held(ball(radius), ball(radius) + NOISE)[1] > 0.95


def test_an_empty_prediction_has_no_containment_and_a_full_or_blank_one_some_number():
    assert held(ball(radius=0), NOISE) == {}
    assert 0 <= held(ball(radius=99), NOISE)[1] <= 1
    assert 0 <= held(ball(), torch.zeros_like(NOISE))[1] <= 1
