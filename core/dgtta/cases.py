"""Which scans a command names, and where their results go."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dgtta.errors import DgttaError
from dgtta.imaging.endings import is_dicom, split_ending
from dgtta.imaging.read import count_frames, find_scans, scan_name
from dgtta.settings import Settings

_PROBES, _PROBE_BYTES = 8, 16_384


@dataclass(frozen=True)
class Case:
    """A scan, or one frame of it, and where its segmentation goes."""

    scan: Path
    output: Path
    frame: int | None = None


@dataclass(frozen=True)
class Origin:
    """What a record knows of its scan. The digest tells scans of one name apart without reading them whole."""

    name: str = ""
    digest: str = ""

    @classmethod
    def of(cls, scan: Path) -> "Origin":
        files = (
            sorted(file for file in scan.rglob("[!.]*") if file.is_file() and is_dicom(file))
            if scan.is_dir()
            else [scan]
        )
        digest = hashlib.sha256(str(len(files)).encode())
        for file in files[:: len(files) // _PROBES + 1]:
            with suppress(OSError), file.open("rb") as handle:  # reading the scan will report the fault
                size = handle.seek(0, os.SEEK_END)
                digest.update(str(size).encode())
                for probe in range(_PROBES):
                    handle.seek(size * probe // _PROBES)
                    digest.update(handle.read(_PROBE_BYTES))
        return cls(os.path.basename(os.path.abspath(scan)), digest.hexdigest()[:16])


def find_cases(
    inputs: str | Path | Sequence[str | Path],
    folder: str | Path,
    *,
    ending: str = ".nii.gz",
    settings: Settings | None = None,
) -> list[Case]:
    """The scans among files and folders, each with an output in `folder` that keeps its name and subfolders."""
    cases, folder, settings = [], Path(folder), settings or Settings()
    ending = f".{ending}" if split_ending(Path(f"x.{ending}"))[0].name == "x" else ending  # as --format spells it
    for given in map(Path, [inputs] if isinstance(inputs, str | Path) else inputs):
        scans = [scan for scan in find_scans(given) if not _is_result(scan, given, folder)]
        if settings.series is not None and len(folders := [scan for scan in scans if scan.is_dir()]) > 1:
            from dgtta.imaging.dicom_series import other_series

            scans = sorted(set(scans) - other_series(folders, settings.series))
        if not scans:
            raise DgttaError(f"{given} holds no scans.", "Give NIfTI, NRRD, MHA or DICOM files, or folders of them.")
        for scan in scans:
            within = Path() if scan == given else scan.parent.relative_to(given)
            cases += frames_of(scan, folder / within / f"{scan_name(scan)}{ending}", settings)
    outputs = Counter(str(case.output).casefold() for case in cases)
    if clash := [case for case in cases if outputs[str(case.output).casefold()] > 1]:
        raise DgttaError(
            f"More than one scan would be written to {clash[0].output}, among them {clash[0].scan}.",
            "Give the folder that holds them all, which keeps their subfolders apart, or rename one.",
        )
    return cases


def _is_result(scan: Path, given: Path, folder: Path) -> bool:
    """Whether a file that was found in an input folder is one of the results inside that folder."""
    return folder.resolve() in scan.resolve().parents and given.resolve() in folder.resolve().parents


def frames_of(scan: Path, output: Path, settings: Settings) -> list[Case]:
    """One case for a 3D scan or a chosen frame, else one for each frame."""
    try:
        count = 1 if settings.frame is not None else count_frames(scan, series=settings.series)
    except DgttaError:
        count = 1  # it fails again, and is reported, when its turn comes
    if count == 1:
        return [Case(scan, output, settings.frame)]
    stem, ending = split_ending(output)
    return [Case(scan, stem.with_name(f"{stem.name}_frame{frame:03}{ending}"), frame) for frame in range(count)]
