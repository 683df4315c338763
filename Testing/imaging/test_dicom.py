import shutil

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid

from dgtta.errors import DgttaError
from dgtta.imaging.read import count_frames, read_volume
from dgtta.progress import Reporter
from imaging.dicom_files import along_z, frames_of, save, write_enhanced, write_series
from imaging.grids import VALUES, read_with_itk
from support import shared

AXIAL_RAS = [[-0.75, 0, 0, -10], [0, -1.5, 0, 20], [0, 0, 3, 0], [0, 0, 0, 1]]
CORONAL = (1, 0, 0, 0, 0, -1)
ALONG_Y = [(0, 2 * k, 0) for k in range(4)]


def read(path, **options):
    reporter = Reporter()
    return read_volume(path, reporter=reporter, **options), " ".join(reporter.notes)


def assert_plain(path, expected=VALUES, **options):
    scan, notes = read(path, **options)
    np.testing.assert_array_equal(scan.array, expected)
    np.testing.assert_allclose(scan.affine, AXIAL_RAS)
    assert not notes
    return scan


def ramp(heights):
    """Slices whose values are 100 times their height, plus a pattern."""
    return (VALUES[:, :, :1] + np.rint(100 * np.array(heights))).astype(np.int16)


def test_shuffled_slices_among_strays_from_the_folder_one_file_or_a_folder_above(tmp_path):
    folder = tmp_path / "Müller 患者" / "DICOM"
    paths = write_series(folder, VALUES, SpacingBetweenSlices=-5, SliceLocation=0)
    (folder / "notes.txt").write_text("x")
    (folder / "._0").write_bytes(paths[0].read_bytes()[:200])
    save(folder / "screenshot.DCM", VALUES[0], SeriesNumber=99, SOPClassUID=uid.SecondaryCaptureImageStorage)
    save(folder / "report", VALUES[0], SeriesNumber=98, SOPClassUID=uid.BasicTextSRStorage, Rows=..., PixelData=...)
    write_series(folder, VALUES[:, :, :1], prefix="scout", orientation=CORONAL)
    for path in (folder, paths[2], tmp_path):
        scan = assert_plain(path)
        assert (scan.modality, scan.array.dtype) == ("CT", np.int16)


def test_one_file_by_a_relative_name(tmp_path, monkeypatch):
    name = write_series(tmp_path / ".hidden", VALUES)[0].name
    monkeypatch.chdir(tmp_path / ".hidden")
    for path in (name, ".", f"../.hidden/{name}"):
        assert_plain(path)


@pytest.mark.parametrize("orientation", [CORONAL, (0, 1, 0, 0, 0, -1), (1, 0, 0, 0, -1, 0), (0.6, 0.8, 0, 0, 0, 1)])
def test_other_orientations_agree_with_itk(tmp_path, orientation):
    positions = np.outer(range(4), 2.5 * np.cross(orientation[:3], orientation[3:])) + np.array([5, 6, 7])
    array, affine = read_with_itk(write_series(tmp_path, VALUES, positions, orientation=orientation))
    scan, _ = read(tmp_path)
    np.testing.assert_array_equal(scan.array, array)
    np.testing.assert_allclose(scan.affine, affine, atol=1e-6)


def test_gantry_tilt_gives_a_sheared_grid_through_the_slices_own_positions(tmp_path):
    write_series(tmp_path, VALUES, orientation=(1, 0, 0, 0, 0.96, -0.28))
    scan, notes = read(tmp_path)
    np.testing.assert_array_equal(scan.array, VALUES)
    np.testing.assert_allclose(scan.affine[:3, 1:3].T, [[0, -1.44, -0.42], [0, 0, 3]])
    assert "tilted by 16.3 degrees" in notes


