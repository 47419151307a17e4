"""The stages that follow the networks: a scan's labels and measurements, and the cohort's table."""

from functools import partial

import numpy as np

from angioflow.black_blood import verdict
from angioflow.black_blood.geometry import Region, box_around
from angioflow.black_blood.label_sources import Scan, found_labels
from angioflow.black_blood.parent_artery import ParentArtery
from angioflow.black_blood.report import write_report
from angioflow.black_blood.request import (
    GivenLabels,
    MeasurementRequest,
    Predicted,
    Table,
    TableRequest,
)
from angioflow.black_blood.stems import measures_of, rooted_forest
from angioflow.black_blood.table import COLUMNS, rows_of
from angioflow.imaging.nifti import read_grid
from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.stored import keep_volume, stored_volume
from angioflow.imaging.volume import Grid, Volume, canonical_grid
from angioflow.records.labels import LabelVersion
from angioflow.records.lsa import (
    LSA,
    Hemisphere,
    LsaResult,
    Side,
)
from angioflow.records.study import TracingRecord, TreeSummary
from angioflow.records.tables import write_table
from angioflow.records.verdict import verdict_of
from angioflow.stage.runner import Attempt
from angioflow.vessels.tree_files import keep_trees


def measure(request: MeasurementRequest, attempt: Attempt) -> LsaResult:
    source, region = request.source, Region.of(request.crop)
    denoised = stored_volume(attempt, request.crop.denoised)
    own_grid = read_grid(attempt.fetch(request.ingest.frames[0].image))
    read = partial(stored_volume, attempt)
    scan = Scan(read, own_grid, denoised, region, ParentArtery(denoised, region))
    found = found_labels(request, scan)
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
        verdict=verdict_of(findings),
        findings=findings,
        report=attempt.keep("report.html"),
        crop=request.crop,
        method=found.method,
        model=predicted and predicted.model,
        trained_on=bool(predicted and predicted.trained_on),
        hemispheres={s: Hemisphere(measures=m, labels=half(s)) for s, m in measures.items()},
    )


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
