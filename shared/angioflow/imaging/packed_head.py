"""A CT without the air around the head, which is more than half of it."""

from dataclasses import dataclass

import numpy as np

from angioflow.imaging.ct import LEFT_OUT, NO_DATA
from angioflow.imaging.kernel import kernel
from angioflow.imaging.volume import Array, Grid, Mask, Volume

_CELL_MM = 2.0
_AIR_BELOW_HU = -500
# The wall of an air sinus is thin too, but lies within this many cells of thicker tissue.
_THIN_WALL_CELLS = 4
# A cone-shaped end hides the skin, so separation may look this far beyond the head there.
_CONE_CELLS = 16
_MOTION_CELLS = 4


@dataclass(frozen=True)
class PackedHead:
    grid: Grid
    ends: Array
    """(rows, 2): the first voxel that is kept of each row, and the one after the last."""
    values: Array

    @classmethod
    def of(cls, ct: Volume) -> "PackedHead":
        """`ct` is as `as_ct` leaves it."""
        step = np.maximum(np.rint(_CELL_MM / ct.grid.spacing_zyx_mm), 1).astype(int)
        cells = ct.voxels[:: step[0], :: step[1], :: step[2]].copy()
        solid = cells > _AIR_BELOW_HU
        # The head holder is too thin to outlast an erosion.
        head = ~_grown(~solid, 1)
        kept = _grown(solid & _grown(head, _THIN_WALL_CELLS), 1)
        # The scalp is measured within slices, so separation looks right up to an overhang's skin.
        kept[1:] |= kept[:-1]
        kept[:-1] |= kept[1:]
        unseen = cells == NO_DATA
        cone = unseen & ~unseen[len(unseen) // 2]
        kept |= _grown(cone, _MOTION_CELLS) & _grown(head, _CONE_CELLS)
        kept |= unseen & _grown(head, _MOTION_CELLS)
        start, stop = kept.argmax(axis=2), kept.shape[2] - kept[:, :, ::-1].argmax(axis=2)
        ends = np.stack([start, stop * kept.any(axis=2)], axis=2) * step[2]
        slices, rows, columns = ct.grid.shape
        ends = ends.repeat(step[0], axis=0)[:slices].repeat(step[1], axis=1)[:, :rows]
        ends = np.minimum(ends, columns).reshape(-1, 2)
        values = np.empty(np.diff(ends).sum(), np.int16)
        _copy_rows(ct.voxels.reshape(-1, columns), ends, values, True)
        return cls(ct.grid, ends, values)

    def unpacked(self) -> Volume:
        """With LEFT_OUT in place of all that was not kept."""
        voxels = np.full(self.grid.shape, LEFT_OUT, np.int16)
        _copy_rows(voxels.reshape(-1, self.grid.shape[2]), self.ends, self.values, False)
        return Volume(voxels, self.grid)


def _grown(mask: Mask, steps: int) -> Mask:
    """Dilated by a cube. SciPy's filter takes ten times as long."""
    grown = mask.copy()
    for axis in range(3):
        turned, reach = grown.swapaxes(0, axis), 0
        while shift := min(reach + 1, steps - reach):
            turned[shift:] |= turned[:-shift]
            turned[:-shift] |= turned[shift:]
            reach += shift
    return grown


@kernel
def _copy_rows(rows: Array, ends: Array, values: Array, pack: bool) -> None:
    at = 0
    for n in range(len(rows)):
        row = rows[n, ends[n, 0] : ends[n, 1]]
        packed = values[at : at + len(row)]
        source, target = (row, packed) if pack else (packed, row)
        for x in range(len(row)):
            target[x] = source[x]
        at += len(row)
