"""Every metric of one predicted structure against one true structure.

docs/evaluation.md defines them. Distances run between voxel centres, and come from one KD-tree
over a structure's surface: the nearest voxel of a structure, seen from outside, is on its surface.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.spatial import KDTree

from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.volume import Array, Floats, Mask
from angioflow.vessels.components import count_components
from angioflow.vessels.depth import depths_mm
from angioflow.vessels.skeleton import on_centreline

# A distance of exactly the tolerance must not depend on a header's last digit.
_TOLERANCE_SLACK = 1e-4
_QUERY_CHUNK = 1 << 20
# For a model that marks this share of the scan, a distance transform is faster than the tree.
_DENSE_SHARE = 0.02


@dataclass(frozen=True)
class Metric:
    title: str
    meaning: str
    kind: Literal["share", "distance", "count"] = "share"
    """A share is at best 1; the others are at best 0."""
    recall: bool = False
    """Blind to false positives, so it holds for a coarser prediction or a partial truth."""


METRICS = {
    "mdc": Metric("mDC", "The share of true voxels that were predicted.", recall=True),
    "tsens": Metric("tSens", "The share of the true centreline that was predicted.", recall=True),
    "adhd": Metric(
        "adHD",
        "The mean distance from the true surface to the predicted surface.",
        "distance",
        recall=True,
    ),
    "adhd_volume": Metric(
        "adHD to volume",
        "The mean distance from the true surface to the nearest predicted voxel.",
        "distance",
        recall=True,
    ),
    "dice": Metric("Dice", "Twice the overlap, over the sum of both volumes."),
    "precision": Metric("Precision", "The share of predicted voxels that are true."),
    "cldice": Metric("clDice", "The harmonic mean of tSens, and of tSens with the sides swapped."),
    "surface_dice": Metric(
        "Surface Dice", "The share of both surfaces that lies within the tolerance of the other."
    ),
    "hd95": Metric(
        "95HD", "The larger of the two 95th percentiles of distances between surfaces.", "distance"
    ),
    "avd": Metric(
        "AVD",
        "The mean distance from all voxels to the other side, averaged both ways.",
        "distance",
    ),
    "component_error": Metric(
        "Component error", "By how many the counts of connected pieces differ.", "count"
    ),
}

LEADING = ("dice", "cldice", "hd95", "avd")
"""The black-blood paper's three, and clDice."""


def metric_title(column: str, *, arrow: bool = False) -> str:
    metric = metric_of(column)
    unit = f", {column.rpartition('_')[2]}" if metric.kind == "distance" else ""
    return metric.title + unit + arrow * (" ↑" if metric.kind == "share" else " ↓")


def metric_column(name: str, unit: str) -> str:
    return f"{name}_{unit}" if METRICS[name].kind == "distance" else name


def metric_columns(names: Iterable[str], units: Sequence[str]) -> list[str]:
    """A distance has one for each unit."""
    return list(dict.fromkeys(metric_column(name, unit) for name in names for unit in units))


def metric_of(column: str) -> Metric:
    return METRICS[column.removesuffix("_mm").removesuffix("_voxels")]


@dataclass(frozen=True, eq=False)
class Ruler:
    """How distances are taken on one grid, all in one unit."""

    unit: str
    steps: Floats
    """3 x 3; a row is the step along one axis of the grid."""
    tolerance: float
    missed: float


class Shape:
    """A structure, with all that does not depend on what it is compared with."""

    def __init__(self, voxels: VoxelSet, rulers: Iterable[Ruler]) -> None:
        self.voxels = voxels
        self.surface = voxels.on_surface()
        self.central = on_centreline(voxels, depths_mm(voxels))
        self.components = count_components(voxels)
        self._shell = voxels[self.surface]
        self._trees = {
            ruler: KDTree(self._shell.indices_zyx @ ruler.steps, leafsize=32, balanced_tree=False)
            for ruler in rulers
        }

    def reach_from(self, other: "Shape", ruler: Ruler) -> "Reach":
        inside = other.voxels.within(self.voxels)
        if not len(self.voxels):
            return Reach(other, inside, np.full(len(inside), ruler.missed))
        distance = np.zeros(len(inside))
        asked = np.flatnonzero(~inside | (other.surface & ~other.voxels.within(self._shell)))
        many = len(asked) > max(_QUERY_CHUNK, _DENSE_SHARE * np.prod(self.voxels.grid.shape))
        nearest = self._nearest_everywhere(ruler) if many else None
        for start in range(0, len(asked), _QUERY_CHUNK):
            part = asked[start : start + _QUERY_CHUNK]
            zyx = other.voxels.indices_zyx[part]
            if nearest is None:
                distance[part] = self._trees[ruler].query(zyx @ ruler.steps)[0]
            else:
                apart = nearest[:, *zyx.T].T - zyx
                distance[part] = np.linalg.norm(apart @ ruler.steps, axis=1)
        return Reach(other, inside, distance)

    def _nearest_everywhere(self, ruler: Ruler) -> Array:
        """(3, z, y, x): the index of the nearest surface voxel."""
        from scipy import ndimage

        nearest: Array = ndimage.distance_transform_edt(
            ~self._shell.dense(True, bool),
            np.linalg.norm(ruler.steps, axis=1),
            return_distances=False,
            return_indices=True,
        )
        return nearest


@dataclass(frozen=True)
class Reach:
    """Where each voxel of one structure lies relative to another structure."""

    shape: Shape
    inside: Mask
    distance: Floats
    """To the other's surface; 0 for a voxel that is inside it and not on its own surface."""

    @property
    def from_surface(self) -> Floats:
        return self.distance[self.shape.surface]

    @property
    def to_volume(self) -> Floats:
        return np.where(self.inside, 0, self.distance)


def recall_metrics(truth: Reach, part: Mask | bool = True) -> dict[str, float]:
    """The dynamic CTA paper's metrics, over a part of the truth. Of nothing, none is defined."""
    surface = truth.shape.surface & part
    samples = {
        "mdc": truth.inside[np.broadcast_to(part, len(surface))],
        "tsens": truth.inside[truth.shape.central & part],
        "adhd": truth.distance[surface],
        "adhd_volume": truth.to_volume[surface],
    }
    return {name: float(values.mean()) for name, values in samples.items() if len(values)}


def two_sided_metrics(truth: Reach, prediction: Reach, ruler: Ruler) -> dict[str, float]:
    """The metrics that count false positives too. Between two empty structures there are none."""
    sizes = len(truth.inside), len(prediction.inside)
    if not any(sizes):
        return {}
    error = {"component_error": float(abs(truth.shape.components - prediction.shape.components))}
    if not all(sizes):
        worst = dict.fromkeys(("dice", "precision", "cldice", "surface_dice"), 0.0)
        return {**worst, "hd95": ruler.missed, "avd": ruler.missed, **error}
    both = (truth, prediction)
    t_sens, t_prec = (float(side.inside[side.shape.central].mean()) for side in both)
    surfaces = [side.from_surface for side in both]
    near = np.concatenate(surfaces) <= ruler.tolerance + _TOLERANCE_SLACK
    return {
        "dice": 2 * int(truth.inside.sum()) / sum(sizes),
        "precision": float(prediction.inside.mean()),
        "cldice": 2 * t_sens * t_prec / (t_sens + t_prec) if t_sens + t_prec else 0.0,
        "surface_dice": float(near.mean()),
        "hd95": float(max(np.percentile(distances, 95) for distances in surfaces)),
        "avd": float(np.mean([side.to_volume.mean() for side in both])),
        **error,
    }
