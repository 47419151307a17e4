"""A scan's LSA voxels, from a person's labels, a network's odds or the flux."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from angioflow.black_blood import given_labels, verdict
from angioflow.black_blood.flux_labels import flux_within, starting_labels
from angioflow.black_blood.geometry import Region
from angioflow.black_blood.linking import Prices, linked
from angioflow.black_blood.parent_artery import ParentArtery
from angioflow.black_blood.request import (
    GivenLabels,
    MeasurementRequest,
    Predicted,
    ThresholdedFlux,
)
from angioflow.black_blood.tracking import extended
from angioflow.imaging.resample import resample_labels
from angioflow.imaging.sparse import VoxelSet, nonzero_voxels
from angioflow.imaging.volume import Grid, Volume, canonical_grid
from angioflow.records.base import Artifact
from angioflow.records.errors import BadInputError
from angioflow.records.lsa import (
    CHANNELS,
    EVEN_ODDS,
    ODDS_STEP,
    SIDES,
    Side,
)
from angioflow.records.study import Finding
from angioflow.vessels.lsa_labels import labelled_sides


@dataclass(frozen=True)
class Scan:
    read: Callable[[Artifact], Volume]
    own_grid: Grid
    denoised: Volume
    region: Region
    artery: ParentArtery

    def joined(self, halves: Iterable[tuple[Side, Volume]]) -> Volume:
        """Both hemispheres' whole numbers on the crop's grid, each cut off at the midline."""
        grid = self.denoised.grid
        joined = np.zeros(grid.shape, np.int16)
        for side, half in halves:
            placed = resample_labels(self.region.as_left(side, half), grid).voxels
            np.copyto(joined, placed, where=self.region.half(side, grid))
        return Volume(joined, grid)


@dataclass(frozen=True)
class Found:
    voxels: VoxelSet
    method: str
    origin: str
    findings: list[Finding]
    sides: list[Side] = field(default_factory=lambda: list(SIDES))


def found_labels(request: MeasurementRequest, scan: Scan) -> Found:
    source = request.source
    if isinstance(source, GivenLabels):
        return _given(source, request.crop.raw, scan)
    if source is None:
        labels = starting_labels(scan.denoised, request.crop.noise, scan.region, scan.artery)
        origin = "The labels are optimally oriented flux, with no model."
        return Found(nonzero_voxels(labels)[0], "oof", origin, [verdict.STARTING])
    findings = list(verdict.likeness_findings(source.channels.likeness))
    if isinstance(source, ThresholdedFlux):
        origin = (
            "The labels are optimally oriented flux, cut where it suited the training subjects."
        )
        return Found(nonzero_voxels(_thresholded(source, scan))[0], "oof", origin, findings)
    origin = f"The labels are those of the model {source.model}."
    origin += (
        " It was trained on this subject, so it does better here than on others."
        * source.trained_on
    )
    return Found(nonzero_voxels(_predicted(source, scan))[0], source.method, origin, findings)


def _predicted(source: Predicted, scan: Scan) -> Volume:
    def joined(files: Mapping[Side, Artifact]) -> Volume:
        return scan.joined((side, scan.read(f)) for side, f in files.items())

    odds = joined(source.odds.sides)
    if source.method != "connected":
        return Volume(odds.voxels >= EVEN_ODDS, odds.grid)
    log_odds = Volume((odds.voxels - np.float32(EVEN_ODDS - 0.5)) * ODDS_STEP, odds.grid)
    channel = CHANNELS.index("darkness")
    darkness = joined({side: files[channel] for side, files in source.channels.sides.items()})
    return extended(linked(log_odds, scan.artery, Prices()), darkness, log_odds, scan.region)


def _given(source: GivenLabels, raw: Artifact, scan: Scan) -> Found:
    labels, kind = scan.read(source.version.labels), source.version.kind
    if not canonical_grid(labels.grid).matches(canonical_grid(scan.own_grid)):
        cause = (
            "The scan has changed since its labels were made. Take them back with `review undo`."
        )
        raise BadInputError(cause, code="geometry")
    voxels, findings = given_labels.chosen(labels, source.values)
    findings += given_labels.label_findings(voxels, scan.read(raw), scan.region)
    method = "accepted" if kind == "automatic" else kind
    sides = labelled_sides(voxels, scan.region.to_lps)
    return Found(voxels, method, f"These are the {method} labels.", findings, sides)


def _thresholded(source: ThresholdedFlux, scan: Scan) -> Volume:
    def halves() -> Iterator[tuple[Side, Volume]]:
        for side, files in source.channels.sides.items():
            image, mask = (
                scan.read(files[CHANNELS.index(name)]) for name in ("denoised", "regional_mask")
            )
            yield side, Volume(flux_within(image, mask.voxels != 0) >= source.threshold, image.grid)

    return scan.joined(halves())
