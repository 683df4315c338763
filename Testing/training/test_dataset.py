import json

import nibabel
import numpy as np
import pytest

from dgtta.errors import DgttaError
from dgtta.imaging.terminology import make_label
from dgtta.imaging.volume import Volume
from dgtta.imaging.write import write_segmentation
from dgtta.progress import Reporter
from dgtta.training.api import train
from dgtta.training.dataset import find_dataset
from dgtta.training.faults import DatasetError
from dgtta.training.scheme import IGNORED, make_scheme
from dgtta.training.settings import Look, Synthesis, read_settings
from dgtta.training.survey import survey
from training.phantoms import AFFINE, LABELS, phantom, save, tiny

IMAGE, LABEL_MAP = phantom()


def check(folder, channel=None, reporter=None):
    return survey(find_dataset(folder, channel=channel), tiny(), reporter or Reporter())


def names(found):
    return {label.name: label.value for label in found.scheme.labels}


def test_an_nnunet_dataset_gives_its_names_and_values(dataset):
    assert {"background": 0} | names(check(dataset)) == LABELS


def test_a_decathlon_dataset_needs_a_channel_and_skips_hidden_files(tmp_path):
    save(tmp_path / "imagesTr/a_1.nii.gz", np.stack([0 * IMAGE, IMAGE], -1))
    save(tmp_path / "labelsTr/a_1.nii.gz", LABEL_MAP)
    (tmp_path / "imagesTr/._a_1.nii.gz").write_bytes(b"resource fork")
    content = {"modality": {"0": "T2", "1": "ADC"}, "labels": {str(value): name for name, value in LABELS.items()}}
    (tmp_path / "dataset.json").write_text(json.dumps(content))
    with pytest.raises(DgttaError, match=r"0 \(T2\), 1 \(ADC\).*--channel"):
        check(tmp_path)
    with pytest.raises(DatasetError, match=r"a_1.* is blank"):
        check(tmp_path, channel=0)
    assert names(check(tmp_path, channel=1))["kidney_left"] == 5


def test_plain_folders_name_their_labels_by_value(tmp_path):
    save(tmp_path / "images/a.nii.gz", IMAGE)
    save(tmp_path / "labels/a.nii", LABEL_MAP)
    assert names(check(tmp_path)) == {"label_1": 1, "label_2": 2, "label_5": 5}


def test_segments_are_matched_by_name_whatever_their_order_in_each_file(tmp_path):
    for case, order in (("a", ("Left kidney", "Right kidney")), ("b", ("Right kidney", "Left kidney"))):
        save(tmp_path / f"images/{case}.nii.gz", IMAGE)
        labels = [make_label(value, name) for value, name in enumerate(order, 1)]
        write_segmentation(tmp_path / f"labels/{case}.seg.nrrd", Volume(LABEL_MAP % 5, AFFINE), labels)
    found = check(tmp_path)
    a, b = (found.scheme.lookup(case.named) for case in found.cases)
    assert len(found.scheme.labels) == 2
    assert (a[1], a[2]) == (b[2], b[1]) == (1, 2)


def test_float_labels_rounded_geometry_and_another_axis_order_are_fine(dataset):
    save(dataset / "labelsTr/case0.nii.gz", LABEL_MAP * np.float32(0.99998), AFFINE + 1e-4 * np.eye(4, k=3))
    path = dataset / "labelsTr/case1.nii.gz"
    nibabel.save(nibabel.load(path).as_reoriented(np.array([[2, -1], [0, 1], [1, -1]])), path)
    assert [case.values for case in check(dataset).cases] == [(1, 2, 5)] * 3


