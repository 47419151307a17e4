"""The page for one scan and its labels, and the sections that other pages share with it."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from markupsafe import Markup

from angioflow.imaging.sparse import VoxelSet, nonzero_voxels
from angioflow.imaging.volume import Floats, Volume
from angioflow.records.labels import LabelSet
from angioflow.reporting.colours import colours_of
from angioflow.reporting.page import Section, banner, table, write_page
from angioflow.reporting.projections import projections
from angioflow.reporting.slices import slice_figures
from angioflow.vessels.graph import Branch, Forest

_TISSUE_HU = -500
_NO_POINTS = np.empty((0, 3))
_OUTLINE_SWITCH = Markup(
    '<label class="wide"><input type="checkbox" id="outlines" checked> outlines</label>'
)
_SIDES = "As a radiologist sees them: the patient's left is on the right."
_CAPTIONS = (
    "Each tree should be whole and of one colour. Look for a branch that changes colour midway, a "
    "side with far fewer vessels, loose specks, and sheets or scalp vessels that follow the skull.",
    f"{_SIDES} Outlines should hug the vessels and stay off bone. Look for bright vessels without "
    "one. A vessel that holds no contrast in the frame shown looks empty.",
    "A branch runs from a root or a fork to the next fork or tip. Many more trees than the head "
    "has feeding vessels means that the labels are broken into pieces.",
)
_DARK_CAPTIONS = (
    "Each side should show a fan of thin vessels that rise from one level. Look for short, loose "
    "tubes, which may be perivascular spaces, and for tubes that run across the top.",
    f"{_SIDES} Each shows the darkest voxel through 4 mm. Outlines should follow the dark lines "
    "that rise from the middle cerebral artery. Switch them off to look for lines without one.",
    "Here a branch is any stretch from a root or a fork to the next fork or tip.",
)


def write_scan_report(
    path: Path,
    *,
    title: str,
    image: Volume,
    labels: Volume,
    label_set: LabelSet,
    forests: Mapping[str, Forest],
    notes: Sequence[str] = (),
) -> None:
    """`forests` go by structure name, and may be empty. `notes` stand at the top."""
    sections = label_sections(image, labels, label_set, branches_of(forests, label_set))
    write_page(path, title, sections, top=banner("Notes", notes) if notes else None)


def branches_of(forests: Mapping[str, Forest], label_set: LabelSet) -> list[tuple[Branch, int]]:
    """Each branch with the label value of its structure."""
    values = {structure.name: structure.value for structure in label_set.structures}
    return [
        (branch, values[name]) for name, forest in forests.items() for branch in forest.branches
    ]


def label_sections(
    image: Volume,
    labels: Volume,
    label_set: LabelSet,
    branches: Sequence[tuple[Branch, int]],
    *,
    unsure: Volume | None = None,
    study: str | None = None,
    dark_vessels: bool = False,
    venous: tuple[Volume, Floats] | None = None,
) -> list[Section]:
    """Projections, slices and measurements. With a `study`, they tell how to correct it.

    With `unsure`, the image is in HU and all three share a grid, in any orientation.
    `venous` is the frame on which to show the veins, and the map from the labels' points into it.
    """
    labelled, values = nonzero_voxels(labels)
    voxels = {s.value: labelled[values == s.value] for s in label_set.structures}
    doubted = _in_tissue(nonzero_voxels(unsure)[0], image) if unsure else None
    # Where unsure voxels hold vessels, those are what to look at.
    focus = doubted and (doubted[doubted.within(labelled)] or doubted)
    figures = partial(slice_figures, labels=labels, unsure=unsure, colours=colours_of(label_set))
    unsure_mm = focus.points_mm() if focus else _NO_POINTS
    in_vein = np.isin(values, [s.value for s in label_set.structures if s.vessel == "vein"])
    if venous and in_vein.any() and not in_vein.all():
        arteries_mm, veins_mm = labelled[~in_vein].points_mm(), labelled[in_vein].points_mm()
        slices = figures(image, labelled_mm=arteries_mm, unsure_mm=unsure_mm, phase="arterial")
        slices += figures(
            venous[0],
            labelled_mm=veins_mm,
            unsure_mm=_NO_POINTS,
            phase="venous",
            to_image=venous[1],
        )
    else:
        slices = figures(
            image, labelled_mm=labelled.points_mm(), unsure_mm=unsure_mm, dark_vessels=dark_vessels
        )
    command = study and f"angioflow review drop {study}"
    yellow = " Yellow is unsure, and left out of training and scoring." if doubted else ""
    turned, sliced, measured = _DARK_CAPTIONS if dark_vessels else _CAPTIONS
    return [
        Section(
            "Projections",
            turned + yellow,
            [projections(voxels, doubted, label_set, branches, command)],
        ),
        Section("Slices", sliced + yellow, [_OUTLINE_SWITCH, *slices]),
        Section("Measurements", measured, _measurements(voxels, label_set, branches)),
    ]


def _in_tissue(voxels: VoxelSet, image: Volume) -> VoxelSet:
    """Air and padding at the ends of a scan may be unsure too, and would hide all else."""
    return voxels[image.voxels.take(voxels.flat_on(image.grid)) > _TISSUE_HU]


def _measurements(
    voxels: Mapping[int, VoxelSet], label_set: LabelSet, branches: Sequence[tuple[Branch, int]]
) -> list[Markup]:
    names = {structure.value: structure.name for structure in label_set.structures}
    totals = []
    for value, name in names.items():
        own = [branch for branch, its_value in branches if its_value == value]
        numbers = {branch.number for branch in own}
        trees = sum(branch.parent not in numbers for branch in own)
        traced = (f"{sum(b.length_mm for b in own):.0f}", len(own), trees) if own else (None,) * 3
        totals.append(
            (name, f"{len(voxels[value]) * voxels[value].grid.voxel_mm3 / 1000:.2f}", *traced)
        )
    rows = [
        (
            b.number,
            names[value],
            b.parent,
            b.order,
            *(f"{x:.2f}" for x in (b.length_mm, b.radius_mm, b.tortuosity)),
        )
        for b, value in branches
        if value
    ]
    columns = ("branch", "structure", "parent", "order", "length, mm", "radius, mm", "tortuosity")
    return [
        table(("structure", "volume, ml", "length, mm", "branches", "trees"), totals),
        *([table(columns, rows, folded_as=f"All {len(rows)} branches")] if rows else []),
    ]
