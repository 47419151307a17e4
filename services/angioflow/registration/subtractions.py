"""Find where a scanner's subtraction lies: some are moved into the pose of the unseen baseline."""

from dataclasses import replace

import numpy as np

from angioflow.imaging.ct import NO_DATA
from angioflow.imaging.resample import resample_labels
from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.spline import sample_hu
from angioflow.imaging.volume import Floats, Volume, transform_points
from angioflow.records.errors import BadInputError
from angioflow.registration.gauss_newton import refine, strongest_edges
from angioflow.vessels.bolus import deviation_above

MIN_VESSEL_VOXELS = 100
EDGE_SAMPLES = 5_000
# Below what the vessels can measure, the subtraction is taken to lie in its phase's own pose.
SAME_POSE_MM = 0.15


def phase_to_subtraction(phase: list[Volume], subtraction: list[Volume], brain: Volume) -> Floats:
    """The 4 x 4 matrix from the phase's points to the subtraction's, by the vessels in both.

    The first two are pyramids; `brain` is a mask away from bone, in the phase's pose.
    """
    fits: list[tuple[Floats, float]] = []
    for ct, subtracted in zip(phase, subtraction, strict=True):
        grid = subtracted.grid
        inside = resample_labels(brain, grid).voxels & (subtracted.voxels != NO_DATA)
        tissue_hu = ct.voxels[resample_labels(brain, ct.grid).voxels]
        values = subtracted.voxels[inside] if inside.any() else np.zeros(1)
        zero_hu, brain_hu = np.median(values), np.median(tissue_hu)
        floor_hu = zero_hu + max(6 * deviation_above(values), 25)
        vessels = VoxelSet.of(inside & (subtracted.voxels > floor_hu), grid)
        if len(vessels) >= MIN_VESSEL_VOXELS:
            around_mm = grid.points_mm(vessels.dilated(2).indices_zyx)
            edges = strongest_edges(subtracted, around_mm, EDGE_SAMPLES)
            edges = replace(edges, hu=edges.hu - zero_hu + brain_hu)
            # Thin vessels fade at coarse levels and may mislead, so each level also starts afresh.
            fits = [refine(edges, ct, start) for start in (np.eye(4), *(fit[0] for fit in fits))]
    if len(vessels) < MIN_VESSEL_VOXELS:
        return np.eye(4)

    matrix = min(fits, key=lambda fit: fit[1])[0]
    points_mm = grid.points_mm(vessels.indices_zyx)
    moved_mm = transform_points(matrix, points_mm)
    shown = (sample_hu(ct, moved_mm) - brain_hu) / (sample_hu(subtracted, points_mm) - zero_hu)
    if np.count_nonzero(shown > 0.6) < 0.6 * np.count_nonzero(np.isfinite(shown)):
        raise BadInputError(
            "The vessels of this phase's subtraction are not in the phase itself. "
            "Check that each subtraction is paired with its own phase.",
            code="subtraction",
        )
    same = np.linalg.norm(moved_mm - points_mm, axis=1).mean() < SAME_POSE_MM
    return np.eye(4) if same else np.linalg.inv(matrix)
