"""The openly licensed data that the starter's heads are made from."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from angioflow.anatomy.naming.artery_graphs import ArteryGraph, read_artery_graphs
from angioflow.imaging.brain_core import brain_core, in_blocks
from angioflow.imaging.coarse import dilated, largest_component, signed_depth_mm
from angioflow.imaging.ct import AIR_HU
from angioflow.imaging.files import read_volume
from angioflow.imaging.volume import Array, Floats, Grid, Mask, Volume

_BRAIN_HU, _BONE_HU = 30, 200


@dataclass(frozen=True)
class Sources:
    """The volumes' origin is the middle of their brain."""

    head_hu: Volume
    """The Visible Human's head."""
    cranial_depth_mm: Volume
    skin_depth_mm: Volume
    brain_size_mm: Floats
    trees: Volume
    """Hodneland's smoothed masks: arteries are positive and veins negative."""
    trees_size_mm: Floats
    graphs: list[ArteryGraph]


def read_sources(data: Path) -> Sources:
    head = read_volume(data / "head_ct/visible_human_male.nii.gz").canonical()
    coarse = in_blocks(head, 2.0)
    skin = largest_component(ndimage.binary_closing(coarse.voxels > -500, iterations=2))
    skin = np.stack([ndimage.binary_fill_holes(plane) for plane in skin])
    core = brain_core(coarse)
    assert core is not None
    reach = dilated(largest_component(ndimage.binary_opening(core, iterations=4)), coarse.grid, 12)
    soft = ndimage.binary_opening(reach & (coarse.voxels < _BONE_HU), iterations=2)
    cranium = ndimage.binary_fill_holes(largest_component(soft))
    middle_mm, size_mm = _extent_mm(cranium, coarse.grid)

    # The cadaver has gas where a living head has blood.
    inner = ndimage.binary_erosion(cranium).repeat(2, 0).repeat(2, 1).repeat(2, 2)
    hu = head.voxels[tuple(slice(n) for n in inner.shape)].clip(AIR_HU).astype(np.float32)
    hu[inner & (hu < 10)] = _BRAIN_HU
    fine = ndimage.zoom(hu, 2, order=2, grid_mode=True, mode="nearest")

    folder = data / "whole_brain_trees"
    arteries, veins, brain = (
        read_volume(folder / f"{name}.nii.gz").canonical()
        for name in ("arteries", "veins", "brain")
    )
    trees = ndimage.gaussian_filter(
        np.subtract(arteries.voxels, veins.voxels, dtype=np.float32), 0.5
    )
    trees_middle_mm, trees_size_mm = _extent_mm(brain.voxels > 0, brain.grid)
    return Sources(
        head_hu=_centred(fine, head.grid.subgrid(fine.shape, [-0.25] * 3, 0.5), middle_mm),
        cranial_depth_mm=_centred(signed_depth_mm(cranium, coarse.grid), coarse.grid, middle_mm),
        skin_depth_mm=_centred(signed_depth_mm(skin, coarse.grid), coarse.grid, middle_mm),
        brain_size_mm=size_mm,
        trees=_centred(trees, arteries.grid, trees_middle_mm),
        trees_size_mm=trees_size_mm,
        graphs=read_artery_graphs(data / "artery_graphs/train.jsonl.gz"),
    )


def _extent_mm(mask: Mask, grid: Grid) -> tuple[Floats, Floats]:
    low, high = np.percentile(grid.points_mm(np.argwhere(mask)), (0.02, 99.98), axis=0)
    return (low + high) / 2, high - low


def _centred(voxels: Array, grid: Grid, middle_mm: Floats) -> Volume:
    matrix = grid.index_to_lps.copy()
    matrix[:3, 3] -= middle_mm
    return Volume(voxels, Grid(grid.shape, matrix))
