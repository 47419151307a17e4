"""CT frames as 16-bit HU, with the voxels that the scanner never measured marked."""

from pathlib import Path

import numpy as np

from angioflow.imaging.files import read_volume
from angioflow.imaging.kernel import kernel
from angioflow.imaging.volume import Array, Volume

NO_DATA = -32768
LEFT_OUT = NO_DATA + 1
"""Stands for the voxels that a `PackedHead` did not keep."""
AIR_HU = -1000
_CORNER_VOXELS = 4
_BLOCK = 16


def read_ct(path: Path) -> Volume:
    """In canonical orientation, with padding set to NO_DATA."""
    return as_ct(read_volume(path))


def as_ct(volume: Volume) -> Volume:
    """As `read_ct`, for a volume in memory, whose voxels it may overwrite."""
    hu = volume.voxels
    if hu.dtype != np.int16:
        hu = np.clip(np.rint(hu, dtype=np.float32), LEFT_OUT + 1, 32767).astype(np.int16)
    volume = Volume(hu, volume.grid).canonical()
    if (value := padding_value(volume.voxels)) is not None:
        _mark_row_ends(volume.voxels, value)
    return volume


def padding_value(hu: Array) -> int | None:
    """The constant that fills a corner of the volume; measured air has noise."""
    ends = (slice(_CORNER_VOXELS), slice(-_CORNER_VOXELS, None))
    corners = [hu[z, y, x] for z in (0, -1) for y in ends for x in ends]
    constants = [int(corner.min()) for corner in corners if corner.min() == corner.max()]
    return min(constants, default=None)


@kernel
def _mark_row_ends(hu: Array, padding: int) -> None:
    # The scanned region (a cylinder with cone-shaped ends) is convex, so padding lies only at the
    # ends of rows. Tissue that happens to have the padding's value is left alone.
    for z in range(hu.shape[0]):
        for y in range(hu.shape[1]):
            row = hu[z, y]
            start, stop = 0, len(row)
            while start + _BLOCK <= stop and _all_are(row, start, padding):
                start += _BLOCK
            while start < stop and row[start] == padding:
                start += 1
            while stop - _BLOCK >= start and _all_are(row, stop - _BLOCK, padding):
                stop -= _BLOCK
            while stop > start and row[stop - 1] == padding:
                stop -= 1
            row[:start] = NO_DATA
            row[stop:] = NO_DATA


@kernel
def _all_are(row: Array, first: int, value: int) -> bool:
    """For a block of voxels. With no early exit, that is one vector instruction."""
    differences = np.int16(0)
    for x in range(_BLOCK):
        differences = np.int16(differences | (row[np.uint64(first + x)] ^ np.int16(value)))
    return bool(differences == 0)
