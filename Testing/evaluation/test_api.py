import csv
import json
import re
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from dgtta.cli import main
from dgtta.errors import Cancelled, DgttaError
from dgtta.evaluation.api import evaluate
from dgtta.evaluation.sources import find_cases, find_scan
from dgtta.imaging.terminology import make_label
from dgtta.imaging.volume import Volume
from dgtta.imaging.write import write_map, write_segmentation, write_structures
from dgtta.progress import Reporter

OURS = [make_label(6, "Liver"), make_label(1, "spleen")]


def organs(liver, spleen, shift=0):
    array = np.zeros((24, 12, 6), np.uint8)
    array[12 + shift : 16 + shift, 2:8, 1:5], array[2:5, 4:8, 2:4] = liver, spleen
    return Volume(array, np.diag([1.0, 1.0, 2.0, 1.0]))


@pytest.fixture
def dataset(tmp_path):
    folder = tmp_path / "dataset"
    for name in "abc":
        write_map(folder / "labelsTr" / f"{name}.nii.gz", organs(1, 2))
        write_map(folder / "imagesTr" / f"{name}_0000.nii.gz", organs(200, 90))
    (folder / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "liver": 1, "spleen": 2}}))
    return folder


@pytest.fixture
def results(tmp_path):
    """As `dgtta segment` leaves them, side files and all."""
    folder = tmp_path / "results"
    for shift, name in enumerate("abc"):
        found = organs(6, 1, shift).reoriented("SPL")
        write_segmentation(folder / f"{name}_0000.seg.nrrd", found, OURS)
        write_segmentation(folder / f"{name}_0000.before.seg.nrrd", organs(6, 0, 3), OURS)
        write_structures(folder / f"{name}_0000.structures", found, OURS)
        write_map(folder / f"{name}_0000.probabilities/Liver.nii.gz", organs(1, 0).with_array(organs(1, 0).array / 2))
        write_map(folder / f"{name}_0000.probabilities/spleen.nii.gz", organs(0, 0))
    return folder


def test_results_are_scored_against_an_nnunet_dataset(results, dataset):
    evaluation = evaluate(results, dataset)
    liver, spleen, _ = evaluation.summaries["dice"]
    assert (liver.structure, liver.values, spleen.mean) == ("liver", {"a": 1, "b": 0.75, "c": 0.5}, 1)
    assert evaluation.mean("dice") == 0.875
    assert evaluation.summaries["calibration_error"][0].mean == pytest.approx(0.5 * 96 / (22 * 12 * 6))
    assert evaluation.notes == ()


def test_the_command_compares_with_a_baseline_and_writes_csv(results, dataset, tmp_path):
    table = tmp_path / "scores.csv"
    run = CliRunner().invoke(main, ["evaluate", str(results), str(dataset / "labelsTr"), "--before", "--csv", table])
    assert re.search(r"Liver +3 +25.00 ± 0.00 +75.00 ± 25.00 +\+50.00 +0.12\n", run.output)
    row = list(csv.DictReader(table.read_text().splitlines()))[2]
    assert [row[key] for key in ("case", "structure", "dice", "hd95_mm", "baseline_dice")] == [
        *("b", "liver", "0.75", "1.0", "0.25")
    ]


def test_a_baseline_folder_must_cover_every_case(results, dataset):
    assert evaluate(results, dataset, baseline=dataset, metrics=["dice"]).summaries["dice"][-1].p == 1
    with pytest.raises(DgttaError, match="no label map for b"):
        evaluate(results, dataset, baseline=dataset / "labelsTr/a.nii.gz")


def test_unpaired_files_are_named_in_notes(results, dataset):
    (results / "c_0000.seg.nrrd").rename(results / "d.seg.nrrd")
    evaluation = evaluate(results, dataset)
    assert list(evaluation.scores) == ["a", "b"]
    assert [note.split(" are left out: ") for note in evaluation.notes] == [
        ["References without a prediction", "c."],
        ["Predictions without a reference", "d."],
    ]


