"""Reads a whole dataset once, to find all its faults and to measure what planning needs."""

import hashlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import numpy as np
from nibabel.affines import apply_affine

from dgtta.errors import DgttaError, listed
from dgtta.imaging.labels import Label
from dgtta.imaging.read import read_label_map, read_volume
from dgtta.imaging.volume import Volume, bounding_box
from dgtta.progress import Reporter
from dgtta.training.dataset import CaseFiles, Dataset
from dgtta.training.faults import DatasetError, Fault
from dgtta.training.scheme import Scheme, infer_labels, make_scheme
from dgtta.training.settings import TrainingSettings

AXES = "SAR"
_TOLERANCE = 0.1  # of a voxel, at the corners of the grid
_AIR = -900  # a scan that reaches below this is taken to be in Hounsfield units


@dataclass(frozen=True)
class Findings:
    """One case. Triples are millimetres along `AXES`.

    Attributes:
        extent: The size of the labelled region, or None if nothing is labelled.
        ct_range: For a CT, the 0.5th and 99.5th percentile of the labelled voxels.
    """

    files: CaseFiles
    values: tuple[int, ...]
    named: tuple[Label, ...]
    stored_axes: str
    spacing: np.ndarray
    field: np.ndarray
    extent: np.ndarray | None
    ct_range: np.ndarray | None


@dataclass(frozen=True)
class Survey:
    """`digest` changes with any voxel, grid or label name, and not when the files are moved."""

    scheme: Scheme
    cases: tuple[Findings, ...]
    digest: str


def survey(dataset: Dataset, settings: TrainingSettings, reporter: Reporter) -> Survey:
    """Raises `DatasetError` with every fault that there is."""
    declared = settings.labels or dataset.declared
    scheme = make_scheme(declared, settings.synthesis) if declared else None
    faults, cases = list(dataset.faults), []
    digest = hashlib.sha256(msgspec.json.encode(dataset.declared))
    for files in reporter.each(dataset.cases):
        try:
            cases.append(_examine(files, dataset.modality, faults, digest.update))
        except DgttaError as error:
            faults.append(Fault(files.name, "a readable case", error.cause, error.remedy))
    if scheme is not None:
        for case in cases:
            if stray := sorted(set(case.values) - set(scheme.lookup(case.named))):
                remedy = "Declare them, or list them under background."
                faults.append(Fault(case.files.name, "declared label values", listed(stray, 8), remedy))
    if faults:
        raise DatasetError(faults)
    if all(case.extent is None for case in cases):
        raise DgttaError("Every label map is empty.", "Check that labels/ holds the segmentations.")
    scheme = scheme or make_scheme(_undeclared(cases), settings.synthesis)
    seen = {scheme.classes[scheme.lookup(case.named)[value]] for case in cases for value in case.values}
    absent = [label.name for index, label in enumerate(scheme.labels, 1) if index not in seen]
    if absent := [name for name in absent if name != settings.synthesis.enclosed]:
        reporter.note(f"No case holds {', '.join(absent)}, so the model cannot learn to find that.")
    return Survey(scheme, tuple(cases), digest.hexdigest())


def _undeclared(cases: list[Findings]) -> dict[str, int]:
    labels = infer_labels((case.values, case.named) for case in cases)
    if len(labels) > 200:
        raise DgttaError(
            f"The label maps hold {len(labels)} different values, as scans would.",
            "Put scans in images/ and label maps in labels/. If these are labels, name them in dataset.json.",
        )
    return labels


def _examine(files: CaseFiles, modality: str, faults: list[Fault], digest: Callable[[bytes], None]) -> Findings:
    label_map, named = read_label_map(files.labels)
    digest(msgspec.json.encode([(label.value, label.name) for label in named]) + _content(label_map))
    stored_axes, label_map = label_map.axes, label_map.reoriented(AXES)
    box = bounding_box(label_map.array != 0)
    ct_range = None
    if files.image is not None:
        scan = read_volume(files.image, frame=files.frame)
        digest(_content(scan))
        stored_axes, scan = scan.axes, scan.reoriented(AXES)
        if fault := _grid_fault(files.name, scan, label_map):
            faults.append(fault)
        elif box and scan.array.min() < (0 if "CT" in (modality.upper(), scan.modality) else _AIR):
            ct_range = np.percentile(scan.array[box][label_map.array[box] != 0], [0.5, 99.5])
    labelled = label_map.array[box] if box else np.zeros(0, int)
    return Findings(
        files,
        tuple(np.unique(labelled[labelled != 0]).tolist()),
        named,
        stored_axes,
        label_map.spacing,
        label_map.spacing * label_map.shape,
        label_map.spacing * labelled.shape if box else None,
        ct_range,
    )


def _content(volume: Volume) -> bytes:
    return np.rint(1000 * volume.affine).astype("<i8").tobytes() + volume.array.tobytes("F")


def _grid_fault(name: str, scan: Volume, label_map: Volume) -> Fault | None:
    def triple(values: np.ndarray | tuple[int, ...]) -> str:
        return " x ".join(f"{value:.5g}" for value in values[::-1])

    remedy = "Resample the label map onto the scan's grid."
    if scan.shape != label_map.shape:
        return Fault(name, f"{triple(scan.shape)} voxels", f"{triple(label_map.shape)} voxels", remedy)
    if (abs(scan.spacing - label_map.spacing) * scan.shape > _TOLERANCE * scan.spacing).any():
        return Fault(name, f"spacing {triple(scan.spacing)} mm", f"spacing {triple(label_map.spacing)} mm", remedy)
    corners = list(itertools.product(*((0, n - 1) for n in scan.shape)))
    offsets = apply_affine(label_map.affine, corners) - apply_affine(scan.affine, corners)
    if abs(offsets @ np.linalg.inv(scan.affine[:3, :3]).T).max() > _TOLERANCE:
        distance = np.linalg.norm(offsets, axis=1).max()
        return Fault(name, "the scan's origin and direction", f"labels up to {distance:.3g} mm away", remedy)
    return None
