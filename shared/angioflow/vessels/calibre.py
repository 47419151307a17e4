"""A vessel's radius and its ends to a fraction of a voxel, from rays to its wall."""

import numpy as np

from angioflow.imaging.kernel import kernel
from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Array, Floats

_RAYS = 12
_STEP_VOXELS = 0.125
# At a fork some rays run up the other branch; none counts for more than this many depths.
_MAX_DEPTHS = 1.5
_MAX_TIP_SHIFT_VOXELS = 3


class Lumen:
    """Measures a mask from points inside it. `tangents` are unit vectors in LPS."""

    def __init__(self, voxels: VoxelSet) -> None:
        self._box = voxels.painted_box()
        self._grid = voxels.grid.subgrid(self._box.shape, voxels.box[0])
        self._voxel_mm = float(voxels.grid.spacing_zyx_mm.min())

    def radii_mm(self, points_mm: Floats, tangents: Floats, depth_mm: Floats) -> Floats:
        """The radius of the circle with the area of the cross-section at each point."""
        u = np.cross(tangents, np.eye(3)[np.abs(tangents).argmin(axis=1)])
        u /= np.linalg.norm(u, axis=1, keepdims=True)
        v = np.cross(tangents, u)
        limit_mm = _MAX_DEPTHS * depth_mm + self._voxel_mm
        rays_mm = [
            self._reach_mm(points_mm, np.cos(angle) * u + np.sin(angle) * v, limit_mm)
            for angle in 2 * np.pi * (np.arange(_RAYS) + 0.5) / _RAYS
        ]
        radii: Floats = np.sqrt(np.mean(np.square(rays_mm), axis=0))
        return radii.clip(min=self._voxel_mm / 2)

    def extended(self, tips_mm: Floats, tangents: Floats, radius_mm: Floats) -> Floats:
        """Thinning wears a tip back; this moves it on to one radius from the vessel's end."""
        limit_mm = radius_mm + _MAX_TIP_SHIFT_VOXELS * self._grid.spacing_zyx_mm.max()
        reach_mm = self._reach_mm(tips_mm, tangents, limit_mm + self._voxel_mm)
        # With no wall ahead, the tip is where a loop was broken.
        ahead_mm = np.where(reach_mm < limit_mm, reach_mm - radius_mm, 0)
        moved: Floats = tips_mm + tangents * ahead_mm.clip(min=0)[:, None]
        return moved

    def _reach_mm(self, points_mm: Floats, ways: Floats, limit_mm: Floats) -> Floats:
        at = self._grid.indices_zyx(points_mm)
        ways = ways @ np.linalg.inv(self._grid.index_to_lps[:3, :3]).T
        return _cast(self._box, at + 0.5, ways, limit_mm, _STEP_VOXELS * self._voxel_mm)


@kernel
def _cast(box: Array, at: Floats, ways: Floats, limit_mm: Floats, step_mm: float) -> Floats:
    reaches = np.empty(len(at))
    nz, ny, nx = box.shape
    for n in range(len(at)):
        reach = step_mm / 2
        while reach < limit_mm[n]:
            z = at[n, 0] + reach * ways[n, 0]
            y = at[n, 1] + reach * ways[n, 1]
            x = at[n, 2] + reach * ways[n, 2]
            inside = 0 <= z < nz and 0 <= y < ny and 0 <= x < nx
            if not inside or box[int(z), int(y), int(x)] == 0:
                break
            reach += step_mm
        reaches[n] = reach - step_mm / 2
    return reaches