def test_files_of_one_name_are_paired_by_their_subfolders(tmp_path):
    for side, name, shift in [
        ("ours", "x", 0),
        ("ours", "y", 2),
        ("theirs", "x", 0),
        ("theirs", "y", 2),
        ("theirs", "z", 1),
    ]:
        write_segmentation(tmp_path / side / name / "seg.nii", organs(6, 1, shift), OURS)
    assert evaluate(tmp_path / "ours", tmp_path / "theirs").summaries["dice"][-1].values == {"x/seg": 1, "y/seg": 1}


def test_a_structure_missed_in_one_case_keeps_its_name_against_unnamed_references(tmp_path):
    for name, spleen in (("a", 0), ("b", 1)):
        write_segmentation(tmp_path / "ours" / f"{name}.seg.nrrd", organs(6, spleen), OURS)
        write_map(tmp_path / "theirs" / f"{name}.nii", organs(6, 1))
    evaluation = evaluate(tmp_path / "ours", tmp_path / "theirs", structures=["Spleen"])
    assert [(s.structure, s.values) for s in evaluation.summaries["dice"][:-1]] == [("spleen", {"a": 0, "b": 1})]
    assert "matched by value" in evaluation.notes[0]


@pytest.mark.parametrize(
    "file, content",
    [
        ("x.json", {"structures": [{"name": "liver", "value": 6}, {"name": "spleen", "value": 1}]}),
        ("dataset.json", {"labels": {"0": "background", "6": "liver", "1": "spleen"}}),
        ("dataset.json", {"labels": {"liver": [6, 7], "spleen": "1"}}),
        ("model.json", {"labels": [{"name": "liver", "value": 6}, {"name": "spleen", "value": 1}]}),
    ],
)
def test_names_come_from_a_record_a_dataset_or_a_given_file(dataset, tmp_path, file, content):
    write_map(tmp_path / "x.nii", organs(6, 1))
    (tmp_path / file).write_text(json.dumps(content))
    given = tmp_path / file if file == "model.json" else None
    evaluation = evaluate(tmp_path / "x.nii", dataset / "labelsTr/a.nii.gz", labels=given)
    assert (evaluation.mean(), evaluation.notes) == (1, ())


def test_values_that_the_names_leave_out_are_pointed_out(dataset, tmp_path):
    write_segmentation(tmp_path / "a.nii", organs(6, 9), OURS)
    assert evaluate(tmp_path / "a.nii", dataset).notes[0].startswith("Some predicted values have no name")


def test_names_that_never_match_are_pointed_out(dataset, tmp_path):
    write_segmentation(tmp_path / "a.seg.nrrd", organs(1, 2), [make_label(1, "Segment_1"), make_label(2, "spleen")])
    evaluation = evaluate(tmp_path / "a.seg.nrrd", dataset)
    assert evaluation.mean() == 0.5
    assert evaluation.notes[0].startswith("No prediction holds liver")


@pytest.mark.parametrize(
    "options, message",
    [
        ({"metrics": ["jaccard"]}, "Choose from dice"),
        ({"tolerance": float("nan")}, "0 mm or more"),
        ({"structures": ["heart"]}, "nothing to score"),
        ({"before": True, "baseline": "."}, "only one baseline"),
        ({"report": "report.pdf"}, "does not end in .html"),
        ({"labels": "nowhere.json"}, "nowhere.json could not be read"),
        ({"images": "nowhere"}, "nowhere does not exist"),
    ],
)
def test_wrong_choices_are_refused(results, dataset, options, message):
    with pytest.raises(DgttaError, match=message):
        evaluate(results, dataset, **options)


def test_unusable_files_are_named(results, dataset):
    write_map(results / "b_0000.probabilities/Liver.nii.gz", organs(100, 0))
    with pytest.raises(DgttaError, match=r"Liver\.nii\.gz holds values outside 0 to 1"):
        evaluate(results, dataset)
    write_map(results / "a_0000.nii", organs(6, 1))
    with pytest.raises(DgttaError, match=r"Both .* could be the case a"):
        evaluate(results, dataset)
    with pytest.raises(DgttaError, match="No name in"):
        evaluate(results / "a_0000.structures", dataset)