def test_rounded_positions_and_directions_are_no_unevenness(tmp_path):
    heights = np.round(np.arange(12) * 0.625, 1)
    write_series(
        tmp_path,
        ramp(heights),
        along_z(heights),
        each=lambda k: {"ImageOrientationPatient": [1, 0, 0, 0, 1, k % 2 * 1e-4]},
    )
    scan, notes = read(tmp_path)
    np.testing.assert_array_equal(scan.array, ramp(heights))
    assert scan.spacing[2] == pytest.approx(0.625, abs=0.005)
    assert not notes


@pytest.mark.parametrize(
    ("heights", "step", "where"),
    [
        ([0, 3, 9, 12], 3, "6 mm between slices 2 and 3 of 4"),
        ([0, 2.5, 5, 10, 15, 20], 2.5, "5 mm between slices 3 and 4 of 6"),
        ([0, 2, 4, 7, 10], 2, "3 mm between slices 3 and 4 of 5"),
    ],
)
def test_missing_and_uneven_slices_are_interpolated_by_position(tmp_path, heights, step, where):
    write_series(tmp_path, ramp(heights), along_z(heights))
    scan, notes = read(tmp_path)
    np.testing.assert_array_equal(scan.array, ramp(np.arange(0, heights[-1] + 1, step)))
    assert scan.spacing[2] == step
    assert where in notes


@given(st.lists(st.floats(0.5, 5), min_size=1, max_size=5))
def test_every_slice_of_any_stack_keeps_its_height(tmp_path_factory, gaps):
    heights, folder = np.cumsum([0, *gaps]), tmp_path_factory.mktemp("series")
    write_series(folder, ramp(heights), along_z(heights))
    scan, _ = read(folder)
    grid = scan.affine[2, 3] + scan.affine[2, 2] * np.arange(scan.shape[2])
    np.testing.assert_allclose(scan.array[0, 0] / 100, grid, atol=0.26)
    assert grid[-1] == pytest.approx(heights[-1], abs=1e-4)


@pytest.mark.parametrize(
    ("positions", "message"),
    [
        (along_z([0, 3, 103, 106]), "gap of 100 mm between slices 2 and 3"),
        ([(0, 0, 0), (0, 0, 3), (9, 0, 6), (0, 0, 9)], "9.0 mm to the side"),
        (along_z([0, 3, 3, 6]), "different images at the same position"),
        (along_z([0]), "single slice"),
        (along_z([0, 2000, 4000]), "spans"),
    ],
)
def test_slices_that_form_no_volume_are_refused(tmp_path, positions, message):
    write_series(tmp_path, VALUES, positions)
    with pytest.raises(DgttaError, match=message):
        read(tmp_path)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"ImagePositionPatient": ...}, "position, orientation or pixel spacing is missing"),
        ({"PixelSpacing": None}, "position, orientation or pixel spacing is missing"),
        ({"PixelSpacing": [0, 0]}, "position, orientation or pixel spacing is missing"),
        ({"SamplesPerPixel": 3}, "colour"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "MOSAIC"]}, "mosaic"),
        ({"Rows": 60000, "Columns": 60000}, "more than the limit"),
        ({"Modality": "RTDOSE"}, "only objects of the kind RTDOSE"),
    ],
)
def test_headers_that_are_refused(tmp_path, attributes, message):
    write_series(tmp_path, VALUES, **attributes)
    with pytest.raises(DgttaError, match=message):
        read(tmp_path)


@pytest.mark.parametrize("kept", [140, 400, -80, -10])
def test_a_cut_off_slice_is_named(tmp_path, kept):
    last = write_series(tmp_path, VALUES, prefix="slice")[-1]
    last.write_bytes(last.read_bytes()[:kept])
    with pytest.raises(DgttaError, match=f"{last.name} is cut off"):
        read(tmp_path)


def test_empty_files_among_the_slices_are_counted(tmp_path):
    write_series(tmp_path, VALUES)
    (tmp_path / "4").touch()
    (tmp_path / "5.dcm").touch()
    assert "2 files beside the slices are empty" in read(tmp_path)[1]


