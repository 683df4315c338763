import errno

import nibabel
import numpy as np
import pytest
from msgspec import structs

import dgtta
from dgtta import DgttaError, Settings, outputs
from dgtta.imaging.read import read_label_map
from dgtta.imaging.write import write_map
from imaging.dicom_files import write_series
from imaging.grids import VALUES
from support import phantom, tiny_model

QUICK = Settings(adapt="paper", steps=1, patches=1, members=1, rate=1e-2, device="cpu")


@pytest.fixture
def cases(tmp_path):
    for seed, name in enumerate(["a/t1.nii.gz", "b/t1.nii.gz", "c.nrrd"]):
        write_map(tmp_path / "in" / name, phantom(seed=seed))
    return dgtta.find_cases([tmp_path / "in"], tmp_path / "out")


def statuses(cases, settings=QUICK, **more):
    return [report.status for report in dgtta.segment_cases(cases, model=tiny_model(), settings=settings, **more)]


def test_each_scan_gets_what_it_would_get_alone(cases, tmp_path):
    assert [case.output.relative_to(tmp_path / "out").as_posix() for case in cases] == [
        "a/t1.nii.gz",
        "b/t1.nii.gz",
        "c.nii.gz",
    ]
    assert statuses(cases) == ["done"] * 3
    for case in cases:
        alone = dgtta.segment(case.scan, model=tiny_model(), settings=QUICK).segmentation.array
        assert np.array_equal(read_label_map(case.output)[0].array, alone)


def test_finished_cases_are_skipped_and_a_half_landed_one_is_redone(cases):
    statuses(cases)
    cases[1].output.unlink()
    abandoned = cases[1].output.with_name(".t1.nii.gz.partial-abc")
    abandoned.mkdir()
    assert statuses(cases) == ["skipped", "done", "skipped"]
    assert not abandoned.exists()


def test_results_of_other_settings_are_neither_skipped_nor_replaced(cases):
    statuses(cases)
    assert statuses(cases, Settings(adapt="off")) == ["failed"] * 3
    (report,) = dgtta.segment_cases(cases[:1], model=tiny_model(seed=1), settings=structs.replace(QUICK, seed=1))
    assert "differed in: model, seed." in report.error
    assert statuses(cases, Settings(adapt="off"), overwrite=True) == ["done"] * 3


def test_another_scan_of_the_same_name_is_not_taken_as_finished(cases):
    statuses(cases)
    write_map(cases[0].scan, phantom(seed=9))
    assert statuses(cases) == ["failed", "skipped", "skipped"]


def test_a_bad_scan_does_not_stop_the_rest(cases):
    cases[0].scan.write_bytes(cases[0].scan.read_bytes()[:900])
    reports = dgtta.segment_cases(cases, model=tiny_model(), settings=QUICK)
    assert [report.status for report in reports] == ["failed", "done", "done"]
    assert str(cases[0].scan) in reports[0].error


def test_a_full_disk_loses_no_finished_result(cases, monkeypatch):
    statuses(cases)
    finished = [case.output.read_bytes() for case in cases]

    def fill(path, *_, **__):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(outputs, "write_segmentation", fill)
    reports = dgtta.segment_cases(cases, model=tiny_model(seed=1), settings=QUICK, overwrite=True)
    assert all("No space left" in report.error for report in reports)
    assert [case.output.read_bytes() for case in cases] == finished
    assert not list(cases[2].output.parent.rglob(".*"))


def test_scans_of_one_name_are_refused_before_any_work(cases, tmp_path):
    with pytest.raises(DgttaError, match="More than one scan"):
        dgtta.find_cases([cases[0].scan, cases[1].scan], tmp_path / "out")


def test_results_inside_the_input_folder_are_not_taken_for_scans(cases, tmp_path):
    inside = dgtta.find_cases([tmp_path / "in"], tmp_path / "in/results")
    statuses(inside)
    assert dgtta.find_cases([tmp_path / "in"], tmp_path / "in/results") == inside


def test_a_4d_scan_is_segmented_frame_by_frame(tmp_path):
    frames = [phantom(seed=seed) for seed in range(2)]
    nibabel.Nifti1Image(np.stack([frame.array for frame in frames], -1), frames[0].affine).to_filename(
        tmp_path / "s.nii"
    )
    cases = dgtta.find_cases([tmp_path / "s.nii"], tmp_path / "out")
    assert statuses(cases) == ["done", "done"]
    expected = dgtta.segment(frames[1], model=tiny_model(), settings=QUICK).segmentation.array
    assert np.array_equal(read_label_map(tmp_path / "out/s_frame001.nii.gz")[0].array, expected)


@pytest.mark.parametrize("norm", ["instance", "batch"])
def test_adapting_once_gives_a_model_that_can_be_saved(cases, tmp_path, norm):
    model = tiny_model(norm=norm)
    dgtta.save_model(dgtta.adapt_model(cases, name="ours", model=model, settings=QUICK), tmp_path / "ours")
    assert dgtta.load_model(tmp_path / "ours").fingerprint != model.fingerprint
    once = dgtta.adapt_model(cases[:1], name="one", model=model, settings=QUICK)
    direct = dgtta.segment(cases[0].scan, model=model, settings=QUICK).segmentation.array
    assert np.array_equal(
        dgtta.segment(cases[0].scan, model=once, settings=Settings(adapt="off", device="cpu")).segmentation.array,
        direct,
    )


def test_a_pacs_export_gives_no_localisers_and_only_the_wanted_series(tmp_path):
    def found(**settings):
        cases = dgtta.find_cases(str(tmp_path), tmp_path / "out", ending="seg.nrrd", settings=Settings(**settings))
        return [case.output.relative_to(tmp_path / "out").as_posix() for case in cases]

    write_series(tmp_path / "scout", VALUES, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    write_series(tmp_path / "t1", VALUES, SeriesNumber=2, SeriesDescription="T1")
    write_series(tmp_path / "t2", VALUES, SeriesNumber=3)
    write_series(tmp_path / "without", VALUES, SeriesNumber=3, StudyInstanceUID="1.2.9")
    assert found() == ["t1.seg.nrrd", "t2.seg.nrrd", "without.seg.nrrd"]
    assert found(series="T1") == ["t1.seg.nrrd", "without.seg.nrrd"]


def test_a_list_of_series_takes_one_line_of_the_summary(tmp_path):
    for number in (1, 2):
        write_series(tmp_path / "in", VALUES, prefix=f"{number}-", SeriesNumber=number)
    (report,) = dgtta.segment_cases(dgtta.find_cases(tmp_path / "in", tmp_path / "out"), model=tiny_model())
    assert "holds 2 series: 1: CT" in report.row()["message"]
