"""`dgtta segment`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from dgtta.adaptation.recipes import Method, Parameters
from dgtta.cli.arguments import PATH, comma_separated
from dgtta.cli.display import progress_options, say, show_progress
from dgtta.cli.startup import ready_memory
from dgtta.cli.workers import Worker
from dgtta.errors import DgttaError
from dgtta.settings import Extra, Settings

if TYPE_CHECKING:
    from dgtta.cases import Case
    from dgtta.result import Record


@click.command("segment")
@click.argument("inputs", nargs=-1, required=True, type=PATH)
@click.option(
    "-o",
    "--output",
    required=True,
    type=PATH,
    help="A .nii.gz, .nii, .seg.nrrd, .mha or .dcm file, or a folder for many scans.",
)
@click.option("--model", default="abdomen", show_default=True, help="A name from `dgtta models list`, or a path.")
@click.option("--adapt", type=click.Choice(get_args(Method)), help="How the model adapts.  [default: auto]")
@click.option("--structures", metavar="A,B", callback=comma_separated(), help="Segment and adapt on these alone.")
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda", "mps"]), help="[default: auto]")
@click.option("--seed", type=int, help="The same seed gives the same result.  [default: 0]")
@click.option("--postprocess/--no-postprocess", default=True, help="Remove stray pieces.  [default: on]")
@click.option("--overwrite", is_flag=True, help="Replace results that exist.")
@click.option(
    "--save",
    metavar="A,B",
    callback=comma_separated(click.Choice(get_args(Extra))),
    help=f"Also write any of: {', '.join(get_args(Extra))}.",
)
@click.option(
    "--roi", metavar="R,A,S,R,A,S", callback=comma_separated(click.FLOAT), help="Two corners of a box, in RAS mm."
)
@click.option(
    "--axes", metavar="LPS", help="Where the header is wrong: the directions in which the indices truly grow."
)
@click.option("--frame", type=int, help="One frame of a 4D scan, from 0.  [default: each]")
@click.option("--series", help="One DICOM series of each study: its number, UID or description.")
@click.option(
    "--format",
    "ending",
    type=click.Choice(["nii.gz", "nii", "seg.nrrd", "mha", "dcm"]),
    default="nii.gz",
    show_default=True,
    help="Of the files in an output folder.",
)
@click.option(
    "--adapt-once",
    metavar="FOLDER",
    type=PATH,
    help="Adapt to all scans together, save that model here, and segment with it.",
)
@click.option(
    "--share/--no-share", default=True, help="Under torchrun or Slurm, take a share of the scans.  [default: on]"
)
@click.option("--time-limit", type=float, metavar="SECONDS", help="Begin no step of adaptation after this long.")
@click.option("--steps", type=int, help="Steps of adaptation; under auto, the most.")
@click.option("--patches", type=int, help="Patches accumulated for each step.")
@click.option("--members", type=int, help="Runs to average, for methods other than auto.")
@click.option("--rate", type=float, help="The learning rate; under auto, relative to each layer's weights.")
@click.option("--parameters", type=click.Choice(get_args(Parameters)), help="Which ones adapt.")
@click.option("--bend", type=float, metavar="VOXELS", help="Deform each view smoothly by about this much.")
@click.option("--gin", type=float, metavar="SHARE", help="The share of views that get a new appearance.")
@progress_options
def command(
    inputs: tuple[Path, ...],
    output: Path,
    model: str,
    overwrite: bool,
    ending: str,
    adapt_once: Path | None,
    share: bool,
    **given: Any,
) -> None:
    """Adapt a model to each scan and segment it.

    INPUTS are NIfTI, NRRD, MHA or DICOM files, or folders of them.
    """
    try:
        settings = Settings(**{name: value for name, value in given.items() if value is not None})
    except DgttaError as error:
        raise click.UsageError(str(error)) from error

    ready_memory()
    from dgtta.cases import find_cases, frames_of
    from dgtta.imaging.endings import split_ending
    from dgtta.imaging.write import check_output

    one_file = len(inputs) == 1 and not inputs[0].is_dir()
    if output.is_dir() or not (split_ending(output)[1] or (one_file and output.suffix)):
        cases, summary = find_cases(inputs, output, ending=f".{ending}", settings=settings), output / "summary.csv"
    elif len(inputs) > 1:
        raise click.UsageError("Several inputs need a folder as the output.")
    else:
        check_output(output)
        cases, summary = frames_of(inputs[0], output, settings), None
    if summary is None and len(cases) == 1 and adapt_once is None:
        from dgtta.pipeline import segment

        with show_progress() as progress:
            result = segment(inputs[0], output, model=model, settings=settings, overwrite=overwrite, progress=progress)
        say(describe(result.record))
        say(f"Wrote {output}")
    else:
        # Tasks of a Slurm array that are each given one scan have been dealt their work already.
        worker = Worker.start() if share and len({case.scan for case in cases}) > 1 else Worker()
        _segment_many(cases, summary, worker, model, settings, overwrite, adapt_once)


def describe(record: "Record") -> str:
    """The structures as a table, and what adaptation did."""
    width = max([len("structure"), *(len(structure.name) for structure in record.structures)])
    lines = [f"{'structure':{width}}  volume (ml)  confidence"] if record.structures else ["No structure was found."]
    for structure in record.structures:
        remarks = ", ".join(structure.flags + ("cut by the edge",) * structure.truncated)
        lines.append(f"{structure.name:{width}}  {structure.volume_ml:11.1f}  {structure.confidence:10.2f}  {remarks}")
    account = record.adaptation
    if account.kept:
        lines.append(f"Adapted by '{account.method}'; the result is that of step {account.best_step}.")
    elif account.curve:
        lines.append(
            "No step of adaptation beat the model's own weights. The result is their mean over several views, "
            "with organs fitted to the scan's edges."
        )
    return "\n".join(line.rstrip() for line in lines)


def _segment_many(
    cases: Sequence["Case"],
    summary: Path | None,
    worker: Worker,
    model: str,
    settings: Settings,
    overwrite: bool,
    once: Path | None,
) -> None:
    from dgtta.cohort import segment_cases, write_summary

    if once is not None:
        if worker.count > 1:
            raise click.UsageError("--adapt-once runs in one process. Then give its model to the many with --model.")
        model, settings = _adapt_once(cases, model, settings, overwrite, once)
    if worker.count > 1:
        say(f"Worker {worker.index + 1} of {worker.count} takes its share of {len(cases)} scans; see --no-share.")
    with show_progress() as progress:
        share = cases[worker.index :: worker.count]
        reports = worker.gather(
            segment_cases(share, model=model, settings=settings, overwrite=overwrite, progress=progress)
        )
    reports.sort(key=lambda report: report.case.output)
    counts = Counter(report.status for report in reports)
    try:
        if not (worker.joined and worker.index):
            for report in reports:
                say(f"{report.status:8} {report.case.output}  {report.error}".rstrip())
            say(", ".join(f"{counts[status]} {status}" for status in ("done", "skipped", "failed")))
            if summary is not None:
                apart = worker.count > 1 and not worker.joined
                summary = summary.with_stem(f"summary-{worker.index}") if apart else summary
                write_summary(summary, reports, overwrite=overwrite)
                if reports:
                    say(f"Volumes and each scan's notes are in {summary}")
    finally:
        worker.gather([])
    if failed := [report for report in reports if report.status == "failed"]:
        raise DgttaError(f"{len(failed)} of {len(reports)} scans failed.", f"The first: {failed[0].error}")


def _adapt_once(
    cases: Sequence["Case"], model: str, settings: Settings, overwrite: bool, folder: Path
) -> tuple[str, Settings]:
    from msgspec import structs

    from dgtta.files import refuse_existing
    from dgtta.models.folder import is_model_folder, save_model
    from dgtta.scanner import adapt_model

    if folder.exists() and not is_model_folder(folder):
        raise DgttaError(f"{folder} exists and is not a model.", "Give --adapt-once a new folder.")
    if not overwrite:
        refuse_existing([folder])
    with show_progress() as progress:
        save_model(
            adapt_model(cases, name=folder.resolve().name, model=model, settings=settings, progress=progress), folder
        )
    say(f"Saved the adapted model in {folder}")
    return str(folder.resolve()), structs.replace(settings, adapt="off")
