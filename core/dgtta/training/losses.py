"""Dice + cross-entropy, DOMINO (Stolte et al., MICCAI 2022) and DOMINO++ (Stolte et al., MICCAI 2023)."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from dgtta.training.settings import LossName

_CPU_VALUES = 200_000  # at a time, so that they stay in the cache


@dataclass(frozen=True, eq=False)
class Loss:
    """With L = Dice + cross-entropy and P the voxel mean of sum_j W[true class, j] p_j:

    "dice-ce" is L, "domino" is L + P, and "domino++" is (1 - beta) L + beta s P, where beta falls from 1 to 0 over
    the run and s is the power of ten at L.

    Attributes:
        penalty: W, with any weight multiplied in, on the device of the logits.
        scale: Whether s is the power of ten below L, as in the published code, or the nearest one.
    """

    name: LossName = "dice-ce"
    penalty: Tensor | None = None
    scale: Literal["floor", "nearest"] = "floor"

    def __call__(self, logits: Tensor, classes: Tensor, done: float = 0.0) -> Tensor:
        """
        Args:
            logits: (batch, outputs, *size).
            classes: (batch, *size). Negative ones are left out.
            done: The share of the steps that lie behind.
        """
        size = _CPU_VALUES // logits.shape[1] if logits.is_cpu else classes.numel()
        slabs = map(_sums, logits.movedim(1, -1).flatten(0, -2).split(size), classes.flatten().split(size))
        confusion, sizes, likelihood = (torch.stack(parts).sum(0) for parts in zip(*slabs, strict=True))
        voxels = sizes.sum().clamp_min(1)
        dice = (2 * confusion.diagonal() + 1) / (confusion.sum(0) + sizes + 1)
        base = 1 - dice[1:].mean() - likelihood / voxels
        if self.penalty is None:
            return base
        penalty = (self.penalty * confusion).sum() / voxels
        if self.name == "domino":
            return base + penalty
        exponent = base.detach().clamp_min(1e-12).log10()
        scale = 10 ** (exponent.floor() if self.scale == "floor" else exponent.round())
        return done * base + (1 - done) * scale * penalty


def _sums(logits: Tensor, classes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Of (voxels, outputs): the soft confusion matrix, each class's size, and the log-likelihood.

    Row i of the matrix sums the probabilities over the voxels of class i. Dice and the penalty both follow from it.
    """
    log_p = logits.T.log_softmax(0)  # with the voxels innermost, it runs on whole vectors however few the classes are
    truth = (classes == torch.arange(len(log_p), device=classes.device)[:, None]).to(log_p.dtype)
    return truth @ log_p.exp().T, truth.sum(1), (truth * log_p).sum()
