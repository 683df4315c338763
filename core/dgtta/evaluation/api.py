"""Evaluate files or folders of label maps against their references."""

import math
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from dgtta.errors import DgttaError, listed, require
from dgtta.evaluation.cases import METRICS, Score, score_case, unnamed
from dgtta.evaluation.grids import extended, same_grid
from dgtta.evaluation.metrics import DEFAULT_TOLERANCE
from dgtta.evaluation.results import Evaluation
from dgtta.evaluation.sources import Case, LabelFile, find_cases, read_probabilities
from dgtta.files import refuse_existing
from dgtta.imaging.labels import Label
from dgtta.imaging.tables import write_csv
from dgtta.imaging.terminology import canonical_name
from dgtta.imaging.values import values_present
from dgtta.imaging.volume import Volume
from dgtta.models.datasets import read_labels
from dgtta.progress import ProgressCallback, Reporter

_MOST_THREADS = 4  # each holds a case in memory

_BY_VALUE = (
    "Structures are matched by value, because a map does not name them, in {}. "
    "If the values differ, name them with --labels or --reference-labels."
)
_NAMELESS = "Some predicted values have no name and are not scored in {}. Name them with --labels."
_RESAMPLED = "Predictions on another grid are resampled to the reference's in {}."


@dataclass(frozen=True)
class _Scored:
    """One file's scores, its labels, and how it had to be matched to its reference."""

    scores: list[Score]
    labels: tuple[Label, ...]
    remarks: list[str]


