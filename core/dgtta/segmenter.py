"""One scan through one model, in memory: prepare, predict, adapt, restore."""

import platform
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from typing import TypeVar

import numpy as np
import torch

from dgtta import cautions
from dgtta.adaptation.adapt import Adapted, Outcome, adapt, aim, conclude
from dgtta.adaptation.options import Account
from dgtta.adaptation.target import Target
from dgtta.cases import Origin
from dgtta.errors import DgttaError
from dgtta.findings import Judgements, judge, measure, on_faces
from dgtta.imaging.labels import Label
from dgtta.imaging.terminology import canonical_name
from dgtta.imaging.volume import Volume
from dgtta.inference.atlas import Atlas, priors_of
from dgtta.inference.devices import Placement, choose_device, device_name, run_stepping_down
from dgtta.inference.prediction import Prediction, predict_scan
from dgtta.inference.prepare import Prepared, prepare
from dgtta.inference.restore import paint, probabilities, restore_map
from dgtta.inference.survey import Survey, remove_strays
from dgtta.models.description import Description, Part
from dgtta.models.model import Model
from dgtta.models.network import Network
from dgtta.progress import Reporter
from dgtta.result import Record, Result
from dgtta.settings import Settings
from dgtta.version import __version__

T = TypeVar("T")


class Stopwatch:
    """Seconds by stage."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[stage] = round(self.seconds[stage] + time.perf_counter() - started, 3)


@dataclass(frozen=True, eq=False)
class Run:
    """One part of the model, set up on a device."""

    part: Part
    networks: Sequence[Network]
    placement: Placement
    generator: torch.Generator


class Segmenter:
    """A model with settings, ready for any number of scans. Each starts from the model's own weights and the seed."""

    def __init__(self, model: Model, settings: Settings, reporter: Reporter) -> None:
        self.model, self.settings = model, settings
        self.labels = chosen_labels(model.description, settings.structures)
        self.values = [label.value for label in self.labels]
        self.parts = [part for part in model.description.parts if set(part.outputs) & set(self.values)]
        self._placement = Placement(choose_device(settings.device, reporter))
        self.identity = {
            "name": model.description.name,
            "fingerprint": model.fingerprint,
            "licence": model.description.licence,
        }
        self._priors = priors_of(model.description)
        self._networks: dict[int, list[Network]] = {}

    def __call__(self, scan: Volume, origin: Origin, reporter: Reporter, stopwatch: Stopwatch) -> Result:
        for note in self.model.description.notes:
            reporter.note(note)
        return self.on_device(partial(self._segment, scan, origin, reporter, stopwatch), reporter)

    def on_device(self, work: Callable[[Placement], T], reporter: Reporter) -> T:
        """Do work where the last work succeeded, or more modestly."""

        def attempt(placement: Placement) -> T:
            if placement != self._placement:
                self._placement, self._networks = placement, {}
            return work(placement)

        return run_stepping_down(attempt, self._placement, reporter)

    def start(self, part: Part, placement: Placement) -> Run:
        key = id(part)
        if key not in self._networks:
            self._networks[key] = [
                self.model.network(part, fold).to(placement.device) for fold in range(len(part.weights))
            ]
            for network in self._networks[key]:
                network.half_precision = placement.half_precision
        return Run(
            part, self._networks[key], placement, torch.Generator(placement.device).manual_seed(self.settings.seed)
        )

    def first_look(
        self, run: Run, scan: Volume, reporter: Reporter, stopwatch: Stopwatch
    ) -> tuple[Prepared, Prediction]:
        """Prepare the scan and predict it without adaptation."""
        with stopwatch("prepare"):
            preparing = reporter.part(0, 0.05, "Preparing")
            prepared = prepare(
                scan, run.part.preparation, run.placement.scan_device, preparing, self.settings.roi, self.settings.axes
            )
        with stopwatch("predict"):
            priors = {value: prior for value, prior in self._priors.items() if value in run.part.outputs}
            atlas = Atlas.on_grid(priors, prepared.affine, prepared.air if self.settings.postprocess else None)
            predicting = reporter.part(0.05, 1, "Segmenting")
            return prepared, predict_scan(run.networks, prepared.image, atlas, run.generator, predicting)

    def aim(self, run: Run, prepared: Prepared, found: Survey, reporter: Reporter) -> Target:
        return aim(run.networks[0], prepared.image, found, self.settings, run.generator, reporter)

    def adapt(self, run: Run, targets: Sequence[Target], surveys: Sequence[Survey], reporter: Reporter) -> Adapted:
        return adapt(
            run.networks,
            targets,
            surveys,
            options=self.settings,
            structures=self.values,
            source=self.model.description.source,
            generator=run.generator,
            reporter=reporter,
        )

    def _segment(
        self, scan: Volume, origin: Origin, reporter: Reporter, stopwatch: Stopwatch, placement: Placement
    ) -> Result:
        settings, description = self.settings, self.model.description
        blank = partial(np.zeros_like, scan.array, np.min_scalar_type(max(self.values)))
        segmentation = scan.with_array(blank())
        before = scan.with_array(blank()) if "before" in settings.save else None
        maps: dict[int, Callable[[], Volume]] = {}
        judged: Judgements = {}
        accounts, cut = [], set()
        for index, part in enumerate(self.parts):
            share = reporter.part(index / len(self.parts), (index + 1) / len(self.parts))
            run = self.start(part, placement)
            prepared, unadapted, outcome = self._predict(run, scan, share.part(0, 0.95), stopwatch)
            accounts.append(outcome.account)
            if self.lacks_anatomy(unadapted.survey):
                reporter.note(cautions.OTHER_ANATOMY.format(description.name))
                continue
            self._caution(part, outcome, reporter)
            with stopwatch("restore"):
                restoring = share.part(0.95, 1, "Finishing")
                judged |= judge(outcome, prepared, part, description.labels)
                self._paint(segmentation, outcome.prediction, prepared, part, restoring)
                cut |= on_faces(prepared.take(segmentation).array) & set(part.outputs)
                if before is not None:
                    self._paint(before, unadapted, prepared, part, restoring)
                if "probabilities" in settings.save:
                    for value, coarse in zip(
                        part.outputs, probabilities(outcome.prediction.logits, part)[0], strict=True
                    ):
                        maps[value] = partial(restore_map, coarse.cpu(), prepared, scan)
        record = Record(
            input=origin.name,
            input_digest=origin.digest,
            model=self.identity,
            settings=settings,
            device=device_name(placement.device),
            versions={
                "dgtta": __version__,
                "python": platform.python_version(),
                "torch": str(torch.__version__),
                "numpy": np.__version__,
            },
            timings=dict(stopwatch.seconds),
            notes=tuple(reporter.notes),
            structures=measure(segmentation, self.labels, judged, cut),
            adaptation=accounts[0],
            adaptation_of_later_parts=tuple(accounts[1:]),
        )
        return Result(scan, segmentation, self.labels, record, before, maps)

    def _predict(
        self, run: Run, scan: Volume, reporter: Reporter, stopwatch: Stopwatch
    ) -> tuple[Prepared, Prediction, Outcome]:
        method = self.settings.adapt
        first = {"off": 1.0, "statistics": 0.5, "auto": 0.1}.get(method, 0.01)
        prepared, unadapted = self.first_look(run, scan, reporter.part(0, first), stopwatch)
        if method == "off" or self.lacks_anatomy(unadapted.survey):
            return prepared, unadapted, Outcome(unadapted, Account(method=method))
        with stopwatch("adapt"):
            target = self.aim(run, prepared, unadapted.survey, reporter.part(first, first, "Adapting"))
            adapted = self.adapt(run, [target], [unadapted.survey], reporter.part(first, 1 - first, "Adapting"))
        with stopwatch("predict"):
            outcome = conclude(adapted, target, unadapted, run.generator, reporter.part(1 - first, 1, "Segmenting"))
        return prepared, unadapted, outcome

    def lacks_anatomy(self, found: Survey) -> bool:
        """Whether to turn the scan away. Whoever drew a box knows what is in it."""
        may_refuse = self.settings.postprocess and self.settings.roi is None
        return may_refuse and cautions.lacks_anatomy(found, self.model.description.source)

    def _caution(self, part: Part, outcome: Outcome, reporter: Reporter) -> None:
        """Note what the user should know of the result as a whole."""
        found = outcome.prediction.survey
        if outcome.guided:
            reporter.note(cautions.GUIDED)
        elif cautions.is_implausible(found, part, self.model.description.source):
            reporter.note(cautions.IMPLAUSIBLE)
        for note in cautions.removals(found, self.labels) if self.settings.postprocess else []:
            reporter.note(note)

    def _paint(
        self, canvas: Volume, prediction: Prediction, prepared: Prepared, part: Part, reporter: Reporter
    ) -> None:
        if self.settings.postprocess:
            remove_strays(prediction.logits, part, prediction.survey)
        paint(canvas, prediction.logits, prepared, part, self.values, reporter)


def chosen_labels(description: Description, names: Sequence[str]) -> tuple[Label, ...]:
    """The model's labels of those names, in any usual spelling, or all of them."""
    known, wanted = {canonical_name(label.name) for label in description.labels}, set()
    for name in names:
        wanted.add(canonical_name(name))
        if not wanted <= known:
            close = get_close_matches(name, [label.name for label in description.labels], cutoff=0.5)
            raise DgttaError(
                f"The model {description.name} has no structure named {name!r}.",
                f"Did you mean {' or '.join(close)}?" if close else "`dgtta models info` lists its structures.",
            )
    return tuple(label for label in description.labels if not names or canonical_name(label.name) in wanted)
