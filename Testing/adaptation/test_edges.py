import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dgtta.adaptation.edges import fit_to_edges
from dgtta.imaging.warp import mesh
from dgtta.inference.atlas import Atlas
from dgtta.models.description import StructurePrior
from support import dice, tiny_model

PART = tiny_model().description.parts[0]
PRIOR = StructurePrior(volume_ml=4, centre_mm=(0, 0, 0), spread_mm=(5, 5, 5), connected=True, cut=False)
SIZE = (32, 36, 40)


def depth_in_ball(centre, radius, spacing=(1, 1, 1), size=SIZE):
    return radius - (mesh(size, torch.device("cpu")) * torch.tensor(spacing) - torch.tensor(centre)).norm(dim=-1)


def logits_of(first, second=None):
    return torch.stack([torch.zeros_like(first), first, torch.full_like(first, -9) if second is None else second])[None]


def scan_of(mask, contrast=1.0, noise=0.1):
    return contrast * (mask + noise * torch.randn(mask.shape, generator=torch.Generator().manual_seed(0)))


def fitted(logits, image, spacing=(1, 1, 1), with_prior=(1, 2)):
    logits, atlas = logits.clone(), Atlas.on_grid(dict.fromkeys(with_prior, PRIOR), np.diag([*spacing, 1.0]))
    fit_to_edges(logits, image[None, None], PART, atlas)
    return logits[0].argmax(0)


@settings(max_examples=12)
@given(st.sampled_from([-300.0, -1.0, 0.01, 5.0]), st.floats(-100, 100), st.sampled_from([(1, 1, 1), (2.5, 1, 1)]))
def test_a_shifted_border_moves_towards_the_edge_whatever_the_contrast(contrast, offset, spacing):
    truth, guess = depth_in_ball((0, 0, 0), 10, spacing) > 0, depth_in_ball((0, 1.5, 1.5), 10, spacing)
    labels = fitted(logits_of(guess.clamp(-6, 6)), scan_of(truth, contrast) + offset, spacing)
    assert dice(labels == 1, truth) > dice(guess > 0, truth) + 0.03


def test_a_faint_speck_within_an_organ_joins_it_unless_it_may_be_a_lesion():
    organ, speck = depth_in_ball((0, 0, 0), 11), depth_in_ball((0, 0, 4), 2.5) > 0
    logits = logits_of(organ.clamp(-6, 4), torch.where(speck, 4.5, -9.0))
    assert not (fitted(logits, scan_of(organ > 0)) == 2).any()
    assert torch.equal(fitted(logits, scan_of(organ > 0), with_prior=[1]) == 2, speck)


def test_the_networks_own_probabilities_are_handed_back():
    logits = logits_of(depth_in_ball((0, 1.5, 1.5), 10).clamp(-6, 6))
    own, image = logits[0].softmax(0)[1], scan_of(depth_in_ball((0, 0, 0), 10) > 0)[None, None]
    ((box, probabilities),) = fit_to_edges(logits, image, PART, Atlas.on_grid({1: PRIOR}, np.eye(4))).values()
    torch.testing.assert_close(probabilities, own[box])


@pytest.mark.parametrize("noise", [0.0, 1.0])
def test_sure_structures_stay_where_the_scan_shows_no_edge(noise):
    ball, sheet = depth_in_ball((0, 0, 5), 9), 1 - (mesh(SIZE, torch.device("cpu"))[..., 2] + 12).abs()
    labels = fitted(logits_of((8 * ball).clamp(-12, 12), 12 * sheet.sign()), scan_of(torch.zeros(SIZE), noise=noise))
    assert dice(labels == 1, ball > 0) > 0.9
    assert dice(labels == 2, sheet > 0) > 0.99


@pytest.mark.parametrize("lead", [-5.0, 5.0])
def test_an_empty_prediction_and_a_full_one_stay(lead):
    assert (fitted(logits_of(torch.full(SIZE, lead)), scan_of(depth_in_ball((0, 0, 0), 9) > 0)) == (lead > 0)).all()


@pytest.mark.cuda
def test_a_gpu_gives_the_same_borders():
    logits, image = logits_of(depth_in_ball((0, 1.5, 1.5), 10).clamp(-6, 6)), scan_of(depth_in_ball((0, 0, 0), 10) > 0)
    assert dice(fitted(logits.cuda().half(), image.cuda()).cpu() == 1, fitted(logits, image) == 1) > 0.99
