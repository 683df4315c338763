"""Many scans through one model."""

import gc
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from msgspec import structs

from dgtta.cases import Case, Origin
from dgtta.errors import Cancelled, DgttaError
from dgtta.files import refuse_existing
from dgtta.imaging.tables import write_csv
from dgtta.imaging.volume import Volume
from dgtta.models.model import Model
from dgtta.models.store import load_model
from dgtta.outputs import Outputs
from dgtta.pipeline import read_scan
from dgtta.progress import ProgressCallback, Reporter
from dgtta.result import Record
from dgtta.segmenter import Segmenter, Stopwatch
from dgtta.settings import Settings


@dataclass(frozen=True)
class CaseReport:
    """How a case ended. "skipped" means that an earlier run had finished it."""

    case: Case
    status: Literal["done", "skipped", "failed"]
    record: Record | None = None
    error: str = ""

    def row(self) -> dict[str, object]:
        row: dict[str, object] = {"scan": self.case.scan, "output": self.case.output, "status": self.status}
        if self.record is None:
            return row | {"message": " ".join(map(str.strip, self.error.splitlines()))}
        found = self.record.structures
        return row | {
            "message": " ".join(self.record.notes),
            "seconds": round(sum(self.record.timings.values()), 1),
            "adapted": self.record.adaptation.kept,
            "flagged": "; ".join(structure.name for structure in found if structure.flags),
            "truncated": "; ".join(structure.name for structure in found if structure.truncated),
            **{f"{structure.name}_ml": structure.volume_ml for structure in found},
        }


def segment_cases(
    cases: Sequence[Case],
    *,
    model: str | Path | Model = "abdomen",
    settings: Settings | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> list[CaseReport]:
    """Segment each case, and go on past any that fails. The next is read and the last written while one computes."""
    reporter, settings = Reporter(progress), settings or Settings()
    segmenter = Segmenter(model if isinstance(model, Model) else load_model(model), settings, reporter)
    jobs = [_Job(case, segmenter) for case in cases]
    pending = [job for job in jobs if job.is_needed(overwrite)]
    with ThreadPoolExecutor(2) as threads:
        reads = [threads.submit(job.read) for job in pending[:1]]
        for index, job in enumerate(pending):
            reads += [threads.submit(job.read) for job in pending[index + 1 : index + 2]]
            share = reporter.part(
                index / len(pending), (index + 1) / len(pending), f"Scan {index + 1} of {len(pending)}"
            )
            job.run(reads.pop(0), threads, share)
            gc.collect(1)  # a few objects in a cycle can hold large tensors
            if index:
                pending[index - 1].finish()
        for job in pending[-1:]:
            job.finish()
    return [job.report for job in jobs]


def write_summary(path: Path, reports: Sequence[CaseReport], *, overwrite: bool = False) -> None:
    """Write a table with a row for each case. It replaces an earlier summary, but no other file unasked.

    A run that was refused the earlier results, and made none of its own, leaves their summary as well.
    """
    if not overwrite and path.exists():
        if not path.read_bytes().startswith(b"scan,output,status"):
            refuse_existing([path])
        if all(report.status == "failed" for report in reports) and any(r.case.output.exists() for r in reports):
            return
    if reports:
        write_csv(path, [report.row() for report in reports])


class _Job:
    def __init__(self, case: Case, segmenter: Segmenter) -> None:
        self._case, self._segmenter = case, segmenter
        self._settings = structs.replace(segmenter.settings, frame=case.frame)
        self._outputs = Outputs(case.output, self._settings.save)
        self._reading, self._stopwatch = Reporter(), Stopwatch()
        self._writing: Future[None] | None = None
        self.report = CaseReport(case, "failed")

    def is_needed(self, overwrite: bool) -> bool:
        earlier = self._outputs.stored_record()
        changes = self._changes(earlier) if earlier else []
        same = earlier is not None and not changes
        if earlier and not overwrite and self._case.output.exists():
            if same:
                self.report = CaseReport(self._case, "skipped", earlier)
            else:
                cause = f"{self._case.output} exists already, from a run that differed in: {', '.join(changes)}."
                self._fail(DgttaError(cause, "Choose another folder, or pass --overwrite to replace it."))
            return False
        try:
            # The record lands first, so one without its segmentation marks a run that was killed.
            self._outputs.check(self._case.scan, overwrite=overwrite or same)
        except DgttaError as error:
            self._fail(error)
            return False
        return True

    def read(self) -> Volume:
        return read_scan(self._case.scan, self._settings, self._outputs, self._reading, self._stopwatch)

    def run(self, reading: Future[Volume], threads: ThreadPoolExecutor, share: Reporter) -> None:
        reporter = share.nested()
        try:
            scan = reading.result()
            for note in self._reading.notes:
                reporter.note(note)
            result = self._segmenter(scan, Origin.of(self._case.scan), reporter, self._stopwatch)
        except Cancelled:
            raise
        except Exception as error:
            self._fail(error)
            return
        record = structs.replace(result.record, settings=self._settings)
        self._writing = threads.submit(self._outputs.write, replace(result, record=record))
        self.report = CaseReport(self._case, "done", record)

    def finish(self) -> None:
        if self._writing and (error := self._writing.exception()):
            self._fail(error)

    def _changes(self, earlier: Record) -> list[str]:
        """What would make this run's result another. The device does not count."""
        then = {"scan": earlier.input_digest, "model": earlier.model} | structs.asdict(earlier.settings)
        now = {"scan": Origin.of(self._case.scan).digest, "model": self._segmenter.identity}
        now |= structs.asdict(self._settings)
        return [name for name in now if name != "device" and now[name] != then[name]]

    def _fail(self, error: BaseException) -> None:
        text = str(error) if isinstance(error, DgttaError) else f"{type(error).__name__}: {error}"
        self.report = CaseReport(self._case, "failed", error=text)
