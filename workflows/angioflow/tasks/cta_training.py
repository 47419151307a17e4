"""The CTA task: its dataset, the network that it trains, and how its models are scored."""

from dataclasses import replace

from angioflow.anatomy.request import ANATOMY, AnatomyRequest, AnatomySettings, anatomy_request
from angioflow.catalog.people import with_patients_now
from angioflow.catalog.scans import CheckedScan
from angioflow.catalog.splits import commit_splits
from angioflow.dataset_builder.definitions import dataset_request
from angioflow.dataset_builder.request import CASES, DATASET_BUILDER, CasesRequest
from angioflow.dataset_builder.selection import NAMING, candidates, names_of
from angioflow.engine.plan import CohortStep, Job, MapStep, Run
from angioflow.evaluator.request import (
    SCORING,
    EvaluationRequest,
    ScoredScan,
    ScoringRequest,
    common_label_set,
)
from angioflow.ingest.visits_stage import VISITS, visits_request
from angioflow.promotion.rule import fair_cases, with_independent_truth
from angioflow.records.base import Artifact
from angioflow.records.dataset import Dataset, HeldOutCase
from angioflow.records.errors import BadInputError
from angioflow.records.labels import LabelSet
from angioflow.records.models import Fold, TrainedModel
from angioflow.segmenter.request import PREDICTION, PredictionRequest
from angioflow.store import layout
from angioflow.store.models import find_model, model_named, promoted_name
from angioflow.tasks.cta import ANNOTATE
from angioflow.tasks.task import Task, TrainingPlan
from angioflow.trainer.request import PROMOTED, PresetName


def _preset(run: Run, base: TrainedModel | None) -> PresetName:
    settings = run.plan.settings
    if settings.training.preset:
        return settings.training.preset
    if base:
        return "compact" if base.training and base.training.preset == "compact" else "paper"
    return "paper" if settings.recipe == "paper" else "compact"


def _base(run: Run, dataset: Dataset) -> TrainedModel | None:
    """The model to fine-tune. The promoted one is passed over if it knows what it should not."""
    space, settings = run.workspace, run.plan.settings.training
    if settings.fine_tune != PROMOTED or find_model(space, PROMOTED):
        return model_named(space, settings.fine_tune, "cta") if settings.fine_tune else None
    if (name := promoted_name(space)) is None:
        return None
    model = model_named(space, name)
    other_preset = settings.preset not in (None, model.training and model.training.preset)
    forgotten = not set(model.studies) <= set(space.store.children(layout.STUDIES))
    tested = with_patients_now(space, model).seen_patients(dataset.held_out)
    return None if other_preset or forgotten or tested else model


def _validation(dataset: Dataset, fold: Fold) -> list[str]:
    patients = set(() if fold == "all" or fold >= len(dataset.folds) else dataset.folds[fold])
    cases = [case.name for case in dataset.training if case.patient in patients]
    if fold != "all" and not cases:
        filled = ", ".join(str(number) for number, some in enumerate(dataset.folds) if some)
        raise BadInputError(f"Fold {fold} has no patient. Choose one of {filled}, or all.")
    if len(cases) == len(dataset.training):
        raise BadInputError(f"The dataset {dataset.name} leaves no patient to train on.")
    return cases


def _training(run: Run) -> TrainingPlan:
    dataset, settings = run.record(DATASET_BUILDER), run.plan.settings.training
    base = _base(run, dataset)
    preset = _preset(run, base)
    validation = {fold: _validation(dataset, fold) for fold in settings.folds}
    return TrainingPlan(dataset, preset, [preset], validation, base)


def _names(run: Run) -> dict[str, Job]:
    """For a dataset of named vessels: the studies whose labels have no names of its set yet."""
    space, settings = run.workspace, run.plan.settings.dataset
    if settings.labels == "artery_vein":
        return {}
    usable = [each for each in candidates(space, settings) if not each.left_out_because]
    named = space.store.each(lambda each: names_of(space, each, settings.label_set), usable)
    wanted, jobs = AnatomySettings(names=settings.labels), {}
    for each in (each for each, names in zip(usable, named, strict=True) if names is None):
        study, source = each.member.study, each.source
        request = (
            AnatomyRequest(study=study, labels=each.labels, settings=wanted, image=source.image)
            if isinstance(source, CheckedScan)
            else anatomy_request(source.annotation, each.labels, wanted)
        )
        jobs[study] = Job(study, request)
    return jobs


