"""The tracing stage: bone-free angiograms in; labels, trees and measurements out."""

from collections.abc import Mapping

import numpy as np

from angioflow.imaging.nifti import read_grid
from angioflow.imaging.resample import resample_labels
from angioflow.imaging.sparse import VoxelSet
from angioflow.imaging.stored import keep_volume, stored_volume
from angioflow.imaging.volume import Volume
from angioflow.records.base import Artifact
from angioflow.records.errors import BadInputError
from angioflow.records.label_sets import BINARY
from angioflow.records.labels import ARTERY, ARTERY_VEIN, VEIN, LabelVersion
from angioflow.records.study import TracingRecord, TreeSummary
from angioflow.reporting.scan_report import write_scan_report
from angioflow.stage.runner import Attempt
from angioflow.stage.threads import in_threads
from angioflow.tracing.clean_up import NO_GUESS, leading_into_cranium, unsure_mask
from angioflow.tracing.normalisation import without_background
from angioflow.tracing.request import AngiogramRequest, TracedAngiogram, TracingRequest
from angioflow.tracing.segment import segment_vessels
from angioflow.vessels.graph import Forest, forests_of
from angioflow.vessels.tree_files import keep_trees


def trace_study(request: TracingRequest, attempt: Attempt) -> TracingRecord:
    separation = request.separation
    flags = stored_volume(attempt, separation.flags)

    def trace(image: tuple[Artifact, float]) -> VoxelSet:
        volume = stored_volume(attempt, image[0])
        found = segment_vessels(volume, image[1], request.settings.min_length_mm, flags.voxels)
        return leading_into_cranium(found, flags.voxels)

    arteries, veins = in_threads(
        trace,
        [
            (separation.artery, separation.artery_noise_hu),
            (separation.vein, separation.vein_noise_hu),
        ],
    )
    labels = veins.dense(VEIN, np.uint8)
    labels.reshape(-1)[arteries.flat] = ARTERY
    vessels = VoxelSet.of(labels, flags.grid)
    unsure = unsure_mask(vessels, flags.voxels)
    labels.reshape(-1)[vessels.flat[vessels.values(flags.voxels) & NO_GUESS > 0]] = 0

    grid = read_grid(attempt.fetch(request.reference))

    def keep(named: tuple[str, Volume]) -> tuple[Volume, Artifact]:
        volume = resample_labels(named[1], grid)
        return volume, keep_volume(attempt, named[0], volume)

    volumes = {"labels": Volume(labels, flags.grid), "unsure": Volume(unsure, flags.grid)}
    (on_grid, labels_file), (_, unsure_file) = in_threads(keep, volumes.items())
    version = LabelVersion(
        kind="automatic", frame=request.reference_frame, labels=labels_file, unsure=unsure_file
    )
    unsure_share = np.count_nonzero(vessels.values(unsure)) / max(len(vessels), 1)
    return _measured(
        attempt, version, on_grid, forests_of(on_grid, ARTERY_VEIN), float(unsure_share)
    )


def trace_angiogram(request: AngiogramRequest, attempt: Attempt) -> TracedAngiogram:
    image = stored_volume(attempt, request.image)
    enhancement, noise = without_background(image.canonical())
    vessels = segment_vessels(enhancement, noise, request.settings.min_length_mm)
    if not len(vessels):
        raise BadInputError("Nothing in the image is bright and long as a vessel is.", code="empty")
    labels = Volume(vessels.dense(1, np.uint8), vessels.grid).oriented_like(image.grid)
    forests = forests_of(labels, BINARY)
    write_scan_report(
        attempt.path("report.html"),
        title=f"Angiogram {request.study}, traced automatically",
        image=image,
        labels=labels,
        label_set=BINARY,
        forests=forests,
    )
    version = LabelVersion(
        kind="automatic", frame=0, label_set=BINARY, labels=keep_volume(attempt, "labels", labels)
    )
    return TracedAngiogram(
        tracing=_measured(attempt, version, labels, forests, 0.0),
        report=attempt.keep("report.html"),
    )


def _measured(
    attempt: Attempt,
    version: LabelVersion,
    labels: Volume,
    forests: Mapping[str, Forest],
    unsure_share: float,
) -> TracingRecord:
    values = {structure.name: structure.value for structure in version.label_set.structures}
    trees = {}
    for name, forest in forests.items():
        count = float(np.count_nonzero(labels.voxels == values[name]))
        trees[name] = TreeSummary(
            volume_ml=round(count * labels.grid.voxel_mm3 / 1000, 3),
            length_mm=round(forest.length_mm, 1),
            branches=len(forest.branches),
        )
    swc, morphometry = keep_trees(attempt, forests, version.label_set)
    return TracingRecord(
        labels=version,
        swc=swc,
        morphometry=morphometry,
        trees=trees,
        unsure_vessel_share=round(unsure_share, 4),
    )
