import json

import numpy as np
import pytest

from dgtta.evaluation.api import evaluate
from dgtta.imaging.read import read_volume
from dgtta.imaging.terminology import make_label
from dgtta.imaging.write import write_map, write_segmentation
from imaging.dicom_files import write_series

LABELS = [make_label(3, "spleen"), make_label(6, "liver")]
ENTRIES = [{"name": label.name, "value": label.value} for label in LABELS]


@pytest.fixture
def organs(tmp_path):
    """Makes label maps on a DICOM scan whose slices lie among the predictions."""
    write_series(tmp_path / "ours/scan", np.arange(288, dtype=np.int16).reshape(6, 4, 12), prefix="slice.")
    for path in (tmp_path / "ours/scan").iterdir():
        path.rename(f"{path}.dcm")
    scan = read_volume(tmp_path / "ours/scan")

    def make(liver=slice(6, 8), spleen=slice(3, 4)):
        array = np.zeros(scan.shape, np.uint8)
        array[:2, :2, liver], array[3:, 1:, spleen] = 6, 3
        return scan.with_array(array)

    return make


def dice(*arguments, **options):
    summaries = evaluate(*arguments, **options).summaries["dice"]
    return {summary.structure: summary.mean for summary in summaries[:-1]}


def test_a_folder_of_segs_is_scored_without_notes_and_yields_to_other_formats(organs, tmp_path):
    write_segmentation(tmp_path / "ours/a.dcm", organs(), LABELS)
    write_segmentation(tmp_path / "theirs/a.nii", organs(liver=slice(6, 12)), LABELS)
    assert dice(tmp_path / "ours", tmp_path / "theirs") == {"spleen": 1, "liver": 0.5}
    assert evaluate(tmp_path / "ours", tmp_path / "theirs").notes == ()
    write_segmentation(tmp_path / "ours/a.nii", organs(liver=slice(6, 12)), LABELS)
    assert dice(tmp_path / "ours", tmp_path / "theirs") == {"spleen": 1, "liver": 1}


@pytest.mark.parametrize("file", ["a.json", "model.json"])
def test_segment_numbers_become_the_models_values_again(organs, tmp_path, file):
    write_segmentation(tmp_path / "a.dcm", organs(), LABELS)
    write_map(tmp_path / "unnamed.nii", organs())
    (tmp_path / file).write_text(json.dumps({"structures": ENTRIES, "labels": ENTRIES}))
    given = tmp_path / file if file == "model.json" else None
    assert dice(tmp_path / "a.dcm", tmp_path / "unnamed.nii", labels=given) == {"spleen": 1, "liver": 1}


@pytest.mark.parametrize("ending", [".nii", ".dcm"])
@pytest.mark.parametrize(("liver", "expected"), [(slice(2, 8), 2 / 7), (slice(10, 12), 0), (slice(0), 0)])
def test_slices_that_a_reference_leaves_out_count_as_background(organs, tmp_path, ending, liver, expected):
    write_segmentation(tmp_path / "truth.dcm", organs(slice(6, 7), slice(0)), LABELS)
    write_segmentation(tmp_path / f"a{ending}", organs(liver, slice(0)), LABELS)
    assert dice(tmp_path / f"a{ending}", tmp_path / "truth.dcm") == {"liver": pytest.approx(expected)}
