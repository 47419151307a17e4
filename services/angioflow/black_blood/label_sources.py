"""A scan's LSA voxels, from a person's labels, a network's output or a vesselness filter."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from angioflow.black_blood import given_labels, verdict
from angioflow.black_blood.connected import connected_labels
from angioflow.black_blood.crop import Cropped
from angioflow.black_blood.flux_labels import flux_within, starting_labels
from angioflow.black_blood.geometry import Region
from angioflow.black_blood.parent_artery import ParentArtery
from angioflow.imaging.resample import resample_labels
from angioflow.imaging.sparse import VoxelSet, nonzero_voxels
from angioflow.imaging.volume import Grid, Volume, bounding_box, canonical_grid
from angioflow.records.errors import BadInputError
from angioflow.records.lsa import EVEN_ODDS, ODDS_STEP, SIDES, Side
from angioflow.records.study import Finding
from angioflow.vessels.lsa_labels import labelled_sides

Hemispheres = Mapping[Side, Volume]
"""As a network takes or gives them: the right one is mirrored."""


@dataclass(frozen=True)
class Scan:
    own_grid: Grid
    crop: Cropped
    region: Region

    @cached_property
    def artery(self) -> ParentArtery:
        return ParentArtery(self.crop.denoised, self.region)

    def joined(self, halves: Hemispheres) -> Volume:
        """Both hemispheres' whole numbers on the crop's grid, each cut off at the midline."""
        grid = self.crop.denoised.grid
        joined = np.zeros(grid.shape, np.int16)
        for side, half in halves.items():
            placed = resample_labels(self.region.as_left(side, half), grid).voxels
            np.copyto(joined, placed, where=self.region.half(side, grid))
        return Volume(joined, grid)


@dataclass(frozen=True)
class Found:
    voxels: VoxelSet
    findings: list[Finding]
    sides: list[Side] = field(default_factory=lambda: list(SIDES))


def from_filter(scan: Scan) -> Found:
    """Starting labels by optimally oriented flux, which needs no model."""
    labels = starting_labels(scan.crop.denoised, scan.crop.noise, scan.region, scan.artery)
    return Found(nonzero_voxels(labels)[0], [verdict.STARTING])


def from_network(
    scan: Scan, method: str, logits: Hemispheres, darkness: Hemispheres, atlas_correlation: float
) -> Found:
    """The method `connected` also traces the vessels, and links them to the parent artery."""
    joined = scan.joined(logits)
    if method == "connected":
        dark = scan.joined(darkness)
        box = bounding_box(dark.voxels)
        joined, dark = joined.cropped(box), dark.cropped(box)
        log_odds = Volume((joined.voxels - np.float32(EVEN_ODDS - 0.5)) * ODDS_STEP, joined.grid)
        labels = connected_labels(log_odds, dark, scan.crop.noise, scan.artery)
        labels = resample_labels(labels, scan.crop.denoised.grid)
    else:
        labels = Volume(joined.voxels >= EVEN_ODDS, joined.grid)
    return Found(nonzero_voxels(labels)[0], list(verdict.atlas_findings(atlas_correlation)))


def from_thresholded_flux(
    scan: Scan, threshold: int, denoised: Hemispheres, masks: Hemispheres, atlas_correlation: float
) -> Found:
    """The paper's method: flux within the regional mask, cut at a threshold that was learned."""

    def halves() -> Iterator[tuple[Side, Volume]]:
        for side, image in denoised.items():
            yield side, Volume(flux_within(image, masks[side].voxels != 0) >= threshold, image.grid)

    voxels, _ = nonzero_voxels(scan.joined(dict(halves())))
    return Found(voxels, list(verdict.atlas_findings(atlas_correlation)))


def from_person(scan: Scan, labels: Volume, values: Sequence[int] | None) -> Found:
    """`values` are those that mark LSAs; by default all but 0."""
    if not canonical_grid(labels.grid).matches(canonical_grid(scan.own_grid)):
        cause = (
            "The scan has changed since its labels were made. Take them back with `review undo`."
        )
        raise BadInputError(cause, code="geometry")
    voxels, findings = given_labels.chosen(labels, values)
    findings += given_labels.label_findings(voxels, scan.crop.raw, scan.region)
    return Found(voxels, findings, labelled_sides(voxels, scan.region.to_lps))