def test_nothing_is_replaced_unasked_or_written_after_a_cancel(results, dataset, tmp_path):
    def cancel(progress):
        if progress.fraction > 0:
            raise Cancelled

    table = tmp_path / "scores.csv"
    table.write_text("mine")
    with pytest.raises(DgttaError, match="exists already"):
        evaluate(results, dataset, csv=table)
    with pytest.raises(Cancelled):
        evaluate(results, dataset, csv=table, overwrite=True, progress=cancel)
    assert table.read_text() == "mine"


def test_the_report_is_one_file_in_which_names_stay_text(results, dataset, tmp_path):
    pytest.importorskip("matplotlib")
    name = "<script>$x^$"
    (dataset / "dataset.json").write_text(json.dumps({"labels": {"liver": 1, name: 2}}))
    (dataset / "labelsTr/c.nii.gz").rename(dataset / "labelsTr/c&d.nii.gz")
    (results / "c_0000.seg.nrrd").rename(results / "c&d.seg.nrrd")
    (results / "c_0000.before.seg.nrrd").rename(results / "c&d.before.seg.nrrd")
    evaluate(results, dataset, before=True, metrics=["dice", "hd95"], report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.findall(r'src="(\w+)', page) == ["data"] * 5
    assert "Worst case by Dice: c&amp;d" in page and page.count("The scan was not found") == 1
    assert "<script" not in page.lower()


def test_overlays_put_the_patients_right_on_the_left_and_outline_errors():
    pytest.importorskip("matplotlib")
    from dgtta.evaluation.figures import overlays

    maps = {"Reference": organs(1, 0).reoriented("SAR"), "Prediction": organs(1, 0, shift=1)}
    reference, prediction = overlays(None, maps, [(255, 0, 0)]).axes[:2]
    assert np.flatnonzero(reference.images[0].get_array().any((0, 2))).tolist() == [8, 9, 10, 11]
    assert (len(reference.collections[0].get_segments()), len(prediction.collections[0].get_segments())) == (0, 28)


def test_scoring_imports_nothing_heavy(results, dataset):
    command = [sys.executable, "-X", "importtime", "-m", "dgtta", "evaluate", results, dataset]
    imported = set(
        re.findall(r"\| +([\w.]+)$", subprocess.run(command, capture_output=True, text=True, check=True).stderr, re.M)
    )
    assert "dgtta.evaluation.metrics" in imported
    assert imported.isdisjoint({"torch", "monai", "matplotlib", "SimpleITK", "scipy.ndimage", "scipy.stats"})


def test_a_reference_named_after_a_folder_is_paired_with_the_only_result_in_it(tmp_path):
    for name in ("a/study/2", "b/study/2", "b/study/3"):
        write_segmentation(tmp_path / f"ours/{name}.nii", organs(6, 1), OURS)
    for name in "ab":
        write_segmentation(tmp_path / f"theirs/{name}.nii", organs(6, 1), OURS)
    evaluation = evaluate(tmp_path / "ours", tmp_path / "theirs", structures="liver", metrics="dice")
    assert [summary.values for summary in evaluation.summaries["dice"]] == [{"a": 1}] * 2
    assert evaluation.notes[0] == "References without a prediction are left out: b."


def test_the_overlays_show_the_series_that_the_prediction_is_named_after(tmp_path):
    write_segmentation(tmp_path / "truth/case.nii.gz", organs(6, 1), OURS)
    write_segmentation(tmp_path / "results/case/t2.nii.gz", organs(6, 1, shift=1), OURS)
    for series in ("t1", "t2"):
        write_map(tmp_path / f"scans/case/{series}.nii.gz", organs(100, 50))
    (case,) = find_cases(tmp_path / "results", tmp_path / "truth", None, (), (), Reporter())
    assert find_scan(case, tmp_path / "scans") == tmp_path / "scans/case/t2.nii.gz"
