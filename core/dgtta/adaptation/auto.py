"""The default adaptation: try the cheap changes first, check after each, keep the best and stop when gains end."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from statistics import fmean

import torch
from torch import Tensor

from dgtta.adaptation.check import Check, Verdict
from dgtta.adaptation.loop import adaptable_copy, descend, uses_stored_statistics
from dgtta.adaptation.options import Account, Options, Point
from dgtta.adaptation.recipes import REFINE, RESCUE
from dgtta.adaptation.target import Target, speaks_for
from dgtta.imaging.filters import crop
from dgtta.inference.survey import Survey
from dgtta.models.description import Source, Tone
from dgtta.models.network import Network
from dgtta.progress import Reporter

_POOR_SCORE, _MIDDLING_SCORE, _POOR_SURENESS, _LEAST_INVERTED_SHARE = 0.28, 0.4, 0.68, 0.5
_GOOD_SCORE = 0.5  # from here on, one fruitless step ends the search
_PATIENCE, _RESCUE_PATIENCE = 2, 3
_TONE_GAIN, _STEP_GAIN = 1.1, 1.01  # factors by which a change must beat the best, to be more than noise
_WORTH_AVERAGING = 0.6  # of the best prediction's score
_AVERAGED_TONES = (Tone(kind="threshold"), Tone(kind="invert"))
_SOLID_WEIGHT, _FEWEST_ORGANS = 0.75, 4
_MOST_CHECKED_SCANS = 4


@dataclass(frozen=True, eq=False)
class Candidate:
    """A network behind a tone curve, with the check's verdict on each checked scan."""

    network: Network
    tone: Tone | None
    verdicts: Sequence[Verdict]
    step: int

    @property
    def score(self) -> float:
        return fmean(verdict.score for verdict in self.verdicts)


