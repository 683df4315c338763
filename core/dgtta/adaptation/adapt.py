"""From a model's unadapted prediction to its adapted one, by any method."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from dgtta.adaptation.auto import AutoAdaptation
from dgtta.adaptation.edges import fit_to_edges
from dgtta.adaptation.loop import adaptable_copy, descend, uses_stored_statistics
from dgtta.adaptation.options import Account, Options, Point
from dgtta.adaptation.recipes import FIXED
from dgtta.adaptation.target import Target, soundness
from dgtta.inference.prediction import Prediction, predict_scan
from dgtta.inference.survey import Survey, survey
from dgtta.models.description import Source, Tone
from dgtta.models.network import Network
from dgtta.progress import Reporter


@dataclass(frozen=True, eq=False)
class Adapted:
    """Networks, to be averaged, behind a tone curve. `search` is there under "auto"."""

    networks: Sequence[Network]
    account: Account
    search: AutoAdaptation | None = None

    @property
    def tone(self) -> Tone | None:
        return self.search.best.tone if self.search else None


@dataclass(frozen=True, eq=False)
class Outcome:
    """A scan's final prediction.

    Attributes:
        belief: By label value, the network's own mean probability for a structure that was fitted to the edges.
        guided: Whether the atlas steered the network, so that the prediction looks plausible by construction.
        recognition: The label-free check's score before any gradient step, where there was a check.
    """

    prediction: Prediction
    account: Account
    belief: Mapping[int, float] = field(default_factory=dict)
    guided: bool = False
    recognition: float | None = None


def aim(
    network: Network, image: Tensor, found: Survey, options: Options, generator: torch.Generator, reporter: Reporter
) -> Target:
    """The target, with its window over the anatomy that the unadapted prediction found.

    With another domain's batch statistics a network may find nothing or nonsense, so the scan's own are tried too.
    """
    target = Target.around(image, found, network)
    if options.adapt == "auto" and uses_stored_statistics(network) and not target.is_whole:
        other = predict_scan([adaptable_copy(network)], image, found.atlas, generator, reporter).survey
        if soundness(other, network.part) > soundness(found, network.part):
            return Target.around(image, other, network)
    return target


def adapt(
    networks: Sequence[Network],
    targets: Sequence[Target],
    surveys: Sequence[Survey],
    *,
    options: Options,
    structures: Sequence[int],
    source: Source,
    generator: torch.Generator,
    reporter: Reporter,
) -> Adapted:
    """Adapt copies of the networks to the targets, of whose unadapted predictions `surveys` tell."""
    deadline = time.monotonic() + (options.time_limit or float("inf"))

    def out_of_time() -> bool:
        return time.monotonic() > deadline

    if options.adapt != "auto":
        return _by_recipe(networks, targets, options, structures, out_of_time, generator, reporter)
    search = AutoAdaptation(networks[0], targets, surveys, source, structures, generator)
    account = search.run(options, out_of_time, reporter)
    best, others = search.best.network, [] if search.guided else networks[1:]
    if not uses_stored_statistics(best):
        others = [adaptable_copy(network) if uses_stored_statistics(network) else network for network in others]
    return Adapted([best, *others], account, search)


def _by_recipe(
    networks: Sequence[Network],
    targets: Sequence[Target],
    options: Options,
    structures: Sequence[int],
    out_of_time: Callable[[], bool],
    generator: torch.Generator,
    reporter: Reporter,
) -> Adapted:
    recipe = options.applied_to(FIXED[options.adapt])
    starts = [network for _ in range(recipe.members) for network in networks]
    members: list[Network] = []
    losses: dict[int, list[float]] = {}
    for index, start in enumerate(starts):
        if members and out_of_time():
            break
        members.append(adaptable_copy(start))
        share = reporter.part(index / len(starts), (index + 1) / len(starts))
        for step, loss in enumerate(descend(members[-1], targets, recipe, structures, generator, share), 1):
            losses.setdefault(step, []).append(loss)
            if out_of_time():
                break
    curve = tuple(Point(step, sum(each) / len(each)) for step, each in losses.items())
    return Adapted(members, Account(method=options.adapt, kept=True, best_step=len(curve), curve=curve, recipe=recipe))


def conclude(
    adapted: Adapted, target: Target, unadapted: Prediction, generator: torch.Generator, reporter: Reporter
) -> Outcome:
    """Predict the whole of the one scan that was adapted to."""
    search, part, image = adapted.search, adapted.networks[0].part, target.with_tone(adapted.tone).image
    if search is None:
        return Outcome(predict_scan(adapted.networks, image, target.atlas, generator, reporter), adapted.account)
    # The check's window is one network's unmirrored opinion, and its faces are its weakest part.
    blend = search.guided or (target.holds_anatomy and len(adapted.networks) == 1 and not part.mirror_axes)
    if adapted.account.kept and not (blend and (target.is_whole or not search.started_poorly)):
        logits = predict_scan(adapted.networks, image, target.atlas, generator, reporter).logits
    else:
        logits = unadapted.logits.clone()
    if blend:
        target.blend_into(logits, search.window_logits(unadapted.logits))
    unfitted = fit_to_edges(logits, target.original, part, target.atlas)
    found = survey(logits, part, target.atlas)
    label_map = found.without_strays()
    belief = {
        value: float(probability.cpu().numpy()[mask].mean())
        for value, (box, probability) in unfitted.items()
        if (mask := label_map[box] == value).any()
    }
    return Outcome(Prediction(logits, found), adapted.account, belief, search.guided, search.recognition)
