"""Label scans with a model of the workspace, and take in models from elsewhere."""

import hashlib
from datetime import UTC, datetime
from functools import lru_cache

from angioflow.imaging.stored import keep_volume, shared_volume, stored_volume
from angioflow.networks.device import prepare_device
from angioflow.networks.plans import read_plan
from angioflow.networks.results import (
    keep_copy,
    keep_plan,
    keep_weights,
    library_versions,
    read_weights,
)
from angioflow.records.base import Recipe
from angioflow.records.errors import BadInputError
from angioflow.records.lsa import QuantisedLogits
from angioflow.records.models import DeviceName, TrainedModel
from angioflow.reporting.model_card import publish_card
from angioflow.reporting.scan_report import write_scan_report
from angioflow.segmenter.model_folder import ATLAS_FILES, read_model_folder
from angioflow.segmenter.predictor import Predictor, for_hemispheres
from angioflow.segmenter.published import LICENCE
from angioflow.segmenter.request import (
    ImportRequest,
    OddsRequest,
    Prediction,
    PredictionRequest,
    ScanRequest,
    SegmentationSettings,
    SegmentedScan,
)
from angioflow.segmenter.segment import segment
from angioflow.stage.progress import report_progress
from angioflow.stage.runner import Attempt
from angioflow.store import models
from angioflow.store.workspace import Workspace
from angioflow.vessels.graph import forests_of
from angioflow.vessels.tree_files import keep_trees


def segment_scan(request: ScanRequest, attempt: Attempt) -> SegmentedScan:
    scan = shared_volume(attempt, request.image)
    predictor, label_set = _predictor(request, attempt.workspace), request.model.label_set
    result = segment(
        scan,
        predictor,
        label_set,
        request.model,
        widest_gap_mm=request.widest_gap_mm,
        simulated=request.simulated,
    )
    labels, warnings, findings = result.labels, result.warnings, result.findings
    report_progress("measuring")
    forests = forests_of(labels, label_set)
    swc, morphometry = keep_trees(attempt, forests, label_set)
    write_scan_report(
        attempt.path("report.html"),
        title=f"Scan {request.study}, labelled by the model {request.model.name}",
        image=scan,
        labels=labels,
        label_set=label_set,
        forests=forests,
        notes=[*warnings, *(finding.message for finding in findings)],
    )
    return SegmentedScan(
        labels=keep_volume(attempt, "labels", labels),
        model=request.model.name,
        swc=swc,
        morphometry=morphometry,
        report=attempt.keep("report.html"),
        warnings=warnings,
        findings=findings,
        image_sha256=request.image.sha256,
    )


def predict(request: PredictionRequest, attempt: Attempt) -> Prediction:
    labels = _predictor(request, attempt.workspace)(stored_volume(attempt, request.image))
    return Prediction(labels=keep_volume(attempt, "labels", labels))


def predict_odds(request: OddsRequest, attempt: Attempt) -> QuantisedLogits:
    settings = for_hemispheres(request.settings)
    predictor = _loaded(attempt.workspace, request.model.name, "default", settings, request.device)
    sides = {}
    for side, files in request.channels.sides.items():
        channels = [stored_volume(attempt, file) for file in files[: predictor.plan.channels]]
        sides[side] = keep_volume(attempt, side, predictor.odds(channels))
    return QuantisedLogits(sides=sides)


def _predictor(request: PredictionRequest, workspace: Workspace) -> Predictor:
    return _loaded(workspace, request.model.name, request.recipe, request.settings, request.device)


@lru_cache(maxsize=1)
def _loaded(
    workspace: Workspace,
    name: str,
    recipe: Recipe,
    settings: SegmentationSettings,
    device: DeviceName,
) -> Predictor:
    """Load a model once, and keep it from one scan to the next."""
    model = models.model_named(workspace, name)
    return Predictor(
        read_plan(workspace, model),
        read_weights(workspace, model),
        orientation=model.orientation,
        mirror_axes=model.mirror_axes,
        device=prepare_device(device),
        recipe=recipe,
        settings=settings,
    )


def import_model(request: ImportRequest, attempt: Attempt) -> TrainedModel:
    """Only weights and plain values are copied, so the copy is safe in stock nnU-Net too."""
    workspace = attempt.workspace
    read = read_model_folder(request.folder, request.orientation, published=request.published)
    folder, exported, task, orientation = read.results, read.exported, read.task, read.orientation
    stamp = hashlib.sha256(f"{request.stamp} {orientation}".encode()).hexdigest()[:10]
    name = request.name or (exported.name if exported else f"imported-{stamp}")
    results = Attempt(workspace, models.new_results_prefix(name))
    files = keep_plan(results, folder.plan)
    for file, weights in folder.weights.items():
        files[file] = keep_weights(results, file, weights, folder.plan, folder.mirror_axes)
    for file in ATLAS_FILES if task == "lsa" else ():
        files[file] = keep_copy(results, file, request.folder / file)
    model = TrainedModel(
        name=name,
        created=exported.created if exported else datetime.now(UTC),
        versions=exported.versions if exported else library_versions(),
        label_set=read.label_set,
        configuration=folder.plan.configuration_name,
        orientation=orientation,
        mirror_axes=folder.mirror_axes,
        files=files,
        weights=list(folder.weights),
        patients=exported.patients if exported else [],
        studies=exported.studies if exported else [],
        patients_complete=bool(exported and exported.is_starter),
        training=exported.training if exported else None,
        task=task,
        usual_noise=exported.usual_noise if exported else None,
        licence=exported.licence if exported else LICENCE if request.published else None,
        is_starter=bool(exported and exported.is_starter),
        base_simulated=bool(exported and exported.base_simulated),
    )
    if known := models.find_model(workspace, name):
        workspace.store.delete(results.prefix)
        if not _same(known, model) and not (exported and _same(known, exported)):
            cause = f"The workspace already has another model called {name}. Give a new --name."
            raise BadInputError(cause, source=request.folder, code="model")
        model = known
    else:
        workspace.write(models.model_key(name), model)
    publish_card(workspace, model)
    return model


def _same(one: TrainedModel, other: TrainedModel) -> bool:
    digests = [[model.files[name].sha256 for name in model.weights] for model in (one, other)]
    return digests[0] == digests[1] and one.orientation == other.orientation
