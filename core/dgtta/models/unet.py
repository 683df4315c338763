"""nnU-Net's U-Nets (Isensee et al., Nature Methods 2021), in blocks that stay channels-last throughout.

Parameters carry nnU-Net's names. Convolutions ahead of a normalisation have no bias: the mean that is subtracted
cancels it, so importers drop it or, under batch norm, fold it into the stored mean.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dgtta.models.convolution import convolve
from dgtta.models.description import UNetSpec

_CHANNEL_MULTIPLE = 8  # what tensor cores need


class Norm(nn.Module):
    """Instance or batch normalisation. Batch norm uses its stored statistics in eval mode, if it still has them."""

    running_mean: Tensor | None
    running_var: Tensor | None

    def __init__(self, width: int, spec: UNetSpec) -> None:
        super().__init__()
        self.eps, self.per_sample = spec.norm_eps, spec.norm == "instance"
        self.weight = nn.Parameter(torch.ones(width))
        self.bias = nn.Parameter(torch.zeros(width))
        self.register_buffer("running_mean", None if self.per_sample else torch.zeros(width))
        self.register_buffer("running_var", None if self.per_sample else torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        """It may overwrite x."""
        # Instance norm is batch norm of one sample, and only batch norm has channels-last kernels.
        if self.per_sample and len(x) > 1:
            return torch.cat([self.forward(sample) for sample in x.split(1)])
        stored, own_statistics = (self.running_mean, self.running_var), self.training or self.running_mean is None
        if x.is_cpu and not torch.is_grad_enabled():  # fresh memory would take half as long again
            out = x, x.new_empty(0), x.new_empty(0)
            torch.native_batch_norm(x, self.weight, self.bias, *stored, own_statistics, 0.1, self.eps, out=out)
            return x
        return F.batch_norm(x, *stored, self.weight, self.bias, own_statistics, 0.1, self.eps)


class _Conv(nn.Conv3d):
    def forward(self, x: Tensor | tuple[Tensor, Tensor]) -> Tensor:
        """Two inputs stand for their concatenation, which takes longer to make than a sum does."""
        weight = self.weight
        if isinstance(x, tuple):
            first, second = (convolve(*half, self.stride) for half in zip(x, weight.chunk(2, 1), strict=True))
            return first.add_(second)
        if x.shape[1] > self.in_channels:
            weight = F.pad(weight, (0,) * 7 + (x.shape[1] - self.in_channels,))
        return convolve(x, weight, self.stride)


class _Enlarge(nn.ConvTranspose3d):
    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        """With the kernel as wide as the stride, a transposed convolution is a matrix product and a shuffle."""
        assert self.bias is not None
        weight = self.weight.permute(2, 3, 4, 1, 0).flatten(0, 3)
        blocks = F.linear(x.movedim(1, -1), weight, self.bias.repeat(math.prod(self.stride)))
        blocks = blocks.unflatten(-1, (*self.stride, -1)).permute(0, 1, 4, 2, 5, 3, 6, 7)
        size = (n * step for n, step in zip(x.shape[2:], self.stride, strict=True))
        return blocks.reshape(len(x), *size, -1).movedim(-1, 1)


class _Block(nn.Module):
    def __init__(
        self,
        spec: UNetSpec,
        widths: tuple[int, int],
        kernel: Sequence[int],
        stride: Sequence[int],
        activate: bool = True,
    ) -> None:
        super().__init__()
        self.conv = _Conv(*widths, kernel, stride, bias=False)  # type: ignore[arg-type]
        self.norm = Norm(widths[1], spec)
        self.slope = spec.slope if activate else None

    def forward(self, x: Tensor | tuple[Tensor, Tensor]) -> Tensor:
        x = self.norm(self.conv(x))
        return x if self.slope is None else F.leaky_relu(x, self.slope, inplace=True)


class _Residual(nn.Module):
    def __init__(self, spec: UNetSpec, widths: tuple[int, int], kernel: Sequence[int], stride: Sequence[int]) -> None:
        super().__init__()
        self.conv1 = _Block(spec, widths, kernel, stride)
        self.conv2 = _Block(spec, (widths[1], widths[1]), kernel, (1, 1, 1), activate=False)
        self.skip = nn.Sequential()
        if max(stride) > 1:
            self.skip.append(nn.AvgPool3d(stride))  # type: ignore[arg-type]
        if widths[0] != widths[1]:
            self.skip.append(_Block(spec, widths, (1, 1, 1), (1, 1, 1), activate=False))
        self.slope = spec.slope

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(self.conv2(self.conv1(x)) + self.skip(x), self.slope, inplace=True)


def _named(name: str, module: nn.Module) -> nn.Sequential:
    holder = nn.Sequential()
    holder.add_module(name, module)
    return holder


def _stack(
    kind: type[_Block | _Residual], spec: UNetSpec, stage: int, width_in: int, depth: int, stride: Sequence[int]
) -> nn.Sequential:
    width, kernel = spec.widths[stage], spec.kernels[stage]
    first = kind(spec, (width_in, width), kernel, stride)
    rest = [kind(spec, (width, width), kernel, (1, 1, 1)) for _ in range(depth - 1)]
    return _named("convs" if kind is _Block else "blocks", nn.Sequential(first, *rest))


class _Encoder(nn.Module):
    def __init__(self, spec: UNetSpec, channels: int) -> None:
        super().__init__()
        self.stem = _stack(_Block, spec, 0, channels, 1, (1, 1, 1)) if spec.residual else nn.Sequential()
        self.stages = nn.ModuleList()
        for stage, width_in in enumerate([spec.widths[0] if spec.residual else channels, *spec.widths[:-1]]):
            kind = _Residual if spec.residual else _Block
            stack = _stack(kind, spec, stage, width_in, spec.encoder_depths[stage], spec.strides[stage])
            self.stages.append(stack if spec.residual else nn.Sequential(stack))

    def forward(self, x: Tensor) -> list[Tensor]:
        x, skips = self.stem(x), []
        for stage in self.stages:
            x = stage(x)
            skips.append(x)
        return skips


class _Decoder(nn.Module):
    def __init__(self, spec: UNetSpec) -> None:
        super().__init__()
        self.transpconvs, self.stages = nn.ModuleList(), nn.ModuleList()
        for stage, depth in zip(reversed(range(len(spec.widths) - 1)), spec.decoder_depths, strict=True):
            width, stride = spec.widths[stage], spec.strides[stage + 1]
            self.transpconvs.append(_Enlarge(spec.widths[stage + 1], width, stride, stride))
            self.stages.append(_stack(_Block, spec, stage, 2 * width, depth, (1, 1, 1)))

    def forward(self, skips: list[Tensor]) -> Tensor:
        x = skips.pop()
        for enlarge, stage in zip(self.transpconvs, self.stages, strict=True):
            x = stage((enlarge(x), skips.pop()))
        return x


class UNet(nn.Module):
    """Maps (batch, channels, *size) to logits (batch, outputs, *size). The strides must divide the size."""

    def __init__(self, spec: UNetSpec, channels: int, outputs: int) -> None:
        super().__init__()
        self.encoder = _Encoder(spec, channels)
        self.decoder = _Decoder(spec)
        self.head = nn.Conv3d(spec.widths[0], outputs, 1)

    def forward(self, x: Tensor, keep: Tensor | None = None) -> Tensor:
        """`keep` lists the output channels to compute, where not all are wanted."""
        spare = -x.shape[1] % _CHANNEL_MULTIPLE if x.is_cuda else 0
        x = F.pad(x.movedim(1, -1), (0, spare)).contiguous().movedim(-1, 1)
        features = self.decoder(self.encoder(x))
        weight, bias = self.head.weight.flatten(1), self.head.bias
        assert bias is not None
        if keep is not None:
            weight, bias = weight[keep], bias[keep]
        return F.linear(features.movedim(1, -1), weight, bias).movedim(-1, 1)