def test_copies_of_slices_are_dropped(tmp_path):
    for path in write_series(tmp_path, VALUES)[:2]:
        shutil.copy(path, f"{path} (copy).dcm")
    scan, notes = read(tmp_path)
    np.testing.assert_array_equal(scan.array, VALUES)
    assert "2 DICOM slices are there twice" in notes


def test_several_series_are_listed_and_picked(tmp_path):
    write_series(tmp_path, VALUES, prefix="a", SeriesNumber=2, SeriesDescription="native")
    paths = write_series(tmp_path, VALUES + 1, prefix="b", SeriesNumber=10, SeriesDescription="venous")
    with pytest.raises(DgttaError) as refusal:
        read(tmp_path)
    assert refusal.value.cause.endswith(":\n  2: CT 'native', axial, 6 x 5 x 4\n  10: CT 'venous', axial, 6 x 5 x 4\n")
    assert "--series" in refusal.value.remedy
    for series in ("10", "venous", "1.2.5.10"):
        assert_plain(tmp_path, VALUES + 1, series=series)
    assert_plain(paths[0], VALUES + 1)
    with pytest.raises(DgttaError, match="no series '3'"):
        read(tmp_path, series="3")


def test_overlapping_acquisitions_in_one_series_are_told_apart(tmp_path):
    write_series(tmp_path, VALUES + 1, along_z([6, 9, 12, 15]), prefix="b", AcquisitionNumber=2)
    write_series(tmp_path, VALUES, prefix="a", AcquisitionNumber=1)
    with pytest.raises(DgttaError, match="holds 2 series"):
        read(tmp_path)
    assert_plain(tmp_path, series="1.1")


def test_anonymised_series_keep_their_geometry_and_stay_apart(tmp_path):
    blank = {"SeriesInstanceUID": "", "SeriesNumber": 0, "PatientName": ...}
    first = write_series(tmp_path, VALUES, prefix="a", SeriesTime="1200", **blank)[0]
    write_series(tmp_path, VALUES + 1, along_z([1, 4, 7, 10]), prefix="b", SeriesTime="1300", **blank)
    assert_plain(first)
    assert_plain(tmp_path, series="0.1")


@pytest.mark.parametrize("keyword", ["TemporalPositionIdentifier", "EchoTime", "TriggerTime", "AcquisitionNumber"])
def test_repeated_positions_are_frames_in_order(tmp_path, keyword):
    for frame, prefix in enumerate("cab"):
        write_series(tmp_path, VALUES + frame, prefix=prefix, **{keyword: 9 + frame})
    assert count_frames(tmp_path) == 3
    for frame in range(3):
        assert_plain(tmp_path, VALUES + frame, frame=frame)
    with pytest.raises(DgttaError, match="4D series of 3 frames"):
        read(tmp_path)


def test_enhanced_frames_are_sorted_by_stack_time_and_position(tmp_path):
    heights = along_z([0, 3, 6, 9])
    frames = (
        frames_of(VALUES, heights) + frames_of(VALUES + 1, heights, time=2) + frames_of(-VALUES, ALONG_Y, CORONAL, 2)
    )
    path = write_enhanced(tmp_path / "mr.dcm", frames)
    with pytest.raises(DgttaError, match=r"1\.1: MR '', axial.*\n.*1\.2: MR '', coronal"):
        read(path)
    assert count_frames(path, series="1.1") == 2
    assert_plain(path, 2 * (VALUES + 1), series="1.1", frame=1)
    np.testing.assert_array_equal(read(tmp_path, series="1.2")[0].array, -2 * VALUES)


def test_each_slice_has_its_own_rescale(tmp_path):
    slopes, intercepts = [1, 1, 0.5, 2], [0, -1024, 3, 0.25]
    write_series(tmp_path, VALUES, each=lambda k: {"RescaleSlope": slopes[k], "RescaleIntercept": intercepts[k]})
    assert assert_plain(tmp_path, VALUES * slopes + intercepts).array.dtype == np.float32


