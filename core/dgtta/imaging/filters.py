"""Separable linear operations on tensors. As matrix products they run many times faster than as convolutions."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor


def crop(x: Tensor, box: Iterable[slice]) -> Tensor:
    """A view of a box in the last three axes."""
    first, second, third = box
    return x[..., first, second, third]


def along_axes(x: Tensor, matrices: Sequence[Tensor]) -> Tensor:
    """Apply one (new size, old size) matrix along each of the last three axes."""
    first, second, third = matrices
    x = second @ (x @ third.T)
    return (first @ x.flatten(-2)).unflatten(-1, x.shape[-2:])


def blur(x: Tensor, sigma: float = 1.0) -> Tensor:
    """A five-tap Gaussian along each of the last three axes, with edges replicated. Sigma is in voxels."""
    offsets = torch.arange(-2, 3, device=x.device)
    taps = (-0.5 * (offsets / sigma) ** 2).softmax(0).to(x.dtype)
    matrices = []
    for n in x.shape[-3:]:
        columns = (torch.arange(n, device=x.device)[:, None] + offsets).clamp(0, n - 1)
        matrices.append(x.new_zeros(n, n).scatter_add_(1, columns, taps.expand(n, -1)))
    return along_axes(x, matrices)


def smoothing_matrix(size: int, sigma: float) -> Tensor:
    """A Gaussian of any width along one axis, whose rows sum to 1. Its tails stop short of denormal numbers."""
    steps = torch.arange(size)
    return (-0.5 * ((steps[:, None] - steps) / sigma) ** 2).clamp(min=-20).softmax(1)
