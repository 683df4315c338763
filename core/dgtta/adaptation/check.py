"""The label-free check: how good a network's result on a scan looks, always from the same two views."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dgtta.adaptation.target import Target, speaks_for
from dgtta.adaptation.views import random_view
from dgtta.imaging.filters import crop
from dgtta.inference.restore import winners
from dgtta.inference.survey import Survey, survey, weighted_mean
from dgtta.models.description import Part
from dgtta.models.network import Network

_FREE_SIZE_CHANGE = 1.25


@dataclass(frozen=True, eq=False)
class Verdict:
    """A network's result over a target's window.

    Attributes:
        sureness: What of the score owes nothing to the atlas.
        logits: The mean of the views, in float16 and on the scan's device.
    """

    score: float
    sureness: float
    logits: Tensor


class Check:
    """Scores networks on one target, from 0 to 1.

    The score is the mean, over a fixed set of structures, of each one's quality times the views' agreement on it.
    A structure that vanishes scores 0, and one without a prior loses for leaving its unadapted size, so that a network
    cannot gain by predicting less.

    Args:
        trusted: Whether the model copes with any contrast. What it was unsure of at first is then probably not there,
            and counts for that much less.
    """

    def __init__(
        self, unadapted: Survey, target: Target, structures: Sequence[int], generator: torch.Generator, *, trusted: bool
    ) -> None:
        self._device, self._seed, self._structures = generator.device, generator.initial_seed() + 1, structures
        self._view = random_view(target.size, self._generator())
        self._voxels = np.bincount(unadapted.label_map[target.box].ravel())
        self._belief = {value: finding.sureness for value, finding in unadapted.findings.items()} if trusted else None

    @torch.no_grad()
    def glance(self, network: Network, target: Target) -> Verdict:
        """From the plain view alone, at half the cost."""
        window, inner = target.window(self._device)
        return self.verdict(network.part, target, crop(network(window, self._generator()), inner), {})

    @torch.no_grad()
    def __call__(self, network: Network, target: Target) -> Verdict:
        (window, inner), generator = target.window(self._device), self._generator()
        other = crop(self._view.undo(network(self._view.of(window), generator)), inner)
        plain, seen = crop(network(window, generator), inner), self._view.seen[inner]
        first, second = (winners(x, network.part)[seen.cpu().numpy()] for x in (plain, other))
        count = max(network.part.outputs) + 1
        both, total = (np.bincount(x, minlength=count) for x in (first[first == second], np.append(first, second)))
        agreement = {int(value): float(2 * both[value] / total[value]) for value in np.flatnonzero(total)}
        return self.verdict(network.part, target, plain.lerp_(other, seen * 0.5), agreement)

    def verdict(self, part: Part, target: Target, logits: Tensor, agreement: Mapping[int, float]) -> Verdict:
        """Score any logits over the window."""
        if not logits.sum(dtype=torch.float32).isfinite():
            raise FloatingPointError("the network gave values that are not finite")
        found = survey(logits, part, target.window_atlas, place=target.holds_anatomy)
        weights, scores = found.expected if speaks_for(target.atlas, part) else {}, found.qualities
        for value in np.flatnonzero(self._voxels).tolist():
            if value in self._structures and value not in weights:
                sizes = self._voxels[value], found.findings[value].voxels if value in found.findings else 0
                weights[value] = float(np.sqrt(sizes[0] * target.atlas.voxel_ml))
                scores[value] = scores.get(value, 0.0) * min(1.0, _FREE_SIZE_CHANGE * min(sizes) / max(sizes))
        if self._belief is not None:
            weights = {value: weight * self._belief.get(value, 0.0) ** 2 for value, weight in weights.items()}
        score = weighted_mean({value: score * agreement.get(value, 1.0) for value, score in scores.items()}, weights)
        kept = logits.clamp(-1e4, 1e4).to(target.image.device, torch.float16)
        return Verdict(score, found.sureness(agreement), kept)

    def _generator(self) -> torch.Generator:
        return torch.Generator(self._device).manual_seed(self._seed)
