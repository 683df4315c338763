"""Find the files of each case, and the names of their structures."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from msgspec import structs

from dgtta.errors import DgttaError, listed
from dgtta.imaging import endings
from dgtta.imaging.labels import Label
from dgtta.imaging.read import find_scans, read_label_map, read_volume, scan_name
from dgtta.imaging.terminology import canonical_name, make_label
from dgtta.imaging.values import MAX_LABEL
from dgtta.imaging.volume import Volume
from dgtta.models.datasets import LAYOUTS, NamedValue, read_labels
from dgtta.progress import Reporter

_BEFORE, _PROBABILITIES, _STRUCTURES = ".before", ".probabilities", ".structures"
_ROUNDING = 0.01


@dataclass(frozen=True)
class LabelFile:
    """A label map on disk. `given` holds the labels that the user stated for it, if any."""

    path: Path
    given: tuple[Label, ...] = ()

    @property
    def is_seg(self) -> bool:
        """Whether it is a DICOM SEG, which numbers its segments from 1 and may leave out empty slices."""
        return endings.is_dicom(self.path)

    def read(self) -> tuple[Volume, tuple[Label, ...]]:
        """The map, with the first labels that are found: given, its own, its record's, its dataset's."""
        volume, own = read_label_map(self.path)
        if self.is_seg:
            volume, own = _renumbered(volume, own if volume.array.any() else (), self.given or self._recorded())
        return volume, self.given or own or self._recorded() or self._declared()

    def probabilities(self) -> dict[str, Path]:
        """The maps saved beside it, by canonical structure name."""
        return {canonical_name(scan_name(file)): file for file in self._beside(_PROBABILITIES).glob("*.nii.gz")}

    def before(self) -> "LabelFile":
        """The unadapted result saved beside it."""
        path = self._beside(_BEFORE + endings.split_ending(self.path)[1])
        if not path.is_file():
            raise DgttaError(f"{self.path} has no unadapted result {path.name} beside it.", "Use --save before.")
        return LabelFile(path, self.given)

    def _beside(self, ending: str) -> Path:
        return self.path.with_name(scan_name(self.path) + ending)

    def _recorded(self) -> tuple[Label, ...]:
        path = self.path.with_name(scan_name(self.path).removesuffix(_BEFORE) + ".json")
        try:
            record = msgspec.json.decode(path.read_bytes(), type=_Record)
        except (OSError, msgspec.DecodeError):  # There is none, or the file is another tool's.
            return ()
        return tuple(make_label(entry.value, entry.name) for entry in record.structures)

    def _declared(self) -> tuple[Label, ...]:
        folder = self.path.absolute().parent
        path = (folder.parent if folder.name in LAYOUTS else folder) / "dataset.json"
        return read_labels(path) if path.is_file() else ()


@dataclass(frozen=True)
class Case:
    name: str
    reference: LabelFile
    prediction: LabelFile
    baseline: LabelFile | None


class _Record(msgspec.Struct):
    structures: list[NamedValue]


def _renumbered(volume: Volume, own: tuple[Label, ...], known: tuple[Label, ...]) -> tuple[Volume, tuple[Label, ...]]:
    """Give segments the values of the known labels of their names, and the others values that are out of the way."""
    values = {canonical_name(label.name): label.value for label in known}
    if values.keys().isdisjoint(canonical_name(label.name) for label in own):
        return volume, own
    table = np.zeros(MAX_LABEL + 1, np.uint16)
    for label in own:
        table[label.value] = values.get(canonical_name(label.name), MAX_LABEL + 1 - label.value)
    labels = tuple(structs.replace(label, value=int(table[label.value])) for label in own)
    return volume.with_array(table[volume.array]), labels


def read_probabilities(path: Path) -> Volume:
    try:
        volume = read_volume(path)
    except DgttaError:  # A scan may not be blank, but the map of a structure that was ruled out is.
        volume = read_label_map(path)[0]
    if volume.array.min() < -_ROUNDING or volume.array.max() > 1 + _ROUNDING:
        raise DgttaError(f"{path} holds values outside 0 to 1.", "Save probabilities, not logits or percentages.")
    return volume


def find_cases(
    predictions: Path,
    references: Path,
    baseline: Path | None,
    labels: tuple[Label, ...],
    reference_labels: tuple[Label, ...],
    reporter: Reporter,
) -> list[Case]:
    """Pair the files by name. Two single files are a pair whatever they are called."""
    truths, ours = _Files.label_maps(references), _Files.label_maps(predictions)
    others = _Files.label_maps(baseline) if baseline else None
    cases, missing = [], []
    for name in truths.names():
        reference = truths.only(name)
        found = predictions if predictions.is_file() and references.is_file() else ours.partner(name, truths)
        if found is None:
            missing.append(name)
            continue
        other = None
        if baseline and others:
            other = baseline if baseline.is_file() and predictions.is_file() else others.partner(name, truths)
            if other is None:
                raise DgttaError(f"{baseline} has no label map for {name}.", "The baseline must cover every case.")
        files = LabelFile(reference, reference_labels), LabelFile(found, labels)
        cases.append(Case(name, *files, LabelFile(other, labels) if other else None))
    if not cases:
        raise DgttaError(
            f"No name in {predictions} ({listed(ours.names())}) matches one in {references} ({listed(missing)}).",
            "A prediction has its reference's name, with or without _0000, or lies alone in a folder of that name.",
        )
    if missing and predictions.is_dir():
        reporter.note(f"References without a prediction are left out: {listed(missing)}.")
    used = {case.prediction.path for case in cases}
    spare = [name for name, paths in ours.paths.items() if used.isdisjoint(paths)]
    if spare and references.is_dir():
        reporter.note(f"Predictions without a reference are left out: {listed(spare)}.")
    return cases


def find_scan(case: Case, images: Path | None) -> Path | None:
    """The case's scan among `images` or, without those, in the reference's dataset."""
    folder = case.reference.path.absolute().parent
    if images is None and folder.name in LAYOUTS:
        images = folder.with_name(LAYOUTS[folder.name])
    if images is None or not images.exists():
        return None
    scans = find_scans(images)
    if scans == [images]:
        return images
    # Of a patient's several series, it is the one that the prediction is named after.
    namesakes = [scan for scan in scans if scan_name(scan) == scan_name(case.prediction.path)]
    found = (_Files(images, among).partner(case.name, _Files(folder, [])) for among in (scans, namesakes))
    return next(filter(None, found), None)


class _Files:
    """Files by case name, which is their path below a folder without the ending."""

    def __init__(self, folder: Path, files: Sequence[Path]) -> None:
        self.paths: dict[str, list[Path]] = {}
        self._by_last_part: dict[str, list[Path]] = {}
        for file in files:
            parents = [part for part in file.relative_to(folder).parts[:-1] if part not in LAYOUTS]
            self.paths.setdefault("/".join([*parents, scan_name(file)]), []).append(file)
            self._by_last_part.setdefault(scan_name(file), []).append(file)

    @classmethod
    def label_maps(cls, path: Path) -> "_Files":
        if not path.exists():
            raise DgttaError(f"{path} does not exist.", "Check the path.")
        if not path.is_dir():
            return cls(path.parent, [path])
        folders = [path / name for name in LAYOUTS if (path / name).is_dir()] or [path]
        files = sorted(file for folder in folders for file in folder.rglob("*") if _is_result(file.relative_to(path)))
        files = _without_other_dicom(files)
        if not files:
            raise DgttaError(
                f"There are no label maps in {path}.", "Give .nii, .nii.gz, .nrrd, .mha or SEG .dcm files."
            )
        return cls(path, files)

    def names(self) -> list[str]:
        return list(self.paths)

    def only(self, name: str) -> Path:
        return _only(name, self.paths[name])

    def partner(self, name: str, references: "_Files") -> Path | None:
        """The file in the same subfolder, in any if no two references share its name, or alone in a folder so named."""
        last = name.rpartition("/")[2]
        found = self.paths.get(name) or self.paths.get(f"{name}_0000")
        if not found and len(references._by_last_part.get(last, ())) <= 1:
            found = self._by_last_part.get(last) or self._by_last_part.get(f"{last}_0000")
        if found:
            return _only(name, found)
        inside = [file for key, files in self.paths.items() if key.startswith(f"{name}/") for file in files]
        return inside[0] if len(inside) == 1 else None


def _only(name: str, paths: Sequence[Path]) -> Path:
    if len(paths) > 1:
        raise DgttaError(f"Both {paths[0]} and {paths[1]} could be the case {name}.", "Move one of them away.")
    return paths[0]


def _is_result(relative: Path) -> bool:
    stem, ending = endings.split_ending(relative)
    aside = any(part.startswith(".") or part.endswith((_PROBABILITIES, _STRUCTURES)) for part in relative.parts)
    return bool(ending) and not aside and not stem.name.endswith(_BEFORE)


def _without_other_dicom(files: list[Path]) -> list[Path]:
    """Of the .dcm files, keep the SEGs that are not merely the export of a label map beside them."""
    dicom = {file for file in files if file.suffix.lower() in endings.DICOM}
    if not dicom:
        return files
    from dgtta.imaging.dicom_slices import is_segmentation

    stems = {endings.split_ending(file)[0] for file in files if file not in dicom}
    return [
        file for file in files if file not in dicom or (file.with_suffix("") not in stems and is_segmentation(file))
    ]
