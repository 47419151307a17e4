"""The tracing stage: bone-free angiograms in; labels, trees and measurements out."""

from collections.abc import Mapping

import numpy as np

from angioflow.imaging.label_maps import is_label_map
from angioflow.imaging.nifti import read_grid
from angioflow.imaging.stored import keep_volume, shared_volume, stored_volume
from angioflow.imaging.volume import Volume
from angioflow.records.base import Artifact
from angioflow.records.errors import BadInputError
from angioflow.records.label_sets import BINARY
from angioflow.records.labels import LabelVersion
from angioflow.records.study import TracingRecord, TracingSummary
from angioflow.reporting.scan_report import write_scan_report
from angioflow.stage.runner import Attempt
from angioflow.stage.threads import in_threads
from angioflow.tracing.clean_up import is_long
from angioflow.tracing.normalisation import without_background
from angioflow.tracing.request import AngiogramRequest, TracedAngiogram, TracingRequest
from angioflow.tracing.segment import segment_vessels
from angioflow.tracing.trace import trace_vessels, tree_summaries
from angioflow.vessels.graph import Forest, forests_of
from angioflow.vessels.tree_files import keep_trees


def trace_study(request: TracingRequest, attempt: Attempt) -> TracingRecord:
    separation = request.separation
    artery, vein, flags = in_threads(
        lambda file: stored_volume(attempt, file),
        [separation.artery, separation.vein, separation.flags],
    )
    traced = trace_vessels(
        artery,
        vein,
        stored_volume(attempt, separation.time_to_peak) if separation.late_territories else None,
        flags,
        separation,
        reference=read_grid(attempt.fetch(request.reference)),
        settings=request.settings,
    )
    volumes = {"labels": traced.labels, "unsure": traced.unsure}
    if traced.unsure_until_accepted:
        volumes["unsure_until_accepted"] = traced.unsure_until_accepted
    labels, unsure, *with_territory = in_threads(
        lambda named: keep_volume(attempt, *named), volumes.items()
    )
    version = LabelVersion(
        kind="automatic", frame=request.reference_frame, labels=labels, unsure=unsure
    )
    return _record(attempt, version, traced.forests, traced.summary, *with_territory)


def trace_angiogram(request: AngiogramRequest, attempt: Attempt) -> TracedAngiogram:
    image = shared_volume(attempt, request.image)
    if is_label_map(image.voxels):
        cause = (
            "It is a label map and not an angiogram. To measure labels, use `angioflow measure`."
        )
        raise BadInputError(cause, code="labels")
    enhancement, noise = without_background(image.canonical())
    found = segment_vessels(enhancement, noise, request.settings.min_length_mm)
    vessels = found.vessels[is_long(found, request.settings.min_length_mm)]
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
    summary = TracingSummary(trees=tree_summaries(labels, BINARY, forests), unsure_vessel_share=0)
    return TracedAngiogram(
        tracing=_record(attempt, version, forests, summary),
        report=attempt.keep("report.html"),
    )


def _record(
    attempt: Attempt,
    version: LabelVersion,
    forests: Mapping[str, Forest],
    summary: TracingSummary,
    unsure_until_accepted: Artifact | None = None,
) -> TracingRecord:
    swc, morphometry = keep_trees(attempt, forests, version.label_set)
    return TracingRecord(
        labels=version,
        swc=swc,
        morphometry=morphometry,
        unsure_until_accepted=unsure_until_accepted,
        **dict(summary),
    )
