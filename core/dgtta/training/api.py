"""`train`: from labelled scans to a model."""

import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
import torch

from dgtta.errors import DgttaError
from dgtta.imaging.terminology import side_of
from dgtta.models.description import Description, Part, ZScore
from dgtta.models.folder import save_model
from dgtta.models.model import Model, weights_of
from dgtta.models.priors import measure_source
from dgtta.models.store import load_model
from dgtta.progress import ProgressCallback, Reporter
from dgtta.training import reports
from dgtta.training.cases import Case, read_case, write_case
from dgtta.training.checkpoint import Checkpoint, Entry, Identity, State, load_checkpoint
from dgtta.training.dataset import find_dataset
from dgtta.training.finetune import Base, choose_base, model_digest
from dgtta.training.loop import Run
from dgtta.training.penalties import hierarchy_digest, hierarchy_penalty
from dgtta.training.planning import check_memory, plan
from dgtta.training.processes import DeviceName, Processes, join
from dgtta.training.schedule import Stage, optimisation, stages
from dgtta.training.settings import TrainingSettings, make_settings
from dgtta.training.survey import Survey, survey
from dgtta.training.validation import label_values, on_model_grid
from dgtta.training.workspace import Workspace
from dgtta.version import __version__

_CHECKED, _PREPARED = 0.005, 0.01  # the shares of the progress that come before the first step


@dataclass(frozen=True)
class Trained:
    """A finished run: the model's folder, the folder of its logs, and every validation."""

    model: Path
    logs: Path
    history: tuple[Entry, ...]


