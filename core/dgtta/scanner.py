"""Adapting once across the scans of a scanner, to get a model for it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec import structs

from dgtta.adaptation.loop import uses_stored_statistics
from dgtta.cases import Case
from dgtta.cautions import GUIDED
from dgtta.errors import DgttaError
from dgtta.imaging.read import read_volume
from dgtta.inference.devices import Placement
from dgtta.models.description import Part, UNetSpec
from dgtta.models.model import Model, Weights, weights_of
from dgtta.models.store import load_model
from dgtta.progress import ProgressCallback, Reporter
from dgtta.segmenter import Segmenter, Stopwatch
from dgtta.settings import Settings

_MOST_SCANS = 32


def adapt_model(
    cases: Sequence[Case],
    *,
    name: str,
    model: str | Path | Model = "abdomen",
    settings: Settings | None = None,
    progress: ProgressCallback | None = None,
) -> Model:
    """A copy of the model, adapted to up to 32 evenly spread scans together. Unreadable ones are passed over."""
    reporter, settings = Reporter(progress), settings or Settings()
    if settings.adapt == "off":
        raise DgttaError("Adapting once needs a method of adaptation.", "Choose another than 'off'.")
    model = model if isinstance(model, Model) else load_model(model)
    segmenter, chosen = Segmenter(model, settings, reporter), cases[:: -(-len(cases) // _MOST_SCANS) or 1]
    parts, count = [], len(model.description.parts)
    weights: dict[str, Weights] = {}
    for index, part in enumerate(model.description.parts):
        folds = [model.weights[file] for file in part.weights]
        if part in segmenter.parts:
            share = reporter.part(index / count, (index + 1) / count)
            part, folds = segmenter.on_device(partial(_adapt_part, segmenter, part, chosen, share), share)
        files = {f"weights-{index}-{fold}.safetensors": state for fold, state in enumerate(folds)}
        parts.append(structs.replace(part, weights=tuple(files)))
        weights |= files
    provenance = (
        f"{model.description.name}, adapted by '{settings.adapt}' without labels. {model.description.provenance}"
    )
    notes = model.description.notes + (GUIDED,) * (GUIDED in reporter.notes)
    description = structs.replace(model.description, name=name, parts=tuple(parts), provenance=provenance, notes=notes)
    return Model(description, weights)


def _adapt_part(
    segmenter: Segmenter, part: Part, cases: Sequence[Case], reporter: Reporter, placement: Placement
) -> tuple[Part, list[Weights]]:
    run, targets, surveys = segmenter.start(part, placement), [], []
    looking = reporter.part(0, 0.4, "Looking at the scans")
    for case in looking.each(cases):
        try:
            scan = read_volume(case.scan, frame=case.frame, series=segmenter.settings.series)
            prepared, unadapted = segmenter.first_look(run, scan, looking.part(0, 0).nested(), Stopwatch())
        except DgttaError:
            continue
        if not segmenter.lacks_anatomy(unadapted.survey):
            targets.append(segmenter.aim(run, prepared, unadapted.survey, looking.part(0, 0)))
            surveys.append(unadapted.survey)
    if not targets:
        raise DgttaError("None of the scans can be adapted to.", "Segment them one by one to see why.")
    adapted = segmenter.adapt(run, targets, surveys, reporter.part(0.4, 1, "Adapting"))
    if adapted.search and adapted.search.guided:
        reporter.note(GUIDED)
    network, folds = part.network, [weights_of(network) for network in adapted.networks]
    if uses_stored_statistics(run.networks[0]) and not uses_stored_statistics(adapted.networks[0]):
        if not isinstance(network, UNetSpec):
            raise DgttaError("A MONAI network with batch norm cannot be saved once adapted.", "Adapt to each scan.")
        network = structs.replace(network, norm="instance")
    preparation = structs.replace(part.preparation, tone=adapted.tone or part.preparation.tone)
    if adapted.search and adapted.account.kept:  # it was checked on windows fitted to the anatomy
        preparation = structs.replace(preparation, field="body")
    return structs.replace(part, network=network, preparation=preparation), list(folds)