def evaluate(
    predictions: str | Path,
    references: str | Path,
    *,
    baseline: str | Path | None = None,
    before: bool = False,
    structures: Collection[str] = (),
    metrics: Collection[str] = tuple(METRICS),
    tolerance: float = DEFAULT_TOLERANCE,
    labels: str | Path | None = None,
    reference_labels: str | Path | None = None,
    csv: str | Path | None = None,
    report: str | Path | None = None,
    images: str | Path | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> Evaluation:
    """Score predictions against references, each a label map or a folder of them.

    Args:
        baseline: Other predictions for the same cases, which these are tested to beat.
        before: Take as the baseline the unadapted result saved beside each prediction.
        structures: Names to score; by default all that the references label.
        tolerance: Of the surface Dice, in millimetres.
        labels: A dataset.json or model.json that names the values of the predictions and the baseline.
        reference_labels: The same for the references.
        csv: Where to write one row per case and structure.
        report: Where to write an HTML page with tables, box plots and overlays.
        images: The scans to show under the overlays, if the references' dataset does not hold them.
    """
    structures, metrics = ([given] if given and isinstance(given, str) else given for given in (structures, metrics))
    _check_choices(metrics, tolerance, two_baselines=before and baseline is not None)
    _check_outputs(_path(csv), _path(report), _path(images), overwrite)
    reporter = Reporter(progress, "Finding the cases")
    stated = [read_labels(Path(file)) if file else () for file in (labels, reference_labels)]
    cases = find_cases(Path(predictions), Path(references), _path(baseline), stated[0], stated[1], reporter)
    if before:
        cases = [replace(case, baseline=case.prediction.before()) for case in cases]

    wanted, scored_until = [canonical_name(name) for name in structures], 0.7 if report else 1.0
    scored = _score_all(cases, wanted, metrics, tolerance, reporter.part(0, scored_until, "Scoring"))
    # Where only values match, a structure takes its name from whichever prediction found it.
    names = {unnamed(lab.value): canonical_name(lab.name) for files in scored.values() for lab in files[0].labels}
    scores, others = (
        {case: _named(files[side].scores, names, wanted) for case, files in scored.items() if side < len(files)}
        for side in (0, 1)
    )
    _remark(scored, scores, wanted, reporter)
    evaluation = Evaluation(scores, others, tolerance, tuple(reporter.notes))
    if not evaluation.summaries:
        raise DgttaError(
            f"There is nothing to score against {references}.",
            "Check that it holds the chosen structures. The calibration error needs saved probabilities.",
        )

    if csv:
        write_csv(Path(csv), evaluation.rows())
    if report:
        from dgtta.evaluation.report import write_report

        write_report(Path(report), evaluation, cases, names, _path(images), reporter.part(scored_until, 1, "Drawing"))
    return evaluation


def _path(path: str | Path | None) -> Path | None:
    return None if path is None else Path(path)


def _check_choices(metrics: Collection[str], tolerance: float, *, two_baselines: bool) -> None:
    if not metrics or not set(metrics) <= set(METRICS):
        raise DgttaError(f"The metrics {list(metrics)} are not all known.", f"Choose from {', '.join(METRICS)}.")
    if not 0 <= tolerance < math.inf:
        raise DgttaError(f"The tolerance is {tolerance}.", "Give a distance of 0 mm or more.")
    if two_baselines:
        raise DgttaError("There can be only one baseline.", "Pass --baseline or --before, not both.")


def _check_outputs(csv: Path | None, report: Path | None, images: Path | None, overwrite: bool) -> None:
    for path, ending in ((csv, ".csv"), (report, ".html")):
        if path and path.suffix.lower() != ending:
            raise DgttaError(f"{path} does not end in {ending}.", "Choose a name that does.")
    if not overwrite:
        refuse_existing(path for path in (csv, report) if path)
    if report:
        require("matplotlib", extra="report", purpose="The report")
    if images and not images.exists():
        raise DgttaError(f"{images} does not exist.", "Check the path.")


def _score_all(
    cases: Sequence[Case], wanted: Sequence[str], metrics: Collection[str], tolerance: float, reporter: Reporter
) -> dict[str, list[_Scored]]:
    """Each case's prediction, then its baseline if it has one."""

    def score(file: LabelFile, case: Case, reference: Volume, reference_labels: Sequence[Label]) -> _Scored:
        volume, labels = file.read()
        volume = extended(volume, reference) if file.is_seg else volume
        reference = extended(reference, volume) if case.reference.is_seg else reference
        maps = file.probabilities()
        maps |= {unnamed(lab.value): maps[name] for lab in labels if (name := canonical_name(lab.name)) in maps}
        try:
            scores = score_case(
                volume,
                labels if reference_labels else (),
                reference,
                reference_labels,
                structures=wanted if reference_labels else (),
                metrics=metrics,
                tolerance=tolerance,
                probabilities={name: partial(read_probabilities, path) for name, path in maps.items()},
            )
        except DgttaError as error:
            raise DgttaError(f"{file.path} against {case.reference.path}: {error.cause}", error.remedy) from error
        present, by_name = values_present(volume.array), labels and reference_labels
        remarks = {
            _BY_VALUE: not by_name and present,
            _NAMELESS: by_name and present - {label.value for label in labels},
            _RESAMPLED: not same_grid(volume, reference),
        }
        return _Scored(scores, labels, [remark for remark, applies in remarks.items() if applies])

    def score_files(case: Case) -> list[_Scored]:
        reference = case.reference.read()
        return [score(file, case, *reference) for file in (case.prediction, case.baseline) if file]

    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
    try:
        pending = [(case.name, pool.submit(score_files, case)) for case in cases]
        return {name: future.result() for name, future in reporter.each(pending)}
    finally:
        pool.shutdown(cancel_futures=True)


def _named(scores: Iterable[Score], names: Mapping[str, str], wanted: Sequence[str]) -> list[Score]:
    renamed = (replace(score, structure=names.get(score.structure, score.structure)) for score in scores)
    return [score for score in renamed if not wanted or score.structure in wanted]


def _remark(
    scored: Mapping[str, list[_Scored]], scores: Mapping[str, list[Score]], wanted: Sequence[str], reporter: Reporter
) -> None:
    for remark in (_BY_VALUE, _NAMELESS, _RESAMPLED):
        if cases := [case for case, files in scored.items() if any(remark in file.remarks for file in files)]:
            reporter.note(remark.format(listed(cases)))
    everything = [score for row in scores.values() for score in row]
    structures = dict.fromkeys(score.structure for score in everything)
    found = {score.structure for score in everything if score.prediction_ml}
    if missed := [name for name in structures if name not in found]:
        reporter.note(f"No prediction holds {listed(missed)}: each counts as missed. See --structures and --labels.")
    if absent := [name for name in wanted if name not in structures]:
        reporter.note(f"No reference holds {listed(absent)}.")
