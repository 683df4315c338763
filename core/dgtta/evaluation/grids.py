"""Bring two volumes onto one grid, and find the structures on it."""

from collections.abc import Iterable

import numpy as np

from dgtta.imaging.volume import Box, Volume, onto_grid

_SAME_PLACE = 0.05  # voxels: what single-precision and text headers make of one grid


def _corner_indices(volume: Volume, target: Volume) -> tuple[np.ndarray, np.ndarray]:
    """The target's eight corner voxels as its own indices, and as the volume's."""
    corners = np.indices((2, 2, 2)).reshape(3, -1).T * (np.array(target.shape) - 1)
    to_volume = np.linalg.solve(volume.affine, target.affine)
    return corners, corners @ to_volume[:3, :3].T + to_volume[:3, 3]


def same_grid(volume: Volume, target: Volume) -> bool:
    """Whether the two have the same voxels in the world, in whichever axis order."""
    turned = volume.reoriented(target.axes)
    own, other = _corner_indices(turned, target)
    return turned.shape == target.shape and bool(np.abs(own - other).max() < _SAME_PLACE)


def overlaps(volume: Volume, target: Volume) -> bool:
    """Whether the two fields of view meet, as far as their bounding boxes tell."""
    _, corners = _corner_indices(volume, target)
    return bool(np.all(corners.max(axis=0) >= -0.5) and np.all(corners.min(axis=0) <= np.array(volume.shape) - 0.5))


def values_on(volume: Volume, target: Volume) -> np.ndarray:
    """The volume's nearest value at each of the target's voxels, and 0 outside it. A view where the grids agree."""
    if same_grid(volume, target):
        return volume.reoriented(target.axes).array
    return onto_grid(volume, target, nearest=True).array


def extended(volume: Volume, over: Volume) -> Volume:
    """With empty slices added along the last axis, as far as the other volume reaches."""
    heights = np.rint(_corner_indices(volume, over)[1][:, 2]).astype(int)
    below, above = max(-heights.min(), 0), max(heights.max() + 1 - volume.shape[2], 0)
    affine = volume.affine.copy()
    affine[:, 3] -= below * affine[:, 2]
    return Volume(np.pad(volume.array, ((0, 0), (0, 0), (below, above))), affine)


def in_memory_order(volume: Volume) -> Volume:
    """A view whose last axis is the one that is adjacent in memory, which makes work on boxes of it fast."""
    order = np.argsort([-abs(stride) for stride in volume.array.strides], kind="stable")
    return Volume(volume.array.transpose(order), volume.affine[:, [*order, 3]])


def find_boxes(label_map: np.ndarray) -> dict[int, Box]:
    """The bounding box of every value but 0, from the two ends of each run of equal voxels along the last axis."""
    ends = np.ones(label_map.shape, bool)
    change = np.not_equal(label_map[..., 1:], label_map[..., :-1])
    np.logical_or(change[..., 1:], change[..., :-1], out=ends[..., 1:-1])
    np.logical_and(ends, label_map, out=ends)
    places = np.unravel_index(np.flatnonzero(ends), label_map.shape)
    values = label_map[places]
    order = np.argsort(values, kind="stable")
    found, starts = np.unique(values[order], return_index=True)
    indices = np.stack(places, axis=1)[order]
    lows, highs = np.minimum.reduceat(indices, starts).tolist(), np.maximum.reduceat(indices + 1, starts).tolist()
    return {int(value): tuple(map(slice, low, high)) for value, low, high in zip(found, lows, highs, strict=True)}


def enclosing(boxes: Iterable[Box]) -> Box:
    """The smallest box that holds them all."""
    return tuple(
        slice(min(part.start for part in parts), max(part.stop for part in parts)) for parts in zip(*boxes, strict=True)
    )
