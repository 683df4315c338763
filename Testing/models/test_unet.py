from unittest.mock import patch

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from dgtta.models import winograd
from dgtta.models.convolution import convolve
from dgtta.models.description import UNetSpec
from dgtta.models.unet import UNet

SPEC = UNetSpec(
    widths=(4, 8),
    kernels=((1, 3, 3), (3, 3, 3)),
    strides=((1, 1, 1), (1, 2, 2)),
    encoder_depths=(1, 2),
    decoder_depths=(1,),
)


def triple(values):
    return st.tuples(values, values, values)


def assert_convolves_as_torch(x, weight, stride):
    inputs = x.contiguous(memory_format=torch.channels_last_3d).requires_grad_(), weight.requires_grad_()
    ours, theirs = convolve(*inputs, stride), F.conv3d(*inputs, None, stride, [k // 2 for k in weight.shape[2:]])
    grad = torch.randn(theirs.shape)
    for mine, expected in zip(*((y, *torch.autograd.grad(y, inputs, grad)) for y in (ours, theirs)), strict=True):
        torch.testing.assert_close(mine, expected, atol=1e-4 * float(expected.detach().abs().max()), rtol=0)


@given(triple(st.integers(1, 7)), triple(st.sampled_from([1, 3, 5])), triple(st.integers(1, 2)), st.integers(1, 2))
def test_convolution_and_its_gradients_equal_torchs(size, kernel, stride, batch):
    torch.manual_seed(0)
    assert_convolves_as_torch(torch.randn(batch, 3, *size), torch.randn(4, 3, *kernel), stride)


@settings(max_examples=20)
@given(st.integers(6, 27), st.sampled_from([(13, 14), (3, 70)]), st.integers(1, 2), st.sampled_from([1, 10**6]))
def test_winograds_convolution_and_its_gradients_equal_torchs(depth, plane, batch, chunk):
    torch.manual_seed(0)
    x, weight = torch.randn(batch, 12, depth, *plane), torch.randn(13, 12, 3, 3, 3)
    assert winograd.suits(x, weight, (1, 1, 1))
    with patch.object(winograd, "_CHUNK_VALUES", chunk):
        assert_convolves_as_torch(x, weight, (1, 1, 1))


def test_enlarging_equals_a_transposed_convolution():
    enlarge = UNet(SPEC, 1, 3).decoder.transpconvs[0]
    x = torch.randn(2, 8, 3, 4, 5)
    expected = F.conv_transpose3d(x, enlarge.weight, enlarge.bias, enlarge.stride)
    torch.testing.assert_close(enlarge(x), expected)


def test_instance_norm_treats_each_sample_alone():
    net, x = UNet(SPEC, 1, 3), torch.randn(2, 1, 4, 8, 8)
    torch.testing.assert_close(net(x)[1:], net(x[1:]))


@pytest.mark.parametrize("keep", [[0, 2], [1]])
def test_a_cut_head_gives_the_chosen_channels(keep):
    net, x = UNet(SPEC, 1, 3), torch.randn(1, 1, 4, 8, 8)
    torch.testing.assert_close(net(x, torch.tensor(keep)), net(x)[:, keep])
