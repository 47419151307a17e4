"""The method `connected`: from a network's output to whole trees that reach the parent artery."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from angioflow.black_blood.evidence import Evidence
from angioflow.black_blood.linking import Prices, linked, spans_mm
from angioflow.black_blood.parent_artery import ParentArtery
from angioflow.black_blood.tracing import traced
from angioflow.imaging.sparse import VoxelSet, linked_groups
from angioflow.imaging.volume import Floats, Mask, Volume

# The network's voxels belong to a traced vessel up to this many times `Evidence.taken_mm` away.
_BESIDE = 1.6
# A network spreads its doubt about a vessel's place, so its labels are a little too wide.
_AREA_SHARE = 0.9
# The width is averaged along a vessel, and with the median of all. A faint vessel has only that.
_WIDTH_MM, _MEDIAN_WEIGHT = 2.0, 1.5
# What stays of the network's voxels that no curve follows: a winding vessel, or a stem's origin.
_WINDING_MM, _ORIGIN_MM = 8.0, 3.0
_LABELLED_LOG_ODDS = 1.0


def connected_labels(
    log_odds: Volume, darkness: Volume, noise: float, parent: ParentArtery
) -> Volume:
    """The arguments are as `Evidence` takes them."""
    trees = linked(log_odds, parent, Prices())
    if not trees.voxels.any():
        return trees
    evidence = Evidence(darkness, log_odds, noise)
    if not (vessels := traced(evidence, parent)):
        return trees
    return _drawn(vessels, VoxelSet.of(trees.voxels, trees.grid), evidence, parent)


def _drawn(
    vessels: list[Floats], own: VoxelSet, evidence: Evidence, parent: ParentArtery
) -> Volume:
    """The curves as labels, with what they do not explain of the network's `own` labels."""
    # Twice as dense, so that a label has no gaps.
    lines_mm = [np.insert(v, range(1, len(v)), (v[1:] + v[:-1]) / 2, axis=0) for v in vessels]
    line_mm, reach_mm = np.concatenate(lines_mm), _BESIDE * evidence.taken_mm
    away_mm, nearest = KDTree(line_mm).query(own.indices_zyx * evidence.spacing_mm)
    beside = away_mm < reach_mm
    counts = np.bincount(nearest[beside], minlength=len(line_mm))
    radii_mm = _radii_mm(lines_mm, counts * own.grid.voxel_mm3, evidence)
    kept = np.r_[
        evidence.near(line_mm, radii_mm), own.flat[_untraced(own, beside, reach_mm, parent)]
    ]
    revised = np.minimum(evidence.log_odds, np.float32(-_LABELLED_LOG_ODDS))
    revised.put(kept, _LABELLED_LOG_ODDS)
    return linked(Volume(revised, own.grid), parent, Prices())


def _radii_mm(lines_mm: list[Floats], volumes_mm3: Floats, evidence: Evidence) -> Floats:
    """How wide the network draws the labels at each point, so that its training sets the width."""
    step_mm = evidence.step_mm / 2
    sure = evidence.at(evidence.log_odds, np.concatenate(lines_mm)) > 0
    stops = np.cumsum([len(line_mm) for line_mm in lines_mm])[:-1]
    parts = np.split(np.stack([_AREA_SHARE * volumes_mm3 / step_mm * sure, sure]), stops, axis=1)
    area_mm2, weight = np.hstack([ndimage.gaussian_filter1d(p, _WIDTH_MM / step_mm) for p in parts])
    median_mm2 = np.median(area_mm2[sure] / weight[sure]) if sure.any() else 0
    area_mm2 = (area_mm2 + _MEDIAN_WEIGHT * median_mm2) / (weight + _MEDIAN_WEIGHT)
    return np.asarray(np.sqrt(area_mm2 / np.pi))


def _untraced(own: VoxelSet, beside: Mask, reach_mm: float, parent: ParentArtery) -> Mask:
    """Which of the network's voxels stay: the chosen pieces, and what joins them to a curve."""
    if beside.all():
        return ~beside
    rest = own[~beside]
    points_mm, piece = rest.points_mm(), linked_groups(rest.touching_pairs(), len(rest))
    low = parent.distance_mm(points_mm, 2 * _ORIGIN_MM) < _ORIGIN_MM
    chosen = (spans_mm(points_mm, piece) >= _WINDING_MM) | (np.bincount(piece, low) > 0)
    return np.asarray(KDTree(points_mm[chosen[piece]]).query(own.points_mm())[0] < reach_mm)
