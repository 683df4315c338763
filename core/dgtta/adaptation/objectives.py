"""What adaptation minimises. Each objective gives the loss of one patch of a target."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from dgtta.adaptation.guide import guided_labels
from dgtta.adaptation.recipes import Recipe
from dgtta.adaptation.target import Target
from dgtta.adaptation.views import random_patch, random_view
from dgtta.errors import DgttaError
from dgtta.features.gin import gin
from dgtta.imaging.filters import crop
from dgtta.inference.restore import winners
from dgtta.models.network import Network

_EPSILON = 1e-3
_GUIDANCE_DECAY = 0.8  # each step
_STRIDE = 2
_THINNED = (slice(None, None, _STRIDE),) * 3


def consistency_loss(first: Tensor, second: Tensor, mask: Tensor, skip: int = 0) -> Tensor:
    """One minus DG-TTA's Dice with d = 2 of two (channels, *size) maps, averaged over all but `skip` first channels."""
    weights = mask.expand(first.shape[1:]).flatten().to(first.dtype)
    overlap, apart = (x.flatten(1) @ weights for x in (first * second, (first - second).square()))
    return (apart / (apart + 2 * overlap + _EPSILON))[skip:].mean()


class Objectives:
    """The objectives for one network. Each method has the name that a recipe gives it."""

    def __init__(self, network: Network, recipe: Recipe, structures: Sequence[int], generator: torch.Generator) -> None:
        self._network, self._recipe, self._generator = network, recipe, generator
        self._outputs, self._softmax = network.part.outputs, network.part.activation == "softmax"
        chosen = [channel for channel, value in enumerate(self._outputs) if value in (0, *structures)]
        self._keep = torch.tensor(chosen, device=generator.device)
        self._shares: Tensor | None = None
        self._guidance = 1.0

    def consistency(self, target: Target) -> Tensor:
        """DG-TTA: two views of a patch should give the same structures."""
        patch, maps, mask = self._patch(target), [], torch.tensor(True)
        for _ in range(2):
            view = random_view(patch.shape[2:], self._generator, self._recipe.bend)
            x = view.of(patch)
            view = replace(view, back=view.back[_THINNED]) if self._recipe.focused else view
            if self._recipe.gin and torch.rand((), generator=self._generator, device=x.device) < self._recipe.gin:
                x = gin(x, self._generator)
            logits = view.undo(self._network(x, self._generator, self._keep))[0]
            maps.append(logits.softmax(0) if self._softmax else logits.sigmoid())
            mask = mask & view.seen
        return consistency_loss(maps[0], maps[1], mask, skip=int(self._softmax))

    def entropy(self, target: Target) -> Tensor:
        """Tent (Wang et al., ICLR 2021): predictions should be certain."""
        log_p = self._log_probabilities(self._network(self._patch(target), self._generator, self._keep))
        return -(log_p.exp() * log_p).sum(-1).mean()

    def adami(self, target: Target) -> Tensor:
        """AdaMI (Bateson et al., MedIA 2022): predictions should be certain, with the source's class ratios."""
        rows = [row for row, channel in self._prior_channels(target).items() if channel in self._keep]
        if not rows or not self._softmax:
            raise DgttaError(
                "AdaMI needs a softmax model that knows the usual volumes of the chosen structures.",
                "Choose another method.",
            )
        keep = self._keep.new_tensor([0, *(self._prior_channels(target)[row] for row in rows)])
        field_ml = target.image.numel() * target.atlas.voxel_ml
        ratios = target.atlas.volumes_ml[rows] / max(field_ml, 2 * target.atlas.volumes_ml[rows].sum())
        log_p = self._log_probabilities(self._network(self._patch(target), self._generator, keep))
        p, usual = log_p.exp(), log_p.new_tensor([1 - ratios.sum(), *ratios])
        shares = p.flatten(0, -2).mean(0)
        # The ratios hold for the whole scan, not for one patch, so they are compared with a running mean.
        earlier = shares.detach() if self._shares is None else self._shares
        self._shares = earlier.lerp(shares.detach(), 1 / self._recipe.patches)
        shares = self._shares + shares - shares.detach()
        entropy = -((p * log_p) @ ((1 / usual) / (1 / usual).sum())).mean()
        return entropy + (shares * (shares / usual + 1e-10).log()).sum()

    def anatomy(self, target: Target) -> Tensor:
        """The prediction of the fixed window should equal itself as corrected by the atlas."""
        window, inner = target.window(self._generator.device)
        logits = crop(self._network(window, self._generator), inner)
        atlas = target.window_atlas
        atlas = atlas.placed(winners(logits.detach(), self._network.part)) if target.holds_anatomy else atlas
        logits, channels = crop(logits[0], _THINNED).contiguous(), list(self._prior_channels(target).values())
        image = target.original[0, 0][target.box][_THINNED].to(logits.device)
        labels = guided_labels(logits, image, atlas, self._network.part, _STRIDE, self._guidance)
        log_p = logits.log_softmax(0)
        self._guidance *= _GUIDANCE_DECAY ** (1 / self._recipe.patches)
        p, wanted = log_p.exp()[channels], labels[channels]
        dice = (2 * (p * wanted).sum((1, 2, 3)) + 1) / ((p + wanted).sum((1, 2, 3)) + 1)
        return 1 - dice @ dice.new_tensor(atlas.weights) - (labels * log_p).sum(0).mean()

    def _patch(self, target: Target) -> Tensor:
        if self._recipe.focused:
            size = np.minimum(target.size, self._network.part.patch).tolist()
            return random_patch(crop(target.image, target.box), size, self._generator)
        return random_patch(target.image, self._network.part.patch, self._generator)

    def _log_probabilities(self, logits: Tensor) -> Tensor:
        """With the classes last. A region is two classes: in and out."""
        logits = logits.movedim(1, -1)
        return (logits if self._softmax else torch.stack([logits, torch.zeros_like(logits)], -1)).log_softmax(-1)

    def _prior_channels(self, target: Target) -> dict[int, int]:
        return {row: self._outputs.index(value) for row, value in enumerate(target.atlas.priors)}
