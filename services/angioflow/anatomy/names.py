"""Give each voxel of an artery/vein label map the name of its vessel."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Literal

import numpy as np

from angioflow.anatomy.head_frame import HeadFrame
from angioflow.anatomy.naming.coverage import covered_segments
from angioflow.anatomy.naming.head import NoHeadError, find_head
from angioflow.anatomy.naming.vessels import name_arteries, name_veins
from angioflow.anatomy.segments import VALUE, values_in
from angioflow.imaging.sparse import VoxelSet, nonzero_voxels
from angioflow.imaging.volume import Array, Floats, Grid, Mask, Volume
from angioflow.records.labels import ARTERY, VEIN, LabelSet
from angioflow.stage.threads import in_threads

Status = Literal["present", "absent", "not covered"]
MAX_VOLUME_ML = 250
_SKULL_MM = 8.0
_CORTICAL = [VALUE[f"{side}-{name}"] for side in "LR" for name in ("M2", "M3", "A3", "P3P4")]


@dataclass(frozen=True)
class Finding:
    status: Status
    confidence: float
    """From 0 to 1: how sure the name of a vessel that is present is. It is 0 for the others."""


@dataclass(frozen=True, eq=False)
class Naming:
    """The names of one map, to be read out in `TOPBRAIN`, `DYNAVESSEL`, `TOPCOW` or `SEGMENTS`."""

    grid: Grid
    voxels: VoxelSet
    segment: Array
    """For each voxel, its value in `SEGMENTS`."""
    confidence: Floats
    """For each voxel, from 0 to 1."""
    covered: frozenset[int]
    """The segments whose usual place lies inside the scan."""
    frame: HeadFrame | None
    """None if no head was found. Then every voxel is plain, and `reason` says why."""
    reason: str | None = None

    def labels(self, label_set: LabelSet) -> Volume:
        """On the input's grid. Plain `artery` and `vein` follow the set's own values."""
        values = np.zeros(self.grid.shape, np.uint8)
        values.put(self.voxels.flat_on(self.grid), values_in(label_set)[self.segment])
        return Volume(values, self.grid)

    def findings(self, label_set: LabelSet) -> Mapping[str, Finding]:
        """For each of the set's names, other than plain `artery` and `vein`."""
        table = values_in(label_set)
        values = table[self.segment]
        counts = np.bincount(values, minlength=256)
        sums = np.bincount(values, self.confidence, minlength=256)
        covered = {table[segment] for segment in self.covered}
        findings = {}
        for structure in label_set.structures:
            value = structure.value
            if structure.name in ("artery", "vein"):
                continue
            if counts[value]:
                confidence = round(float(sums[value] / counts[value]), 2)
                findings[structure.name] = Finding("present", confidence)
            else:
                findings[structure.name] = Finding(
                    "absent" if value in covered else "not covered", 0
                )
        return findings


def name_vessels(labels: Volume, cranium: Volume | None = None) -> Naming:
    """Name the vessels of a map that holds 1 for arteries and 2 for veins.

    `cranium` is a mask of the cranial cavity on any grid, in the same patient coordinates.
    A map without a head's arteries gets no names, and `Naming.reason` says why.
    """
    voxels, kinds = nonzero_voxels(labels)
    known = np.isin(kinds, (ARTERY, VEIN))
    if not known.all():
        raise ValueError(f"The labels must be 0, {ARTERY} or {VEIN}, not {kinds[~known][0]:g}.")
    artery = kinds == ARTERY
    plain = np.where(artery, VALUE["artery"], VALUE["vein"]).astype(np.uint8)
    segment, confidence = plain.copy(), np.zeros(len(voxels), np.float32)
    try:
        _require_vessel_volumes(voxels, artery)
        head = find_head(voxels[artery], cranium)
    except NoHeadError as error:
        return Naming(labels.grid, voxels, segment, confidence, frozenset(), None, str(error))

    tasks = [
        partial(name_arteries, voxels[artery], head.flow, head.pose),
        partial(name_veins, voxels[~artery], head.pose),
    ]
    for kind, named in zip((artery, ~artery), in_threads(call, tasks), strict=True):
        segment[kind], confidence[kind] = named
    if head.cranium:
        # An artery of the scalp may touch a cortical one, or lie where one could.
        cortical = np.flatnonzero(np.isin(segment, _CORTICAL))
        held = head.cranium.holds(voxels.grid.points_mm(voxels.indices_zyx[cortical]), _SKULL_MM)
        segment[cortical[~held]] = VALUE["artery"]
    confidence = np.where(segment == plain, 0, confidence * head.confidence).astype(np.float32)
    covered = covered_segments(labels.grid, head.pose)
    return Naming(labels.grid, voxels, segment, confidence, covered, head.frame)


def _require_vessel_volumes(voxels: VoxelSet, artery: Mask) -> None:
    if not len(voxels):
        raise NoHeadError("The map holds no vessels.")
    for kind, count in (("arteries", artery.sum()), ("veins", (~artery).sum())):
        volume_ml = count * voxels.grid.voxel_mm3 / 1000
        if volume_ml > MAX_VOLUME_ML:
            raise NoHeadError(
                f"The {kind} fill {volume_ml:,.0f} ml, and those of a head and neck stay under "
                f"{MAX_VOLUME_ML} ml. Check the voxel size, and that the map holds only vessels."
            )
