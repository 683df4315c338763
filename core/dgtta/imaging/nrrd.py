"""NRRD, with 3D Slicer's conventions for segmentations (.seg.nrrd) and sequences (.seq.nrrd)."""

import io
import itertools
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import nrrd
import numpy as np
from isal import igzip
from msgspec.structs import replace

from dgtta.errors import DgttaError
from dgtta.imaging import stored
from dgtta.imaging.compression import read_into, write_gzip
from dgtta.imaging.labels import Code, Label
from dgtta.imaging.terminology import make_label
from dgtta.imaging.volume import Volume

_SIGNS_TO_RAS = {
    **dict.fromkeys(["right-anterior-superior", "ras"], (1, 1, 1)),
    **dict.fromkeys(["left-anterior-superior", "las"], (-1, 1, 1)),
    **dict.fromkeys(["left-posterior-superior", "lps"], (-1, -1, 1)),
}
_MILLIMETRES = {
    **dict.fromkeys(["m", "meter", "metre"], 1000.0),
    **dict.fromkeys(["cm", "centimeter", "centimetre"], 10.0),
    **dict.fromkeys(["mm", "millimeter", "millimetre", ""], 1.0),
    **dict.fromkeys(["um", "µm", "micron", "micrometer", "micrometre"], 0.001),
}
_TERMINOLOGY = "Segmentation category and type - DICOM master list"
_NO_REGION = "Anatomic codes - DICOM master list~^^~^^"


def open_nrrd(path: Path) -> stored.Stored:
    with path.open("rb") as file:
        header = nrrd.read_header(line.decode(errors="replace") for line in itertools.takewhile(bytes.strip, file))
        start = file.tell()
    sizes = [int(size) for size in header["sizes"]]
    stored.check_voxel_count(path, sizes)  # The frames of a sequence may be interleaved, so all are read at once.
    for kind in header.get("kinds", ()):
        if kind and ("color" in kind.lower() or kind == "complex"):
            raise stored.not_grey(path, "complex" if kind == "complex" else "colour")
    if len(sizes) < 3:
        raise stored.not_3d(path, "a single slice")
    spatial, affine = _place(path, header)
    shape = tuple(sizes[axis] for axis in spatial)
    others = [size for axis, size in enumerate(sizes) if axis not in spatial and size != 1]
    if len(others) > 1:
        raise stored.not_3d(path, f"{3 + len(others)}D")
    frames = others[0] if others else 1
    segments = _segments(header)

    def read_frames() -> np.ndarray:
        with path.open("rb") as file:
            file.seek(start)
            array = _read_voxels(path, header, file)
        return np.moveaxis(array, spatial, (0, 1, 2)).reshape(*shape, frames)

    if frames > 1 and segments:
        merged = _renumbered(segments)
        labels = tuple(label for label, _, _ in merged)
        return stored.Stored(shape, affine, lambda _: _flatten(path, read_frames(), merged), labels=labels)

    def load(frame: int) -> np.ndarray:
        return read_frames()[..., 0] if frames == 1 else read_frames()[..., frame].copy(order="F")

    return stored.Stored(shape, affine, load, frames, labels=tuple(label for label, _ in segments))


def write_nrrd(path: Path, volume: Volume, labels: Sequence[Label] = ()) -> None:
    """Write a volume, as a Slicer segmentation if there are labels or the name says so.

    The header is put together here because pynrrd writes only ASCII, and Slicer's segment names are UTF-8.
    """
    affine = stored.LPS_TO_RAS @ volume.affine
    dtype = volume.array.dtype
    lines = [
        "NRRD0004",
        f"type: {'float' if dtype == np.float32 else dtype.name}",
        "dimension: 3",
        "space: left-posterior-superior",
        f"sizes: {nrrd.format_number_list(volume.shape)}",
        f"space directions: {nrrd.format_matrix(affine[:3, :3].T)}",
        "kinds: domain domain domain",
        f"endian: {sys.byteorder}",
        "encoding: gzip",
        f"space origin: {nrrd.format_vector(affine[:3, 3])}",
    ]
    if labels or path.name.lower().endswith(".seg.nrrd"):
        lines += [f"{key}:={value}" for key, value in _segmentation_fields(volume, labels).items()]
    with path.open("wb") as file:
        file.write("\n".join([*lines, "", ""]).encode())
        write_gzip(file, stored.in_file_order(volume.array))


def _read_voxels(path: Path, header: dict[str, Any], file: BinaryIO) -> np.ndarray:
    if header["encoding"] not in ("gzip", "gz") or any(key.endswith(("file", "skip")) for key in header):
        return nrrd.read_data(header, file, str(path))
    # The usual kind of file, in half of pynrrd's time and a third of its memory. One made-up voxel gives the type.
    one_voxel = {**header, "dimension": 1, "sizes": np.array([1]), "encoding": "raw"}
    dtype = nrrd.read_data(one_voxel, io.BytesIO(bytes(8))).dtype
    array = np.empty(header["sizes"][::-1], dtype)
    with igzip.open(file) as stream:
        read_into(stream, array)
    return array.T


