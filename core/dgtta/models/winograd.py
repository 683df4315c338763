"""3D convolution with half the multiplications: Winograd's F(4, 3) along the first axis (Lavin and Gray, CVPR 2016).

Four slices of the output take six 2D convolutions of mixed input slices, where the direct way takes twelve.
Tensors are channels-last, the stride is 1, and the padding keeps the size.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.grad import conv2d_weight

_TILE = 4
_CHUNK_VALUES = 700_000  # of one operand of a 2D convolution, so that all of them stay in the cache
_LEAST_CHANNELS, _LEAST_DEPTH, _LEAST_VOXELS = 12, 6, 1000  # below these, mixing the slices costs more than it saves

# Toom-Cook at 0, 1, -1, 2, -2 and infinity: how the input, the kernel and the output's gradient are mixed.
_INPUT = torch.tensor(
    [
        [4.0, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_KERNEL = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_GRADIENT = torch.tensor([[1.0, 0, 0, 0], [1, 1, 1, 1], [1, -1, 1, -1], [1, 2, 4, 8], [1, -2, 4, -8], [0, 0, 0, 1]])


def suits(x: Tensor, weight: Tensor, stride: tuple[int, ...]) -> bool:
    large = min(weight.shape[:2]) >= _LEAST_CHANNELS and x.shape[2] >= _LEAST_DEPTH
    return large and x[0, 0].numel() >= _LEAST_VOXELS and weight.shape[2:] == (3, 3, 3) and max(stride) == 1


def forward(x: Tensor, weight: Tensor) -> Tensor:
    kernels = (_KERNEL @ weight.permute(2, 0, 3, 4, 1).reshape(3, -1)).view(6, len(weight), 3, 3, -1).movedim(-1, 2)
    y = x.new_empty(len(x), math.ceil(x.shape[2] / _TILE), _TILE, *x.shape[3:], len(weight)).movedim(-1, 3)
    for sample, tiles in _chunks(x):
        first, one, minus_one, two, minus_two, last = (
            torch.mkldnn_convolution(slices, kernel, None, (1, 1), (1, 1), (1, 1), 1)
            for slices, kernel in zip(_mixed(_INPUT, x[sample], tiles), kernels, strict=True)
        )
        odd, far_odd, even, far_even = one - minus_one, two - minus_two, one.add_(minus_one), two.add_(minus_two)
        terms = (first.add_(even), far_even), (odd, far_odd), (even, far_even), (last.add_(odd), far_odd)
        for power, (near, far) in enumerate(terms):
            torch.add(near, far, alpha=2**power, out=y[sample, tiles.start : tiles.stop, power])
    y = y.flatten(1, 2)[:, : x.shape[2]].transpose(1, 2).contiguous(memory_format=torch.channels_last_3d)
    return y.detach()  # autograd forbids changing a view in place


def weight_gradient(grad: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    totals = weight.new_zeros(6, *weight[:, :, 0].shape)
    for sample, tiles in _chunks(x):
        inputs, gradients = _mixed(_INPUT, x[sample], tiles), _mixed(_GRADIENT, grad[sample], tiles)
        for total, slices, gradient in zip(totals, inputs, gradients, strict=True):
            total += conv2d_weight(slices, total.shape, gradient, padding=1)
    return torch.einsum("mk,moihw->oikhw", _KERNEL, totals)


def _chunks(x: Tensor) -> Iterator[tuple[int, range]]:
    """Samples, and runs of tiles. With one tile alone, torch would leave oneDNN for its slow reference kernel."""
    tiles = math.ceil(x.shape[2] / _TILE)
    count = max(1, tiles // max(2, _CHUNK_VALUES // x[0, :, 0].numel()))
    for sample in range(len(x)):
        for index in range(count):
            yield sample, range(index * tiles // count, (index + 1) * tiles // count)


def _mixed(mixing: Tensor, x: Tensor, tiles: range) -> Tensor:
    """Of (channels, depth, height, width), six batches of one slice per tile. Slices beyond the ends count as zero."""
    slices, reach = x.movedim(0, -1).flatten(1), mixing.shape[1]
    mixed = x.new_empty(6, len(tiles), slices.shape[1])
    for index, tile in enumerate(tiles):
        start = tile * _TILE - (reach - _TILE) // 2
        low, high = max(start, 0), min(start + reach, len(slices))
        torch.mm(mixing[:, low - start : high - start], slices[low:high], out=mixed[:, index])
    return mixed.unflatten(2, (*x.shape[2:], len(x))).movedim(-1, 2)
