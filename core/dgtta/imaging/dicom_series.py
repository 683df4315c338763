"""Sorting the slices of a folder into series, and choosing one."""

import filecmp
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dgtta.errors import DgttaError
from dgtta.imaging import endings, stored
from dgtta.imaging.dicom_slices import Slice, decode, quietly, read_dataset, read_slices

_SAME_POSITION_MM = 0.01
_SAME_STEP = 2e-3  # Of a pixel's size: direction cosines are often rounded differently from slice to slice.
_MOST_LISTED = 30


@dataclass(frozen=True, eq=False)
class Series:
    """Parallel slices of one size.

    Attributes:
        places: The slices at each position along the normal, in frame order.
        copies: How many slices were dropped for being there twice.
        name: What picks it: the series number, with a suffix where several share that.
    """

    places: list[list[Slice]]
    copies: int = 0
    name: str = ""

    @property
    def first(self) -> Slice:
        return self.places[0][0]

    @property
    def is_complete(self) -> bool:
        """Whether every position has the same number of frames."""
        return len({len(place) for place in self.places}) == 1


def normal_of(plane: Slice) -> np.ndarray:
    normal = np.cross(*plane.steps)
    return normal / np.linalg.norm(normal)


def find_series(path: Path, wanted: str | None) -> Series:
    """The series that a file is part of, or the only or wanted one in a folder."""
    found = _named(_group(_slices_for(path, wanted)))
    if wanted is not None:
        if not (matches := _matching(found, wanted)):
            raise DgttaError(f"{path} has no series {wanted!r}. It holds:{_listing(found)}", "Pick one with --series.")
        found = matches
    elif path.is_file():
        found = [
            series for series in found if any(plane.path == path for place in series.places for plane in place)
        ] or found
    found = [series for series in found if _is_volume(series)] or found
    if len(found) > 1:
        raise DgttaError(f"{path} holds {len(found)} series:{_listing(found)}", "Pick one with --series.")
    return found[0]


def other_series(folders: Iterable[Path], wanted: str) -> set[Path]:
    """The folders that lack the wanted series because one beside them, of the same study, holds it."""
    lacking, served = {}, set()
    for folder in folders:
        with suppress(DgttaError), stored.reading(folder), quietly():  # Reading the scan will report the fault.
            found = _named(_group(_slices_for(folder, wanted)))
            header = found[0].first.header
            study = folder.parent, header.get("PatientID"), header.get("StudyInstanceUID") or folder
            if _matching(found, wanted):
                served.add(study)
            else:
                lacking[folder] = study
    return {folder for folder, study in lacking.items() if study in served}


def _matching(found: Sequence[Series], wanted: str) -> list[Series]:
    named = [series for series in found if series.name == str(wanted)]
    return named or [series for series in found if str(wanted) in _aliases(series)]


def _slices_for(path: Path, wanted: str | None) -> list[Slice]:
    if path.is_file():
        slices = _read([path], path)
        if slices[0].frame is not None and len(slices) > 1 and "ConcatenationUID" not in slices[0].header:
            return slices
        siblings = _read(path.parent.iterdir(), path)
        return [plane for plane in siblings if wanted is not None or plane.stack == slices[0].stack] or slices
    # A disc keeps its images in folders below the one that holds the index.
    own = [plane for file in _dicom_files(path.iterdir(), path) for plane in read_slices(file)]
    return own or _read(path.rglob("*"), path)


def _dicom_files(files: Iterable[Path], root: Path) -> list[Path]:
    def hidden(file: Path) -> bool:
        return file != root and any(part.startswith(".") for part in file.parts[len(root.parts) - root.is_file() :])

    return sorted(file for file in files if not hidden(file) and endings.is_dicom(file))


def _read(files: Iterable[Path], root: Path) -> list[Slice]:
    files = _dicom_files(files, root)
    if slices := [plane for file in files for plane in read_slices(file)]:
        return slices
    headers = [read_dataset(file) for file in files]
    if any("Rows" in header and header.get("Modality") in ("CT", "MR", "PT") for header in headers):
        raise stored.no_orientation(root, "its position, orientation or pixel spacing is missing")
    kinds = ", ".join(sorted({str(header.get("Modality", "other")) for header in headers}))
    raise DgttaError(
        f"{root} holds no DICOM scan{f', only objects of the kind {kinds}' if kinds else ''}.",
        "Give a scan file, or the folder that holds the slices.",
    )


