"""The CTA task: its dataset, the network that it trains, and how its models are scored."""

from angioflow.catalog.people import with_patients_now
from angioflow.catalog.splits import commit_splits
from angioflow.dataset_builder.definitions import dataset_request
from angioflow.dataset_builder.request import DATASET_BUILDER
from angioflow.engine.plan import CohortStep, Job, MapStep, Run
from angioflow.evaluator.request import EvaluationRequest, ScoredScan
from angioflow.ingest.visits_stage import VISITS, visits_request
from angioflow.promotion.rule import fair_cases
from angioflow.records.base import Artifact
from angioflow.records.dataset import Dataset
from angioflow.records.errors import BadInputError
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


def _predictions(run: Run) -> dict[str, Job]:
    """Named MODEL/CASE. The promoted model's are skipped, since it has made them before."""
    settings, scored = run.plan.settings, CTA.compared_models(run)
    cases = fair_cases(run.workspace, scored, run.record(DATASET_BUILDER).held_out)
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
        for model in scored
        for case in cases
    }


_HELD_OUT = MapStep("held_out", PREDICTION, _predictions)


def _evaluation(run: Run) -> EvaluationRequest:
    by_case: dict[str, dict[str, Artifact]] = {}
    for job, prediction in run.records(_HELD_OUT.name, PREDICTION).items():
        model, _, case = job.partition("/")
        by_case.setdefault(case, {})[model] = prediction.labels
    scans = [
        ScoredScan(
            case=case.name,
            patient=case.patient,
            truth=case.truth,
            image=case.image,
            predictions=by_case[case.name],
        )
        for case in run.record(DATASET_BUILDER).held_out
        if case.name in by_case
    ]
    labels = {name: model_named(run.workspace, name).label_set for name in scans[0].predictions}
    settings = run.plan.settings.evaluation
    return EvaluationRequest(scans=scans, prediction_labels=labels, settings=settings)


_DATASET = CohortStep(
    DATASET_BUILDER,
    lambda run: dataset_request(run.workspace, run.plan.settings.dataset),
    commit=lambda run, request: commit_splits(run.workspace, request.proposal),
)
CTA: Task = Task(
    name="cta",
    labelling=ANNOTATE.study_steps,
    selection=(CohortStep(VISITS, lambda run: visits_request(run.workspace)), _DATASET),
    training=_training,
    prediction=(_HELD_OUT,),
    evaluation=_evaluation,
    has_folds=True,
)
