import numpy as np
import pytest

import dgtta
from dgtta.imaging.read import read_label_map
from dgtta.samples import SAMPLE_MR
from support import dice, phantom, shared, tiny_model


def segment(model=None, **settings):
    return dgtta.segment(phantom(), model=model or tiny_model(), settings=dgtta.Settings(**settings))


@pytest.mark.parametrize("fields", [{}, {"norm": "batch"}, {"folds": 2}, {"activation": "sigmoid", "outputs": (1, 2)}])
def test_every_step_is_scored_and_the_result_is_no_worse_than_the_unadapted(fields):
    account = segment(tiny_model(**fields)).record.adaptation
    assert [point.step for point in account.curve] == list(range(len(account.curve)))
    assert account.curve[account.best_step].score >= account.curve[0].score
    assert account.kept == (account.best_step > 0)


def test_steps_that_wreck_the_model_are_not_kept_and_end_the_search():
    result = dgtta.segment(SAMPLE_MR, settings=dgtta.Settings(rate=5.0, save=("before",)))
    assert not result.record.adaptation.kept
    assert len(result.record.adaptation.curve) <= 3
    assert dice(result.segmentation.array == 6, result.before.array == 6) > 0.97


def test_no_step_begins_after_the_time_limit():
    assert len(segment(time_limit=1e-9).record.adaptation.curve) == 1
    assert len(segment(adapt="paper", patches=1, time_limit=1e-9).record.adaptation.curve) == 1


def test_a_plain_ct_model_is_rescued_on_an_mr():
    model = shared("models/Dataset901_AbdomenCT/nnUNetTrainerNoMirroring__nnUNetPlans__3d_fullres")
    scans = shared("data/abdomen-mr")
    truth = read_label_map(scans / "labelsTr/chaos_31.nii.gz")[0].array
    settings = dgtta.Settings(steps=3, save=("before",))
    result = dgtta.segment(scans / "imagesTr/chaos_31_0000.nii.gz", model=model, settings=settings)
    before, after = (
        np.mean([dice(volume.array == ours, truth == theirs) for theirs, ours in enumerate((6, 2, 3, 1), 1)])
        for volume in (result.before, result.segmentation)
    )
    assert after > before + 0.2
    assert any("steered" in note for note in result.record.notes)
    confidence = {structure.name: structure.confidence for structure in result.record.structures}
    assert min(confidence["liver"], confidence["kidney_right"]) > 0.5 > confidence.get("adrenal_gland_left", 0)


@pytest.mark.parametrize(
    ("trainer", "scan", "objective"), [("NoMirroring", 13, "anatomy"), ("_MIND", 36, "consistency")]
)
def test_of_two_middling_models_only_the_one_that_goes_by_contrast_is_steered(trainer, scan, objective):
    model = shared(f"models/Dataset901_AbdomenCT/nnUNetTrainer{trainer}__nnUNetPlans__3d_fullres")
    scan = shared(f"data/abdomen-mr/imagesTr/chaos_{scan}_0000.nii.gz")
    account = dgtta.segment(scan, model=model, settings=dgtta.Settings(steps=0)).record.adaptation
    assert 0.28 < account.curve[0].score < 0.4
    assert account.recipe.objective == objective