def _group(slices: Sequence[Slice]) -> list[Series]:
    stacks: dict[tuple, list[list[Slice]]] = defaultdict(list)
    for plane in slices:
        groups, tolerance = stacks[plane.stack, plane.shape], _SAME_STEP * abs(plane.steps).max()
        for group in groups:
            if abs(group[0].steps - plane.steps).max() <= tolerance:
                group.append(plane)
                break
        else:
            groups.append([plane])
    return [series for groups in stacks.values() for group in groups for series in _separate(group)]


def _separate(slices: Sequence[Slice]) -> list[Series]:
    """One series, or one per acquisition where those cover different, overlapping ranges."""
    whole = _by_position(slices)
    if whole.is_complete:
        return [whole]
    acquisitions = defaultdict(list)
    for plane in slices:
        acquisitions[plane.header.get("AcquisitionNumber")].append(plane)
    parts = [_by_position(part) for part in acquisitions.values()]
    return parts if all(part.is_complete and len(part.places) > 1 for part in parts) else [whole]


def _by_position(slices: Sequence[Slice]) -> Series:
    """Only positions order the slices: not file names, instance numbers, SliceLocation or SpacingBetweenSlices."""
    normal = normal_of(slices[0])
    places: list[list[Slice]] = []
    for plane in sorted(slices, key=lambda plane: plane.position @ normal):
        if places and (plane.position - places[-1][0].position) @ normal < _SAME_POSITION_MM:
            places[-1].append(plane)
        else:
            places.append([plane])
    places = [_without_copies(place) for place in places]
    return Series(places, len(slices) - sum(map(len, places)))


def _without_copies(place: Sequence[Slice]) -> list[Slice]:
    """Drop slices whose numbering and values both repeat another's."""
    kept = []
    for _, twins in itertools.groupby(sorted(place, key=lambda plane: plane.order), lambda plane: plane.order):
        first, *others = twins
        kept += [first, *(other for other in others if not _is_copy(first, other))]
    return kept


def _is_copy(first: Slice, other: Slice) -> bool:
    if first.frame is not None:  # Decoding a whole multi-frame file for each of its frames would take too long.
        return filecmp.cmp(first.path, other.path, shallow=False)
    return np.array_equal(decode([first]), decode([other]))


def _is_volume(series: Series) -> bool:
    return len(series.places) > 1 and not series.first.is_localiser


def _named(found: Sequence[Series]) -> list[Series]:
    def number(series: Series) -> int:
        return int(series.first.header.get("SeriesNumber") or 0)

    totals, seen, named = Counter(map(number, found)), Counter[int](), []
    for series in sorted(found, key=lambda series: (number(series), series.first.stack, series.first.order)):
        seen[number(series)] += 1
        suffix = f".{seen[number(series)]}" if totals[number(series)] > 1 else ""
        named.append(replace(series, name=f"{number(series)}{suffix}"))
    return named


def _aliases(series: Series) -> list[str]:
    return [str(series.first.header.get(key)) for key in ("SeriesNumber", "SeriesInstanceUID", "SeriesDescription")]


def _listing(found: Sequence[Series]) -> str:
    lines = []
    for series in sorted(found, key=lambda series: not _is_volume(series))[:_MOST_LISTED]:
        header = series.first.header
        plane = ("sagittal", "coronal", "axial")[abs(normal_of(series.first)).argmax()]
        size = " x ".join(map(str, (*series.first.shape, len(series.places))))
        lines.append(
            f"{series.name}: {header.get('Modality', '')} {header.get('SeriesDescription') or ''!r}, {plane}, {size}"
        )
    more = [f"and {len(found) - _MOST_LISTED} more"] if len(found) > _MOST_LISTED else []
    return "".join(f"\n  {line}" for line in lines + more) + "\n"
