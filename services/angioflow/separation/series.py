"""A study's registered frames, kept only for the voxels of the head."""

from dataclasses import dataclass

import numpy as np

from angioflow.imaging.ct import NO_DATA
from angioflow.imaging.kernel import kernel
from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Array, Floats, Mask


@dataclass(frozen=True)
class Series:
    head: VoxelSet
    cranial: Mask
    hu: Array
    """(frames, voxels), 16-bit, with NO_DATA; enhancement alone if `subtracted`."""
    times_s: Floats
    anatomy_hu: Array
    """The head without contrast."""
    subtracted: bool = False


def fill_gaps(hu: Array, times_s: Floats) -> tuple[Array, Mask]:
    """Interpolate in time, in place, where a frame did not see a voxel.

    Returns those voxels, and for (frames, those voxels) which values were made up.
    """
    voxels = np.flatnonzero(hu.min(axis=0) == NO_DATA)
    missing = hu[:, voxels] == NO_DATA
    _interpolate(hu, times_s, voxels)
    return voxels, missing


@kernel
def _interpolate(hu: Array, times_s: Floats, voxels: Array) -> None:
    count = len(times_s)
    for voxel in voxels:
        last = -1
        for frame in range(count + 1):
            if frame < count and hu[frame, voxel] == NO_DATA:
                continue
            for gap in range(last + 1, frame):
                if frame == count:
                    hu[gap, voxel] = hu[last, voxel] if last >= 0 else 0
                elif last < 0:
                    hu[gap, voxel] = hu[frame, voxel]
                else:
                    share = (times_s[gap] - times_s[last]) / (times_s[frame] - times_s[last])
                    hu[gap, voxel] = (1 - share) * hu[last, voxel] + share * hu[frame, voxel]
            last = frame
