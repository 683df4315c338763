"""An array and its place in the world."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from nibabel import orientations

Box = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class Volume:
    """A 3D array with the 4 x 4 affine that takes its indices to millimetres in RAS world space.

    Attributes:
        array: Indexed (i, j, k), as the affine is. It may be a view with any strides.
        affine: Index (i, j, k, 1) to (right, anterior, superior, 1).
        modality: "CT", "MR" and so on where the file says so, else empty.
        source: What the reader keeps for the writers (a NIfTI header, a DICOM series), valid for this grid only.
    """

    array: np.ndarray
    affine: np.ndarray
    modality: str = ""
    source: Any = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def spacing(self) -> np.ndarray:
        """Millimetres between neighbours along each array axis."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    @property
    def axes(self) -> str:
        """The world direction in which each index grows, to the nearest axis: "RAS", "LPS", "SAR" and so on."""
        return "".join(orientations.aff2axcodes(self.affine))

    def with_array(self, array: np.ndarray) -> "Volume":
        """Other values on the same grid."""
        return replace(self, array=array)

    def reoriented(self, axes: str) -> "Volume":
        """A view with the array's axes permuted and flipped to run along `axes`. No voxel moves in the world."""
        turn = orientations.ornt_transform(orientations.io_orientation(self.affine), orientations.axcodes2ornt(axes))
        affine = self.affine @ orientations.inv_ornt_aff(turn, self.shape)
        return Volume(orientations.apply_orientation(self.array, turn), affine, self.modality)

    def cropped(self, box: Box) -> "Volume":
        """A view of the voxels in the box, which keep their place in the world."""
        affine = self.affine.copy()
        affine[:3, 3] += affine[:3, :3] @ [part.start for part in box]
        return Volume(self.array[box], affine, self.modality)


def bounding_box(mask: np.ndarray) -> Box | None:
    """The smallest box that holds every true voxel, or None if there is none."""
    box = []
    for axis in range(mask.ndim):
        hits = np.flatnonzero(mask.any(axis=tuple(other for other in range(mask.ndim) if other != axis)))
        if not hits.size:
            return None
        box.append(slice(int(hits[0]), int(hits[-1]) + 1))
    return tuple(box)


def onto_grid(volume: Volume, target: Volume, *, nearest: bool) -> Volume:
    """The volume's values at the world positions of the target's voxels, and 0 where it has none."""
    from scipy import ndimage

    to_source = np.linalg.inv(volume.affine) @ target.affine
    array = volume.array if nearest else volume.array.astype(np.float32)
    order = 0 if nearest else 1
    values = ndimage.affine_transform(array, to_source, output_shape=target.shape, order=order, mode="grid-constant")
    return target.with_array(values)


def widened(box: Box, margins: int | np.ndarray) -> Box:
    """The box with a margin, in voxels, on both sides of each axis."""
    voxels = np.rint(np.broadcast_to(margins, len(box))).astype(int).tolist()
    return tuple(slice(max(part.start - by, 0), part.stop + by) for part, by in zip(box, voxels, strict=True))
