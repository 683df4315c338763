"""The slices in DICOM files, classic or enhanced multi-frame: where each lies, and its values."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.dataset import Dataset

from dgtta.errors import DgttaError
from dgtta.imaging import endings, stored
from dgtta.imaging.values import AIR_HU

_NOT_SCANS = {"SEG", "RTDOSE", "RTIMAGE"}
_TISSUE_HU = (-900, 3000)
_PIXEL_DATA_HEADS = {
    pydicom.uid.ImplicitVRLittleEndian: b"\xe0\x7f\x10\0",
    pydicom.uid.ExplicitVRLittleEndian: b"\xe0\x7f\x10\0OW\0\0",
}
_ORDER = (
    *("EchoTime", "EffectiveEchoTime", "TemporalPositionIdentifier", "TemporalPositionIndex", "TriggerTime"),
    *("NominalCardiacTriggerDelayTime", "DiffusionBValue", "AcquisitionNumber", "InstanceNumber"),
)


@dataclass(frozen=True, eq=False)
class Slice:
    """One image plane. Positions and directions are in DICOM's LPS millimetres.

    Attributes:
        header: Its file's, without the pixels.
        frame: Its index in a multi-frame file, else None.
        steps: (2, 3): the way to the next column and to the next row.
        stack: Equal for slices that may belong to one volume, geometry aside.
        order: Sorts the slices that share a position into frames: by kind, echo, time and number.
    """

    path: Path
    header: Dataset
    frame: int | None
    position: np.ndarray
    steps: np.ndarray
    slope: float
    intercept: float
    stack: tuple[str, ...]
    order: tuple[Any, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return self.header.Columns, self.header.Rows

    @property
    def is_localiser(self) -> bool:
        return "LOCALIZER" in str(self.header.get("ImageType"))


@contextmanager
def quietly() -> Iterator[None]:
    """Silence pydicom's remarks on malformed values. They quote the values, which may identify the patient."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pydicom|highdicom")
        yield


def read_dataset(path: Path, *, pixels: bool = False) -> Dataset:
    with stored.reading(path):
        dataset = pydicom.dcmread(path, stop_before_pixels=not pixels, force=True)
    # Files from before the file format had a preamble use the default transfer syntax.
    dataset.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
    return dataset


def is_image(path: Path) -> bool:
    """Whether a DICOM file is, or before it was damaged may have been, part of a scan other than a localiser."""
    try:
        with quietly():
            return any(not plane.is_localiser for plane in read_slices(path))
    except DgttaError:
        return True


def is_segmentation(path: Path) -> bool:
    with quietly():
        return endings.is_dicom(path) and read_dataset(path).get("Modality") == "SEG"


def read_slices(path: Path) -> list[Slice]:
    """The planes of a file that have a place in the patient: none for a report, a screenshot or a segmentation."""
    header = read_dataset(path)
    with stored.reading(path):
        if "Rows" not in header:
            kind = header.file_meta.get("MediaStorageSOPClassUID")
            if len(header) == 0 or (kind and "Image Storage" in kind.name):
                raise EOFError("the header ends early")
            return []
        if header.get("Modality") in _NOT_SCANS:
            return []
        if "PerFrameFunctionalGroupsSequence" not in header:
            planes = [_slice(path, header, None, {})] if int(header.get("NumberOfFrames") or 1) == 1 else []
        else:
            shared = _attributes(header.get("SharedFunctionalGroupsSequence", [])[:1])
            groups = header.PerFrameFunctionalGroupsSequence
            planes = [_slice(path, header, index, shared | _attributes([own])) for index, own in enumerate(groups)]
    return [plane for plane in planes if plane]


def decode(slices: Sequence[Slice]) -> list[np.ndarray]:
    """The real values of slices from one file, each indexed (row, column)."""
    path = slices[0].path
    with stored.reading(path):
        if (plain := _plain_pixels(slices[0])) is not None:
            return [_real_values(plain, slices[0])]
    dataset = read_dataset(path, pixels=True)
    stored.check_voxel_count(path, (*slices[0].shape, int(dataset.get("NumberOfFrames") or 1)))
    syntax = dataset.file_meta.TransferSyntaxUID
    with stored.reading(path):
        if not any(f"{kind}PixelData" in dataset for kind in ("", "Float", "DoubleFloat")):
            raise EOFError("the pixels end early")
        try:
            pixels = dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns)
        except (RuntimeError, NotImplementedError) as error:
            raise DgttaError(
                f"{path} is compressed as {syntax.name}, and is damaged or no installed package decodes it.",
                "For JPEG and JPEG Lossless: pip install pylibjpeg pylibjpeg-libjpeg",
            ) from error
        return [_real_values(pixels[plane.frame or 0], plane) for plane in slices]


