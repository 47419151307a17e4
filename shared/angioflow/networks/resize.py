"""nnU-Net's spline resizing, as one banded matrix an axis.

The result is that of `skimage.transform.resize(mode="edge")`, which evaluates 64 spline
coefficients a voxel in double precision, and takes a minute on a head.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy.ndimage import map_coordinates

from angioflow.imaging.volume import Array, Floats

_NEGLIGIBLE = 1e-6
_ROWS_AT_ONCE = 16


def axis_matrix(old: int, new: int, order: int) -> Floats:
    """Shape (new, old): takes samples along an axis to `new` samples over the same extent."""
    impulses = np.eye(old, dtype=np.float32)
    if old == new:
        return impulses
    at = (np.arange(new) + 0.5) * old / new - 0.5
    matrix = np.stack([map_coordinates(i, [at], order=order, mode="nearest") for i in impulses], 1)
    return np.where(np.abs(matrix) > _NEGLIGIBLE, matrix, 0)


def reach(matrix: Array) -> slice:
    """The columns that are not all zero."""
    used = np.flatnonzero(matrix.any(axis=0))
    return slice(int(used[0]), int(used[-1]) + 1) if used.size else slice(0, 0)


def resize(values: torch.Tensor, matrices: Sequence[Floats]) -> torch.Tensor:
    """Apply a matrix to each of the last three axes. The result may be a view of `values`."""
    columns = [reach(matrix) for matrix in matrices]
    values = values[..., columns[0], columns[1], columns[2]]
    for axis, matrix, used in zip(range(-3, 0), matrices, columns, strict=True):
        values = _along(values, np.ascontiguousarray(matrix[:, used], np.float32), axis)
    return values


def _along(values: torch.Tensor, matrix: Floats, axis: int) -> torch.Tensor:
    weights = torch.from_numpy(matrix).to(values.device)
    if matrix.shape[0] == matrix.shape[1] and np.array_equal(matrix, np.diag(matrix.diagonal())):
        unchanged = (matrix.diagonal() == 1).all()
        return values if unchanged else values * weights.diagonal().view(-1, *[1] * (-1 - axis))
    shape = list(values.shape)
    lines = values.reshape(math.prod(shape[:axis]), shape[axis], -1)
    result = lines.new_empty(len(lines), len(matrix), lines.shape[2])
    for start in range(0, len(matrix), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        band = reach(matrix[rows])
        if axis == -1:
            result[:, rows, 0] = lines[:, band, 0] @ weights[rows, band].T
        else:
            result[:, rows] = weights[rows, band] @ lines[:, band]
    shape[axis] = len(matrix)
    return result.view(shape)
