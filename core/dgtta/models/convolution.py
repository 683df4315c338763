"""3D convolution that stays on oneDNN's kernels on the CPU.

For one sample of modest size, torch picks a reference kernel that is five to ten times slower, forward and
backward. The forward kernel can be asked for by name; the gradients are posed as problems for which torch picks it.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from dgtta.models import winograd


def convolve(x: Tensor, weight: Tensor, stride: tuple[int, ...]) -> Tensor:
    """Convolve channels-last x with an odd-sized kernel, zero-padded by half the kernel and without a bias."""
    if x.device.type == "cpu" and x.dtype == torch.float32 and torch.backends.mkldnn.is_available():
        return _OneDnnConvolution.apply(x, weight, stride)
    return F.conv3d(x, weight, None, stride, _padding(weight))


def _padding(weight: Tensor) -> list[int]:
    return [size // 2 for size in weight.shape[2:]]


def _forward(x: Tensor, weight: Tensor, stride: tuple[int, ...]) -> Tensor:
    if winograd.suits(x, weight, stride):
        return winograd.forward(x, weight)
    y = torch.mkldnn_convolution(x, weight, None, _padding(weight), stride, (1, 1, 1), 1)
    return y.contiguous(memory_format=torch.channels_last_3d)  # one channel in leaves the layout open


class _OneDnnConvolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: tuple[int, ...]) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride = stride
        return _forward(x, weight, stride)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (x, weight), stride = ctx.saved_tensors, ctx.stride
        wants_x, wants_weight, _ = ctx.needs_input_grad
        grad = grad.contiguous(memory_format=torch.channels_last_3d)
        strided, mixed = max(stride) > 1, wants_weight and winograd.suits(x, weight, stride)
        grad_x, grad_weight = _gradients_by_slice(
            grad, x, weight, stride, wants_x and strided, wants_weight and not mixed
        )
        if mixed:
            grad_weight = winograd.weight_gradient(grad, x, weight)
        if wants_x and not strided:
            grad_x = _forward(grad, weight.flip(2, 3, 4).transpose(0, 1), stride)
        return grad_x, grad_weight, None


def _gradients_by_slice(
    grad: Tensor, x: Tensor, weight: Tensor, stride: tuple[int, ...], wants_x: bool, wants_weight: bool
) -> tuple[Tensor | None, Tensor | None]:
    """Each plane of the kernel is a 2D convolution over a batch of slices."""
    grad_x = torch.zeros_like(x) if wants_x else None
    grad_weight = torch.zeros_like(weight) if wants_weight else None
    (reach, *padding), step = _padding(weight), stride[0]
    for plane in range(weight.shape[2] if wants_x or wants_weight else 0):
        shift = plane - reach
        first, end = max(0, -(shift // step)), min(grad.shape[2], (x.shape[2] - 1 - shift) // step + 1)
        sources = slice(first * step + shift, (end - 1) * step + shift + 1, step)
        for sample in range(len(x) if end > first else 0):
            of_x, of_weight, _ = torch.ops.aten.convolution_backward(
                grad[sample, :, first:end].transpose(0, 1),
                x[sample, :, sources].transpose(0, 1).contiguous(memory_format=torch.channels_last),
                weight[:, :, plane],
                *(None, stride[1:], padding, (1, 1), False, (0, 0), 1, (wants_x, wants_weight, False)),
            )
            if grad_x is not None:
                grad_x[sample, :, sources] += of_x.transpose(0, 1)
            if grad_weight is not None:
                grad_weight[:, :, plane] += of_weight
    return grad_x, grad_weight
