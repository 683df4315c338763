"""Finds the cases of a dataset: nnU-Net raw, Decathlon, images/ and labels/, or label maps alone. Reads no voxels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dgtta.errors import DgttaError
from dgtta.imaging.endings import split_ending
from dgtta.imaging.read import scan_name
from dgtta.models.datasets import LAYOUTS, read_channels, read_labels
from dgtta.training.faults import Fault


@dataclass(frozen=True)
class CaseFiles:
    """A label map and, unless it stands alone, its scan. `frame` picks the channel of a 4D scan."""

    name: str
    labels: Path
    image: Path | None = None
    frame: int | None = None


@dataclass(frozen=True)
class Dataset:
    """`declared` holds dataset.json's label values by name, and `faults` the files that lack their partner."""

    cases: tuple[CaseFiles, ...]
    declared: dict[str, tuple[int, ...]] | None
    modality: str
    faults: tuple[Fault, ...]


def find_dataset(
    folder: Path, *, channel: int | None = None, extra: Sequence[tuple[Path, Path]] = (), label_maps: Path | None = None
) -> Dataset:
    """List the folder's cases, then the `extra` (scan, label map) pairs, then the maps in `label_maps`."""
    if not folder.is_dir():
        raise DgttaError(f"{folder} is not a folder.", "Give a folder that holds images/ and labels/.")
    declared, channels = _read_json(folder / "dataset.json")
    if (channel is None and len(channels) > 1) or (channel or 0) >= max(len(channels), 1):
        listed = ", ".join(f"{index} ({name})" for index, name in enumerate(channels)) or "0"
        raise DgttaError(f"A model reads one channel, and {folder} has: {listed}.", "Choose one with --channel.")
    layouts = [(folder / LAYOUTS[name], folder / name) for name in ("labelsTr", "labels")]
    images, labels = next((pair for pair in layouts if any(map(Path.is_dir, pair))), (None, folder))
    faults: list[Fault] = []
    maps = _label_maps(labels, faults)
    if images is not None and images.is_dir():
        cases = _pair(_by_name(images, faults, folders=True), maps, channel or 0, len(channels) > 1, faults)
    else:
        cases = [CaseFiles(name, path) for name, path in maps.items()]
    cases += [CaseFiles(scan_name(image), path, image) for image, path in extra]
    if label_maps is not None:
        cases += [CaseFiles(name, path) for name, path in _label_maps(label_maps, faults).items()]
    return Dataset(tuple(cases), declared, channels[channel or 0] if channels else "", tuple(faults))


def _read_json(path: Path) -> tuple[dict[str, tuple[int, ...]] | None, list[str]]:
    if not path.exists():
        return None, []
    declared: dict[str, tuple[int, ...]] = {"background": (0,)}
    for label in read_labels(path):
        declared[label.name] = (*declared.get(label.name, ()), label.value)
    return declared, read_channels(path)


def _label_maps(folder: Path, faults: list[Fault]) -> dict[str, Path]:
    maps = _by_name(folder, faults) if folder.is_dir() else {}
    if not maps:
        raise DgttaError(
            f"There are no label maps in {folder}.",
            "A dataset holds images/ and labels/, or imagesTr/ and labelsTr/, with files of matching names.",
        )
    return maps


def _by_name(folder: Path, faults: list[Fault], *, folders: bool = False) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if not path.name.startswith(".") and (folders if path.is_dir() else split_ending(path)[1]):
            first = found.setdefault(scan_name(path), path)
            if first != path:
                faults.append(Fault(scan_name(path), "one file", f"{first.name} and {path.name}", "Remove one."))
    return found


def _pair(
    images: dict[str, Path], maps: dict[str, Path], channel: int, several: bool, faults: list[Fault]
) -> list[CaseFiles]:
    cases = []
    for name, path in maps.items():
        if name in images:
            cases.append(CaseFiles(name, path, images[name], channel if several else None))
        elif (numbered := f"{name}_{channel:04d}") in images:
            cases.append(CaseFiles(name, path, images[numbered]))
        else:
            remedy = "Add the scan, or pass such maps with --label-maps."
            faults.append(Fault(name, f"a scan {name} or {numbered}", "none", remedy))
    for name in images:
        if name not in maps and re.sub(r"_\d{4}$", "", name) not in maps:
            faults.append(Fault(name, "a label map of the same name", "none", "Add it, or move the scan away."))
    return cases