def _place(path: Path, header: Mapping[str, Any]) -> tuple[list[int], np.ndarray]:
    """The array axes that run through space, and their affine."""
    space = header.get("space", "")
    signs = _SIGNS_TO_RAS.get(re.sub("-time$|(?<=s)t$", "", space.lower()))
    if signs is None or "space directions" not in header:
        raise stored.no_orientation(path, f"its space is {space or 'not given'}" if signs is None else "no directions")
    directions = np.asarray(header["space directions"])[:, :3]
    spatial = [axis for axis, direction in enumerate(directions) if np.nan_to_num(direction).any()]
    if len(spatial) != 3:
        raise stored.not_3d(path, f"an image with {len(spatial)} axes in space")
    units = [unit.lower().removesuffix("s") for unit in header.get("space units", ["mm"] * 3)[:3]]
    if unknown := set(units) - set(_MILLIMETRES):
        raise DgttaError(f"{path} gives lengths in the unknown unit {min(unknown)!r}.", "Save it in millimetres.")
    affine = np.eye(4)
    affine[:3] = np.column_stack([*directions[spatial], header.get("space origin", np.zeros(3))[:3]])
    affine[:3] *= np.multiply(signs, [_MILLIMETRES[unit] for unit in units])[:, None]
    return spatial, affine


def _segmentation_fields(volume: Volume, labels: Sequence[Label]) -> dict[str, str]:
    extent = " ".join(f"0 {size - 1}" for size in volume.shape)
    geometry = ";".join([*(repr(float(number)) for number in volume.affine.flat), *extent.split(), ""])
    fields = {
        "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
        "Segmentation_ConversionParameters": f"Reference image geometry|{geometry}|&",
        "Segmentation_MasterRepresentation": "Binary labelmap",
        "Segmentation_ReferenceImageExtentOffset": "0 0 0",
    }
    for index, label in enumerate(labels):
        segment = {
            "ID": f"Segment_{label.value}",
            "Name": _one_line(label.name),
            "NameAutoGenerated": "0",
            "LabelValue": str(label.value),
            "Layer": "0",
            "Color": " ".join(f"{part / 255:.6g}" for part in label.color),
            "ColorAutoGenerated": "0",
            "Extent": extent,
            "Tags": _terminology_tag(label),
        }
        fields |= {f"Segment{index}_{key}": value for key, value in segment.items()}
    return fields


def _one_line(text: str) -> str:
    """Text that cannot end its header line or be taken for another field."""
    return " ".join(text.split()).replace("\\", "/").replace(":=", ": =")


def _terminology_tag(label: Label) -> str:
    if label.category is None or label.type is None:
        return ""
    codes = [
        "^".join(re.sub("[|~^]", " ", part) for part in (code.scheme, code.value, code.meaning)) if code else "^^"
        for code in (label.category, label.type, label.modifier)
    ]
    return _one_line(f"TerminologyEntry:{_TERMINOLOGY}~{'~'.join(codes)}~{_NO_REGION}|")


def _segments(header: Mapping[str, Any]) -> list[tuple[Label, int]]:
    """Each segment with its layer. Files from before Slicer 4.11 have one layer per segment, holding ones."""
    segments = []
    for index in itertools.count():
        prefix = f"Segment{index}_"
        fields = {key.removeprefix(prefix): value for key, value in header.items() if key.startswith(prefix)}
        if not fields:
            break
        label = make_label(int(fields.get("LabelValue", 1)), fields.get("Name") or fields["ID"])
        if "Color" in fields:
            label = replace(label, color=tuple(round(float(part) * 255) for part in fields["Color"].split()))
        entry = re.search(r"TerminologyEntry:[^~|]*~([^~|]*)~([^~|]*)~([^~|]*)", fields.get("Tags", ""))
        codes = [
            Code(*text.split("^", 2)) if text.strip("^") else None for text in (entry.groups() if entry else [""] * 3)
        ]
        label = replace(label, category=codes[0], type=codes[1], modifier=codes[2])
        segments.append((label, int(fields.get("Layer", 0 if "LabelValue" in fields else index))))
    return segments


def _renumbered(segments: Sequence[tuple[Label, int]]) -> list[tuple[Label, int, int]]:
    """Each segment's label in one map, its layer, and its value there. A value that is taken gives way to a new one."""
    spare = itertools.count(max(label.value for label, _ in segments) + 1)
    merged: dict[int, tuple[Label, int, int]] = {}
    for label, layer in segments:
        value = next(spare) if label.value in merged else label.value
        merged[value] = (replace(label, value=value), layer, label.value)
    return list(merged.values())


def _flatten(path: Path, layers: np.ndarray, segments: Sequence[tuple[Label, int, int]]) -> np.ndarray:
    merged = np.zeros(layers.shape[:3], np.uint16, order="F")
    names = {label.value: label.name for label, _, _ in segments}
    for label, layer, value in segments:
        mask = layers[..., layer] == value
        if other := merged[mask].max(initial=0):
            raise DgttaError(
                f"In {path} the segments {names[other]!r} and {label.name!r} overlap, which a label map cannot hold.",
                "Remove the overlap, or export the segmentation to a label map in Slicer.",
            )
        merged[mask] = label.value
    return merged
