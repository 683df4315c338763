import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dgtta.imaging.warp import mesh
from dgtta.inference.atlas import Atlas
from dgtta.inference.evidence import evidence
from dgtta.inference.survey import survey
from support import tiny_model

POINTS = mesh((32, 36, 40), torch.device("cpu"))
NOISE = 0.1 * torch.randn(POINTS.shape[:3], generator=torch.Generator().manual_seed(0))


def ball(shift=0.0, radius=9.0):
    return (POINTS - torch.tensor([0, 0, shift])).norm(dim=-1) < radius


def weighed(mask, image):
    logits = torch.stack([torch.full(mask.shape, 0.5), mask.float(), torch.zeros(mask.shape)])[None]
    found = survey(logits, tiny_model().description.parts[0], Atlas.on_grid({}, np.eye(4)))
    return evidence(found, image[None, None])


@settings(max_examples=10)
@given(st.sampled_from([-200.0, -1.0, 0.01, 3.0]), st.floats(-50, 50))
def test_support_and_contrast_fall_as_a_mask_leaves_its_organ(contrast, offset):
    image = contrast * (ball() + NOISE) + offset
    exact, near, far = (np.array(weighed(ball(shift), image)[1]) for shift in (0, 2, 5))
    assert (exact > 0.97).all()
    assert (exact > near).all()
    assert (near > far).all()


def test_a_mask_over_even_tissue_has_no_contrast():
    assert weighed(ball(), NOISE)[1][1] < 0.1
    assert weighed(ball(), torch.zeros_like(NOISE))[1][1] < 1e-3


def test_an_empty_prediction_has_no_evidence_and_a_full_one_some_number():
    assert weighed(ball(radius=0), NOISE) == {}
    assert all(0 <= share <= 1 for share in weighed(ball(radius=99), NOISE)[1])