def _cases(run: Run) -> dict[str, Job]:
    studies = dataset_request(run.workspace, run.plan.settings.dataset).studies
    return {each.study: Job(each.study, each) for each in studies if isinstance(each, CasesRequest)}


def _test_cases(run: Run, scored: list[TrainedModel]) -> tuple[list[HeldOutCase], list[str]]:
    """Those that favour no model, and notes on the choice."""
    unseen = fair_cases(run.workspace, scored, run.record(DATASET_BUILDER).held_out)
    return with_independent_truth(scored, unseen)


def _test_notes(run: Run) -> list[str]:
    if not any(case.truth.model for case in run.record(DATASET_BUILDER).held_out):
        return []
    return _test_cases(run, CTA.compared_models(run))[1]


def _predictions(run: Run) -> dict[str, Job]:
    """Named MODEL/CASE. The promoted model's are skipped, since it has made them before."""
    settings, scored = run.plan.settings, CTA.compared_models(run)
    cases, _ = _test_cases(run, scored)
    # A model's lineage grows with the cohort, and has no bearing on its labels.
    bare = [m.model_copy(update={"patients": [], "studies": [], "training": None}) for m in scored]
    return {
        f"{model.name}/{case.name}": Job(
            case.study,
            PredictionRequest(
                image=case.image,
                model=model,
                recipe="default",
                settings=settings.segmentation.model_copy(update={"model": None}),
                device=settings.compute.device,
            ),
        )
        for model in bare
        for case in cases
    }


def _test_scans(run: Run) -> tuple[dict[str, list[ScoredScan]], dict[str, LabelSet]]:
    """By study, the scans that every model has labelled; and each model's label set."""
    by_case: dict[str, dict[str, Artifact]] = {}
    for job, prediction in run.records(_HELD_OUT.name, PREDICTION).items():
        model, _, case = job.partition("/")
        by_case.setdefault(case, {})[model] = prediction.labels
    scans: dict[str, list[ScoredScan]] = {}
    for each in run.record(DATASET_BUILDER).held_out:
        if predictions := by_case.get(each.name):
            scan = ScoredScan(
                case=each.name,
                patient=each.patient,
                truth=each.truth,
                image=each.image,
                predictions=predictions,
            )
            scans.setdefault(each.study, []).append(scan)
    names = next(iter(by_case.values()))
    return scans, {name: model_named(run.workspace, name).label_set for name in names}


def _scoring(run: Run) -> dict[str, Job]:
    """Named MODEL/STUDY, so that the promoted model's scores are kept too."""
    scans, label_sets = _test_scans(run)
    truth_set = common_label_set([own[0].truth.label_set for own in scans.values()])
    return {
        f"{model}/{study}": Job(
            study,
            ScoringRequest(
                scans=[
                    scan.model_copy(update={"predictions": {model: scan.predictions[model]}})
                    for scan in own
                ],
                model=model,
                label_set=label_set,
                truth_set=truth_set,
                settings=run.plan.settings.evaluation,
            ),
        )
        for model, label_set in label_sets.items()
        for study, own in scans.items()
    }


def _evaluation(run: Run) -> EvaluationRequest:
    scans, label_sets = _test_scans(run)
    return EvaluationRequest(
        scans=[scan for own in scans.values() for scan in own],
        prediction_labels=label_sets,
        settings=run.plan.settings.evaluation,
        notes=_test_notes(run),
        scores=[each.scores for each in run.records(SCORING.name, SCORING).values()],
    )


# Under a name of its own, so that a study keeps the names that it was last measured with.
_NAMES = MapStep(NAMING, replace(ANATOMY, name=NAMING), _names)
_HELD_OUT = MapStep("held_out", PREDICTION, _predictions, least_batch=100)
_DATASET = CohortStep(
    DATASET_BUILDER,
    lambda run: dataset_request(run.workspace, run.plan.settings.dataset),
    commit=lambda run, request: commit_splits(run.workspace, request.proposal),
)
CTA: Task = Task(
    name="cta",
    labelling=ANNOTATE.study_steps,
    selection=(
        CohortStep(VISITS, lambda run: visits_request(run.workspace)),
        _NAMES,
        MapStep(CASES.name, CASES, _cases),
        _DATASET,
    ),
    training=_training,
    prediction=(_HELD_OUT, MapStep(SCORING.name, SCORING, _scoring)),
    evaluation=_evaluation,
    test_notes=_test_notes,
    has_folds=True,
)