def test_every_fault_comes_in_one_table_before_anything_is_written(dataset, tmp_path):
    faulty = {
        "cropped": (LABEL_MAP[1:], AFFINE),
        "fraction": (LABEL_MAP * np.float32(0.5), AFFINE),
        "moved": (LABEL_MAP, AFFINE + 3 * np.eye(4, k=3)),
        "scaled": (LABEL_MAP, AFFINE * [1, 1, 1.25, 1]),
        "stray": (np.where(LABEL_MAP == 1, 9, LABEL_MAP).astype(np.float32), AFFINE),
    }
    for name, (array, affine) in faulty.items():
        save(dataset / f"imagesTr/{name}_0000.nii.gz", IMAGE)
        save(dataset / f"labelsTr/{name}.nii.gz", array, affine)
    (dataset / "imagesTr/case0_0000.nii.gz").write_bytes(b"damaged")
    (dataset / "imagesTr/case1_0000.nii.gz").unlink()
    (dataset / "labelsTr/case2.nii.gz").unlink()
    with pytest.raises(DatasetError, match=r"8 faults(?s:.*)case +expected +found +remedy") as caught:
        train(dataset, tmp_path / "model", settings=tiny())
    found = {fault.case: fault.found for fault in caught.value.faults}
    assert set(found) == {*faulty, "case0", "case1", "case2_0000"}
    assert found["cropped"] == "19 x 18 x 16 voxels"
    assert found["scaled"] == "spacing 4 x 4 x 5 mm"
    assert found["moved"] == "labels up to 3 mm away"
    assert found["stray"] == "9"
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_a_label_that_no_case_holds_is_noted(dataset):
    (dataset / "dataset.json").write_text(json.dumps({"labels": LABELS | {"spleen": 7}}))
    check(dataset, reporter=(reporter := Reporter()))
    assert "No case holds spleen" in reporter.notes[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "could not be read"),
        ('{"labels": {"whole": [1, 2, 5], "core": [2, 5]}}', r"unlike \[2, 5\]"),
        ('{"labels": {"liver": 70000}}', r"unlike \[70000\]"),
        ('{"labels": {"Left kidney": 1, "kidney_left": 2}}', "distinct names"),
    ],
)
def test_a_wrong_dataset_json_is_refused(dataset, content, message):
    (dataset / "dataset.json").write_text(content)
    with pytest.raises(DgttaError, match=message):
        check(dataset)


def test_empty_folders_and_scans_given_as_labels_are_refused(tmp_path):
    with pytest.raises(DgttaError, match="no label maps"):
        check(tmp_path)
    save(tmp_path / "a.nii.gz", 0 * LABEL_MAP)
    with pytest.raises(DgttaError, match="Every label map is empty"):
        check(tmp_path)
    save(tmp_path / "a.nii.gz", np.arange(1000, dtype=np.int16).reshape(10, 10, 10))
    with pytest.raises(DgttaError, match="as scans would"):
        check(tmp_path)


def test_merged_values_share_a_class_and_may_keep_their_own_look():
    declared = {"background": (0, 9), "kidney": (2, 5), "liver": 7, "ignore": 8}
    scheme = make_scheme(declared, Synthesis(looks={"cyst": Look(values=(5,))}))
    classes = {value: scheme.classes[tissue] for value, tissue in scheme.by_value.items()}
    assert classes == {0: 0, 9: 0, 2: 1, 5: 1, 7: 2, 8: IGNORED}
    assert scheme.outputs == (0, 1, 2)
    assert scheme.tissues[scheme.by_value[5]] == "cyst"


def test_files_saved_by_notepad_are_read_and_labels_can_go_to_the_background(dataset):
    labels = {"background": [0, 2, 5], "liver": 1}
    (dataset / "dataset.json").write_text(json.dumps({"labels": labels}), "utf-8-sig")
    (dataset / "settings.toml").write_text("steps = 3\r\n", "utf-8-sig")
    assert names(check(dataset)) == {"liver": 1}
    assert read_settings(dataset / "settings.toml").steps == 3


def test_training_without_scans_says_so(dataset, tmp_path):
    (dataset / "imagesTr").rename(dataset / "scans")
    reports = []
    train(dataset, tmp_path / "model", settings=tiny(steps=1), progress=reports.append)
    assert any(report.note.startswith("No scans were found") for report in reports if report.note)