def test_values_beyond_int16_do_not_wrap(tmp_path):
    values = VALUES.astype(np.uint16) + np.uint16([0, 0, 60000, 0])
    write_series(tmp_path, values, RescaleIntercept=-1024)
    assert_plain(tmp_path, values.astype(int) - 1024)


@pytest.mark.parametrize(("stored", "declared", "expected"), [(-2000, 63536, -1024), (4000, 4000, -1024), (0, 0, 0)])
def test_declared_padding_becomes_air_unless_it_is_a_tissues_value(tmp_path, stored, declared, expected):
    values = VALUES.copy()
    values[0] = stored
    for path in write_series(tmp_path, values):
        dataset = pydicom.dcmread(path)
        dataset.add_new("PixelPaddingValue", "US", declared)
        dataset.save_as(path)
    values[0] = expected
    assert_plain(tmp_path, values)


@pytest.mark.parametrize("syntax", [uid.RLELossless, uid.JPEG2000Lossless, uid.JPEGLSLossless])
def test_compressed_slices(tmp_path, syntax):
    values = np.tile(VALUES, (8, 8, 1))
    for path in write_series(tmp_path, values):
        dataset = pydicom.dcmread(path)
        dataset.compress(syntax)
        dataset.save_as(path)
    assert_plain(tmp_path, values)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(DgttaError, match="cut off or damaged"):
        read(tmp_path)


def test_a_compression_that_cannot_be_decoded_is_named(tmp_path):
    for path in write_series(tmp_path, VALUES):
        dataset = pydicom.dcmread(path)
        dataset.compress(uid.RLELossless)
        dataset.file_meta.TransferSyntaxUID = uid.JPEGLosslessSV1
        dataset.save_as(path)
    with pytest.raises(DgttaError, match=r"compressed as JPEG Lossless.*pip install"):
        read(tmp_path)


def test_old_files_without_a_preamble(tmp_path):
    for path in write_series(tmp_path, VALUES):
        dataset = pydicom.dcmread(path)
        dataset.preamble, dataset.file_meta = None, pydicom.dataset.FileMetaDataset()
        dataset.save_as(path, implicit_vr=True, little_endian=True)
    assert_plain(tmp_path)


@pytest.mark.parametrize("name", ["ct-dicom-series", "dcmqi/ct-3slice"])
def test_real_series_agree_with_itk(name):
    folder = shared(f"data/ordinary-files/{name}")
    scan, notes = read(folder)
    paths = sorted(folder.iterdir(), key=lambda path: pydicom.dcmread(path).ImagePositionPatient[2])
    array, affine = read_with_itk(paths)
    np.testing.assert_array_equal(scan.array, array.clip(-1024))
    np.testing.assert_allclose(scan.affine, affine, atol=1e-4)
    assert not notes


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
@pytest.mark.parametrize("kind", [np.int16, np.uint16])
@pytest.mark.parametrize("bits", [12, 16])
def test_plain_files_are_parsed_once_and_give_pydicoms_values(tmp_path, monkeypatch, syntax, kind, bits):
    noise = np.random.default_rng(0).integers(0, 2**16, VALUES.shape).astype(kind)
    paths = write_series(tmp_path, noise, Modality="MR", BitsStored=bits, HighBit=bits - 1)
    for path in paths:
        dataset = pydicom.dcmread(path)
        dataset.file_meta.TransferSyntaxUID = syntax
        if path == paths[0]:
            dataset.DataSetTrailingPadding = bytes(10)
        dataset.save_as(path)
    expected = np.stack([pydicom.dcmread(path).pixel_array for path in paths]).T
    parsed, dcmread = [], pydicom.dcmread
    monkeypatch.setattr(pydicom, "dcmread", lambda path, **options: parsed.append(path) or dcmread(path, **options))
    assert assert_plain(tmp_path, expected).array.dtype == kind
    assert sorted(parsed) == sorted([*paths, paths[0]])
