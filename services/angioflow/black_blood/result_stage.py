"""The stages that follow the networks: a scan's labels and measurements, and the cohort's table."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from angioflow.black_blood import given_labels, verdict
from angioflow.black_blood.flux_labels import flux_within, starting_labels
from angioflow.black_blood.geometry import Region, box_around
from angioflow.black_blood.linking import Prices, linked
from angioflow.black_blood.parent_artery import ParentArtery
from angioflow.black_blood.report import write_report
from angioflow.black_blood.request import (
    GivenLabels,
    MeasurementRequest,
    Predicted,
    Table,
    TableRequest,
    ThresholdedFlux,
)
from angioflow.black_blood.stems import measures_of, rooted_forest
from angioflow.black_blood.table import COLUMNS, rows_of
from angioflow.black_blood.tracking import extended
from angioflow.imaging.nifti import read_grid
from angioflow.imaging.resample import resample_labels
from angioflow.imaging.sparse import VoxelSet, nonzero_voxels
from angioflow.imaging.stored import keep_volume, stored_volume
from angioflow.imaging.volume import Grid, Volume, canonical_grid
from angioflow.records.base import Artifact
from angioflow.records.errors import BadInputError
from angioflow.records.labels import LabelVersion
from angioflow.records.lsa import (
    CHANNELS,
    EVEN_ODDS,
    LSA,
    ODDS_STEP,
    SIDES,
    Hemisphere,
    LsaResult,
    Side,
)
from angioflow.records.study import Finding, TracingRecord, TreeSummary
from angioflow.records.tables import write_table
from angioflow.stage.runner import Attempt
from angioflow.vessels.lsa_labels import labelled_sides
from angioflow.vessels.tree_files import keep_trees


@dataclass(frozen=True)
class _Scan:
    attempt: Attempt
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
class _Found:
    voxels: VoxelSet
    method: str
    origin: str
    findings: list[Finding]
    sides: list[Side] = field(default_factory=lambda: list(SIDES))


def measure(request: MeasurementRequest, attempt: Attempt) -> LsaResult:
    source, region = request.source, Region.of(request.crop)
    denoised = stored_volume(attempt, request.crop.denoised)
    own_grid = read_grid(attempt.fetch(request.ingest.frames[0].image))
    scan = _Scan(attempt, own_grid, denoised, region, ParentArtery(denoised, region))
    found = _found(request, scan)
    forest = rooted_forest(found.voxels, region)
    measures = {
        side: measures_of(forest, side, region, scan.artery, denoised.grid) for side in found.sides
    }
    findings = [
        *found.findings,
        *verdict.scan_findings(request.crop, denoised.grid),
        *verdict.vessel_findings(measures, scan.artery),
    ]
    # A person's labels may reach beyond the crop.
    grid = canonical_grid(own_grid)
    grid = grid.cropped(
        box_around(np.r_[denoised.grid.corners_mm(), found.voxels.points_mm()], grid)
    )
    write_report(
        attempt.path("report.html"),
        request.ingest.study,
        found.origin,
        image=denoised,
        labels=_painted(found.voxels, grid),
        forest=forest,
        measures=measures,
        findings=findings,
        correctable=request.correctable,
    )
    version = _version(source, found.voxels, own_grid, attempt)
    swc, morphometry = keep_trees(attempt, {LSA.name: forest}, LSA)
    summary = TreeSummary(
        volume_ml=len(found.voxels) * grid.voxel_mm3 / 1000,
        length_mm=forest.length_mm,
        branches=len(forest.branches),
    )

    def half(side: Side) -> LabelVersion:
        voxels = found.voxels[region.is_on(side, found.voxels.points_mm())]
        return version.model_copy(
            update={"labels": keep_volume(attempt, side, _painted(voxels, grid))}
        )

    predicted = source if isinstance(source, Predicted) else None
    return LsaResult(
        ingest=request.ingest,
        tracing=TracingRecord(
            labels=version,
            swc=swc,
            morphometry=morphometry,
            trees={LSA.name: summary},
            unsure_vessel_share=0,
        ),
        verdict=verdict.verdict_of(findings),
        findings=findings,
        report=attempt.keep("report.html"),
        crop=request.crop,
        method=found.method,
        model=predicted and predicted.model,
        trained_on=bool(predicted and predicted.trained_on),
        hemispheres={s: Hemisphere(measures=m, labels=half(s)) for s, m in measures.items()},
    )


def _found(request: MeasurementRequest, scan: _Scan) -> _Found:
    source = request.source
    if isinstance(source, GivenLabels):
        return _given(source, request.crop.raw, scan)
    if source is None:
        labels = starting_labels(scan.denoised, request.crop.noise, scan.region, scan.artery)
        origin = "The labels are optimally oriented flux, with no model."
        return _Found(nonzero_voxels(labels)[0], "oof", origin, [verdict.STARTING])
    findings = list(verdict.likeness_findings(source.channels.likeness))
    if isinstance(source, ThresholdedFlux):
        origin = (
            "The labels are optimally oriented flux, cut where it suited the training subjects."
        )
        return _Found(nonzero_voxels(_thresholded(source, scan))[0], "oof", origin, findings)
    origin = f"The labels are those of the model {source.model}."
    origin += (
        " It was trained on this subject, so it does better here than on others."
        * source.trained_on
    )
    return _Found(nonzero_voxels(_predicted(source, scan))[0], source.method, origin, findings)


def _predicted(source: Predicted, scan: _Scan) -> Volume:
    def joined(files: Mapping[Side, Artifact]) -> Volume:
        return scan.joined((side, stored_volume(scan.attempt, f)) for side, f in files.items())

    odds = joined(source.odds.sides)
    if source.method != "connected":
        return Volume(odds.voxels >= EVEN_ODDS, odds.grid)
    log_odds = Volume((odds.voxels - np.float32(EVEN_ODDS - 0.5)) * ODDS_STEP, odds.grid)
    channel = CHANNELS.index("darkness")
    darkness = joined({side: files[channel] for side, files in source.channels.sides.items()})
    return extended(linked(log_odds, scan.artery, Prices()), darkness, log_odds, scan.region)


def _given(source: GivenLabels, raw: Artifact, scan: _Scan) -> _Found:
    labels, kind = stored_volume(scan.attempt, source.version.labels), source.version.kind
    if not canonical_grid(labels.grid).matches(canonical_grid(scan.own_grid)):
        cause = (
            "The scan has changed since its labels were made. Take them back with `review undo`."
        )
        raise BadInputError(cause, code="geometry")
    voxels, findings = given_labels.chosen(labels, source.values)
    findings += given_labels.label_findings(voxels, stored_volume(scan.attempt, raw), scan.region)
    method = "accepted" if kind == "automatic" else kind
    sides = labelled_sides(voxels, scan.region.to_lps)
    return _Found(voxels, method, f"These are the {method} labels.", findings, sides)


def _thresholded(source: ThresholdedFlux, scan: _Scan) -> Volume:
    def halves() -> Iterator[tuple[Side, Volume]]:
        for side, files in source.channels.sides.items():
            image, mask = (
                stored_volume(scan.attempt, files[CHANNELS.index(name)])
                for name in ("denoised", "regional_mask")
            )
            yield side, Volume(flux_within(image, mask.voxels != 0) >= source.threshold, image.grid)

    return scan.joined(halves())


def _version(source: object, voxels: VoxelSet, grid: Grid, attempt: Attempt) -> LabelVersion:
    """On the scan's own grid. A decision holds for a file, so one made in review stays as it is."""
    if isinstance(source, GivenLabels) and source.version.kind != "supplied":
        return source.version
    return LabelVersion(
        kind="supplied" if isinstance(source, GivenLabels) else "automatic",
        frame=0,
        label_set=LSA,
        labels=keep_volume(attempt, "labels", _painted(voxels, grid)),
    )


def _painted(voxels: VoxelSet, grid: Grid) -> Volume:
    labels = np.zeros(grid.shape, np.uint8)
    labels.put(voxels.flat_on(grid), 1)
    return Volume(labels, grid)


def tabulate(request: TableRequest, attempt: Attempt) -> Table:
    write_table(attempt.path("measurements.csv"), COLUMNS, rows_of(request))
    return Table(table=attempt.keep("measurements.csv"))