def train(
    dataset: str | Path,
    output: str | Path,
    *,
    settings: TrainingSettings = TrainingSettings(),  # noqa: B008
    label_maps: str | Path | None = None,
    extra: Sequence[tuple[str | Path, str | Path]] = (),
    init: str | Path | Model | None = None,
    device: DeviceName = "auto",
    resume: bool = False,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> Trained:
    """Train a model and save it in the folder `output`. The checkpoint and logs go to `output`.training.

    Under torchrun, every process makes this call.

    Args:
        dataset: An nnU-Net raw or Decathlon dataset, a folder with images/ and labels/, or one of label maps alone.
        label_maps: A folder of further label maps that have no image.
        extra: Further (scan, label map) pairs.
        init: A model to fine-tune.
        resume: Go on from the checkpoint, if there is one.
        overwrite: Replace the model at `output` and, unless resuming, the checkpoint.

    Raises:
        DatasetError: With every fault of the dataset, before anything is written.
    """
    settings = make_settings(msgspec.to_builtins(settings))
    reporter, workspace = Reporter(progress), Workspace(Path(output))
    resume = resume and workspace.checkpoint.exists()
    if not resume:
        workspace.check_model(overwrite=overwrite)
        if workspace.checkpoint.exists() and not overwrite:
            raise DgttaError(
                f"{workspace.folder} holds an earlier run.", "Pass --resume to go on, or --overwrite to start again."
            )
    if settings.reports:
        reports.require_packages()
    pairs = [(Path(image), Path(labels)) for image, labels in extra]
    maps = None if label_maps is None else Path(label_maps)
    data = find_dataset(Path(dataset), channel=settings.channel, extra=pairs, label_maps=maps)
    initial = init if init is None or isinstance(init, Model) else load_model(init)
    with join(device, reporter) as processes, _torch_state(processes.device):
        found = survey(data, settings, reporter.part(0, _CHECKED, "Checking the dataset"))
        identity = _identity(settings, found, initial, processes)
        checkpoint = load_checkpoint(workspace.checkpoint, identity) if resume else None
        if checkpoint is None or not workspace.holds_model_of(checkpoint.state.run):
            workspace.check_model(overwrite=overwrite)
            base = choose_base(initial, found.scheme.labels, settings, reporter) if initial else None
            if checkpoint is None:
                part = base.plan(found, settings) if base else plan(found, settings, processes.device)
                checkpoint = Checkpoint(State(run=uuid.uuid4().hex, identity=identity, part=part))
            model = _train(found, settings, base, checkpoint, workspace, processes, reporter)
            if processes.leads:
                workspace.check_model(overwrite=overwrite)
                save_model(model, workspace.model)
        processes.wait()
    return Trained(workspace.model, workspace.folder, tuple(checkpoint.state.history))


@contextmanager
def _torch_state(device: torch.device) -> Iterator[None]:
    """Let cuDNN pick its fastest kernels, and hand the caller's random state back afterwards."""
    devices = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(devices), torch.backends.cudnn.flags(enabled=True, benchmark=True), torch.enable_grad():
        try:
            yield
        except (MemoryError, torch.cuda.OutOfMemoryError) as error:
            raise DgttaError(
                "Training ran out of memory.", "Start again with a smaller --patch, --batch or --memory-gb."
            ) from error


def _identity(settings: TrainingSettings, found: Survey, initial: Model | None, processes: Processes) -> Identity:
    inputs = {
        "dataset": found.digest,
        "hierarchy": hierarchy_digest(settings.hierarchy),
        "initial model": model_digest(initial) if initial else "",
    }
    return Identity(settings, inputs, processes.count)


def _train(
    found: Survey,
    settings: TrainingSettings,
    base: Base | None,
    checkpoint: Checkpoint,
    workspace: Workspace,
    processes: Processes,
    reporter: Reporter,
) -> Model:
    state, scheme = checkpoint.state, found.scheme
    _check_request(found, settings, state.part, reporter)
    check_memory(state.part, settings, found, processes.device)
    schedule = stages(settings, [case.files.image is not None for case in found.cases], reporter)
    hierarchy = hierarchy_penalty(scheme.labels, settings.hierarchy)
    if schedule[0].penalty == "hierarchy" and not ((hierarchy > 0) & (hierarchy < 1)).any():
        reporter.note("The hierarchy groups none of the labels, so all mistakes cost the same. See --hierarchy.")
    reporter.note(_summary(state.part, schedule[-1], state.step))

    processes.wait()
    if processes.leads:
        workspace.clear(resuming=bool(checkpoint.tensors))
    processes.wait()
    steps = optimisation(settings, state.part, fine_tuning=base is not None)
    preparing = reporter.part(_CHECKED, _PREPARED, "Preparing the cases")
    with _prepared(found, state, workspace.cases, processes, preparing) as cases:
        run = Run(settings, steps, scheme, cases, hierarchy, base, checkpoint, workspace, processes)
        network = run.train(schedule, reporter.part(_PREPARED, 1, "Training"))
        description = _describe(run, [cases[index] for index in schedule[-1].training])
    return Model(description, {state.part.weights[0]: weights_of(network)})


@contextmanager
def _prepared(
    found: Survey, state: State, folder: Path, processes: Processes, reporter: Reporter
) -> Iterator[list[Case]]:
    """The processes share the preparing. The copies of the scans last no longer than the block."""
    paths = [folder / f"{index}.safetensors" for index in range(len(found.cases))]
    cases: list[Case] = []
    enclosed = state.identity.settings.synthesis.enclosed
    try:
        for index in reporter.each(processes.share(range(len(paths)))):
            write_case(paths[index], found.cases[index].files, found.scheme, state.part.preparation, enclosed)
        processes.wait()
        cases += map(read_case, paths)
        yield cases
        processes.wait()
    finally:
        cases.clear()  # Windows deletes no file that is mapped
        shutil.rmtree(folder, ignore_errors=True)


def _check_request(found: Survey, settings: TrainingSettings, part: Part, reporter: Reporter) -> None:
    if settings.mirror and (sided := [label.name for label in found.scheme.labels if side_of(label.name)]):
        raise DgttaError(f"Mirroring would swap the sides of {', '.join(sided)}.", "Leave out --mirror.")
    imaged = {case.files.image is not None for case in found.cases}
    if imaged == {False} and not isinstance(part.preparation.normalisation, ZScore):
        raise DgttaError(
            "Images made from label maps have no scanner's units, which the initial model needs.",
            "Add scans, or start from a model that z-scores them.",
        )
    if imaged == {False}:
        reporter.note("No scans were found in images/ or imagesTr/, so images are made up from the label maps.")
    if len(imaged) == 2 and not settings.augmentation.label_maps:
        reporter.note("This recipe makes no samples from the label maps that have no image.")


def _summary(part: Part, stage: Stage, step: int) -> str:
    spacing, patch = (" x ".join(f"{n:g}" for n in triple) for triple in (part.preparation.spacing, part.patch))
    start = f"Resuming after step {step}" if step else "Training"
    cases = "one case" if len(stage.training) == 1 else f"{len(stage.training)} cases"
    return f"{start} on {cases} at {spacing} mm, in patches of {patch} voxels."


def _describe(run: Run, cases: Sequence[Case]) -> Description:
    settings, state, scans = run.settings, run.checkpoint.state, sum(case.image is not None for case in cases)
    views = (
        (on_model_grid(label_values(case.classes, run.scheme), state.part.preparation), case.normalised())
        for case in cases
    )
    source = measure_source(run.scheme.labels, ((v, None if x is None else x.numpy()) for v, x in views))
    base = run.base.model.description if run.base else None
    recipe = settings.recipe if isinstance(settings.recipe, str) else "custom"
    return Description(
        name=run.workspace.model.name,
        summary=settings.summary,
        labels=run.scheme.labels,
        parts=(state.part,),
        source=source,
        provenance=(
            f"{f'Fine-tuned from {base.name}' if base else 'Trained'} by dgtta {__version__} on {scans} scans and "
            f"{len(cases) - scans} label maps: recipe {recipe}, loss {settings.loss}, {run.optimisation.steps} steps, "
            f"seed {settings.seed}, run {state.run}."
        ),
        licence=settings.licence or (base.licence if base else ""),
        citation=base.citation if base else "",
    )