def _plain_pixels(plane: Slice) -> np.ndarray | None:
    """The pixels of the usual file, which ends in one uncompressed 16-bit plane, without parsing its header again."""
    header, (columns, rows) = plane.header, plane.shape
    head, bits = _PIXEL_DATA_HEADS.get(header.file_meta.TransferSyntaxUID), header.get("BitsStored")
    kind = {0: "<u2", 1: "<i2"}.get(header.get("PixelRepresentation"))
    if not (head and kind and bits in range(1, 17) and plane.frame is None and header.get("BitsAllocated") == 16):
        return None
    size = 2 * rows * columns
    with plane.path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - size - len(head) - 4, 0))
        if file.read(len(head)) != head or int.from_bytes(file.read(4), "little") != size:
            return None
        pixels = np.frombuffer(file.read(size), kind).reshape(rows, columns)
    return pixels if bits == 16 else (pixels << 16 - bits) >> 16 - bits  # The unused bits may hold anything.


def _attributes(groups: Sequence[Dataset]) -> dict[str, Any]:
    """The standard attributes of a frame's functional groups, under the names that classic files use."""
    macros = [macro for group in groups for macro in group if macro.VR == "SQ" and not macro.is_private]
    return {element.keyword: element.value for macro in macros for item in macro.value[:1] for element in item}


def _slice(path: Path, header: Dataset, frame: int | None, own: dict[str, Any]) -> Slice | None:
    def get(keyword: str) -> Any:
        return own[keyword] if keyword in own else header.get(keyword)

    position, directions, spacing = map(get, ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"))
    if not (position and directions and spacing):
        return None
    # PixelSpacing gives the distance between rows first; the directions begin with the one along a row.
    steps = np.array(directions, float).reshape(2, 3) * [[float(spacing[1])], [float(spacing[0])]]
    if not np.linalg.norm(np.cross(*steps)) > 0:
        return None
    # Where anonymising emptied the UID, what is left of the series' identity has to tell it from others.
    names = ["SeriesInstanceUID", "StackID"]
    if not get("SeriesInstanceUID"):
        names += ["SeriesNumber", "SeriesDescription", "SeriesDate", "SeriesTime", "FrameOfReferenceUID", "Modality"]
    order = (str(get("FrameType") or get("ImageType")), *(float(get(name) or 0) for name in _ORDER), frame or 0)
    slope, intercept = float(get("RescaleSlope") or 1), float(get("RescaleIntercept") or 0)
    stack = tuple(str(get(name)) for name in names)
    return Slice(path, header, frame, np.array(position, float).reshape(3), steps, slope, intercept, stack, order)


def _real_values(pixels: np.ndarray, plane: Slice) -> np.ndarray:
    """Rescaled, with CT padding as air. Whole numbers stay int16 where they fit."""
    padding = _padding(pixels, plane)
    if padding is None and (plane.slope, plane.intercept) == (1, 0):
        return pixels
    whole = pixels.dtype.itemsize <= 2 and plane.slope == 1 and plane.intercept.is_integer()
    if whole:
        values = np.add(pixels, int(plane.intercept), dtype=np.int32)
    else:
        values = stored.rescaled(pixels.astype(np.float32), plane.slope, plane.intercept)
    if padding is not None:
        values[padding] = AIR_HU
    return values.astype(np.int16) if whole and values.min() >= -(2**15) and values.max() < 2**15 else values


def _padding(pixels: np.ndarray, plane: Slice) -> np.ndarray | None:
    """Where a CT declares padding. A declared value among those of tissue, often a default of 0, is not believed."""
    value, limit = plane.header.get("PixelPaddingValue"), plane.header.get("PixelPaddingRangeLimit")
    if plane.header.get("Modality") != "CT" or not isinstance(value, int):
        return None
    # The cast wraps a signed value that was written as unsigned.
    low, high = np.sort(np.array([value, limit if isinstance(limit, int) else value]).astype(pixels.dtype))
    if (
        int(high) * plane.slope + plane.intercept > _TISSUE_HU[0]
        and int(low) * plane.slope + plane.intercept < _TISSUE_HU[1]
    ):
        return None
    return (pixels >= low) & (pixels <= high)