class AutoAdaptation:
    """One search, over one scan or across several.

    Attributes:
        best: The best candidate so far.
        recognition: The best score before any gradient step. Later ones flatter: the steps work towards them.
        started_poorly: Whether the unadapted prediction is of no use, even beyond the window.
        guided: Whether the atlas steered it.
    """

    def __init__(
        self,
        network: Network,
        targets: Sequence[Target],
        surveys: Sequence[Survey],
        source: Source,
        structures: Sequence[int],
        generator: torch.Generator,
    ) -> None:
        self._targets, self._source, self._structures, self._generator = targets, source, structures, generator
        self._trusted = source.least_plausibility > 0
        self._checks = [
            (Check(survey, target, structures, generator, trusted=self._trusted), target)
            for survey, target in zip(surveys[:_MOST_CHECKED_SCANS], targets, strict=False)
        ]
        self._curve: list[Point] = []
        self.best = self._judge(network, None, change="none")
        self.recognition = self.best.score
        self.started_poorly = False
        self.guided = False

    def run(self, options: Options, out_of_time: Callable[[], bool], reporter: Reporter) -> Account:
        """Search, and say how it went."""
        if stored := uses_stored_statistics(self.best.network):
            self._offer(self._judge(adaptable_copy(self.best.network), None, change="batch statistics"), 1.0)
        glance = cache(partial(self._glance, self.best.network))
        poor = not self._trusted and self._is_poor(glance)
        self.started_poorly = poor or stored
        if poor and self.best.network.part.preparation.tone is None:
            self._try_tones(glance, out_of_time, reporter.part(0, 0.2))
        self.recognition = self.best.score
        rescue, tone, first = poor and self._has_solid_organs, self.best.tone, self.best.step
        recipe, network = options.applied_to(RESCUE if rescue else REFINE), adaptable_copy(self.best.network)
        targets = [target.with_tone(tone) for target in self._targets]
        patience = _RESCUE_PATIENCE if rescue else 1 if self.best.score >= _GOOD_SCORE else _PATIENCE
        patience *= len(self._checks)
        steps = descend(network, targets, recipe, self._structures, self._generator, reporter.part(0.2, 0.2))
        done, fruitless = 0, 0
        while fruitless < patience and not out_of_time() and (loss := next(steps, None)) is not None:
            gained = self._offer(self._judge(network, tone, loss=loss), _STEP_GAIN)
            done, fruitless = done + 1, 0 if gained else fruitless + 1
            reporter.advance(0.2 + 0.8 * done / min(recipe.steps, done + patience - fruitless + 1))
        step = self.best.step
        self.guided = rescue and step > first
        return Account(method="auto", kept=step > 0, best_step=step, curve=tuple(self._curve), recipe=recipe)

    def window_logits(self, unadapted: Tensor) -> Tensor:
        """The result over the first scan's window: the mean of the best network's views and of other sound opinions.

        Those are the unadapted prediction and, for organs that are known by their shape more than by their contrast,
        predictions through other tone curves. Their errors differ from the views' own.
        """
        (check, target), best = self._checks[0], self.best
        views, part = best.verdicts[0].logits.float(), best.network.part
        if self.guided or best.tone is not None:
            return views
        least = _WORTH_AVERAGING * check.verdict(part, target, views, {}).score
        others = [check.verdict(part, target, crop(unadapted, target.box).float(), {})]
        others += [
            check.glance(best.network, target.with_tone(tone)) for tone in _AVERAGED_TONES * self._has_solid_organs
        ]
        sound = [other.logits for other in others if other.score >= least]
        return sum(sound, 2 * views) / (2 + len(sound))

    @property
    def _has_solid_organs(self) -> bool:
        """A Gaussian stands in for a solid organ, not for a sheet such as the skull, and it takes several to place."""
        atlas, part = self._targets[0].atlas, self.best.network.part
        solid = atlas.weights @ [prior.connected for prior in atlas.priors.values()]
        enough = len(atlas.priors) >= _FEWEST_ORGANS and speaks_for(atlas, part)
        return bool(part.activation == "softmax" and enough and solid > _SOLID_WEIGHT)

    def _is_poor(self, glance: Callable[[Tone], float]) -> bool:
        """Whether the best network has not recognised the scan. One that is sure of odd organs may be right."""
        score = self.best.score
        if score >= _MIDDLING_SCORE or fmean(verdict.sureness for verdict in self.best.verdicts) >= _POOR_SURENESS:
            return False
        # In between, it has not if it goes by contrast, for then the contrast is the likely cause.
        return score < _POOR_SCORE or glance(Tone(kind="invert")) < _LEAST_INVERTED_SHARE * score

    def _glance(self, network: Network, tone: Tone) -> float:
        return fmean(check.glance(network, target.with_tone(tone)).score for check, target in self._checks)

    def _try_tones(self, glance: Callable[[Tone], float], out_of_time: Callable[[], bool], reporter: Reporter) -> None:
        network, quantiles, glances = self.best.network, self._source.quantiles, {}
        tones = [Tone(kind="compress"), Tone(kind="threshold"), Tone(kind="invert")]
        for tone in reporter.each([*tones, Tone(kind="match", quantiles=quantiles)] if quantiles else tones):
            if out_of_time():
                return
            glances[tone] = glance(tone)
        tone = max(glances, key=glances.__getitem__)
        self._offer(self._judge(network, tone, change=f"tone curve: {tone.kind}"), _TONE_GAIN)

    def _judge(self, network: Network, tone: Tone | None, *, loss: float | None = None, change: str = "") -> Candidate:
        verdicts = [check(network, target.with_tone(tone)) for check, target in self._checks]
        candidate = Candidate(network, tone, verdicts, len(self._curve))
        self._curve.append(Point(candidate.step, loss, candidate.score, change))
        return candidate

    def _offer(self, candidate: Candidate, gain: float) -> bool:
        better = candidate.score > gain * self.best.score
        if better:
            self.best = replace(candidate, network=copy.deepcopy(candidate.network))
        return better
