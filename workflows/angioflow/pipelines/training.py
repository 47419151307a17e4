"""From labelled studies to a trained, scored and promoted model."""

from angioflow.dataset_builder.definitions import dataset_request
from angioflow.dataset_builder.request import DATASET_BUILDER, DatasetRequest
from angioflow.evaluator.request import EVALUATOR, EvaluationRequest, ScoredScan
from angioflow.pipelines.annotate import ANNOTATE
from angioflow.pipelines.run import CohortStep, Pipeline, Run
from angioflow.promotion.request import PROMOTION, PromotionRequest
from angioflow.promotion.rule import fair_cases
from angioflow.records.errors import BadInputError
from angioflow.records.models import TrainedModel
from angioflow.segmenter.request import HELD_OUT_SEGMENTER, HeldOutRequest
from angioflow.store import models
from angioflow.trainer.request import (
    PREPROCESSING,
    TRAINER,
    PreprocessingRequest,
    PresetName,
    TrainingRequest,
)


def _dataset(run: Run) -> DatasetRequest:
    failed = run.failures(ANNOTATE.study_steps)
    return dataset_request(run.workspace, run.plan.settings.dataset, failed)


def _base(run: Run) -> TrainedModel | None:
    name = run.plan.settings.training.fine_tune
    return models.model_named(run.workspace, name, "cta") if name else None


def _preset(run: Run) -> PresetName:
    settings, base = run.plan.settings, _base(run)
    if settings.training.preset:
        return settings.training.preset
    if base:
        return "compact" if base.training and base.training.preset == "compact" else "paper"
    return "paper" if settings.recipe == "paper" else "compact"


def _validation(run: Run) -> list[str]:
    dataset, fold = run.record(DATASET_BUILDER), run.plan.settings.training.fold
    patients = set(() if fold == "all" or fold >= len(dataset.folds) else dataset.folds[fold])
    cases = [case.name for case in dataset.training if case.patient in patients]
    if fold != "all" and not cases:
        filled = ", ".join(str(number) for number, some in enumerate(dataset.folds) if some)
        raise BadInputError(f"Fold {fold} has no patient. Choose one of {filled}, or all.")
    if len(cases) == len(dataset.training):
        raise BadInputError(f"The dataset {dataset.name} leaves no patient to train on.")
    return cases


def _preprocessing(run: Run) -> PreprocessingRequest:
    dataset = run.record(DATASET_BUILDER)
    _validation(run)  # A wrong fold is refused before the work, not after it.
    return PreprocessingRequest(
        cases=dataset.training,
        description=dataset.description,
        preset=_preset(run),
        base=_base(run),
    )


def _training(run: Run) -> TrainingRequest:
    dataset = run.record(DATASET_BUILDER)
    return TrainingRequest(
        data=run.record(PREPROCESSING),
        label_set=dataset.label_set,
        validation=_validation(run),
        preset=_preset(run),
        settings=run.plan.settings.training.model_copy(update={"preset": None}),
        base=_base(run),
        dataset=dataset,
        compute=run.plan.settings.compute,
    )


def _candidate(run: Run) -> TrainedModel:
    name = run.plan.settings.promotion.candidate
    return models.model_named(run.workspace, name, "cta") if name else run.record(TRAINER)


def _held_out(run: Run) -> HeldOutRequest:
    settings, dataset = run.plan.settings, run.record(DATASET_BUILDER)
    scored = [_candidate(run)]
    rival = settings.promotion.against or models.promoted_name(run.workspace)
    if rival and rival != scored[0].name:
        scored.append(models.model_named(run.workspace, rival, "cta"))
    return HeldOutRequest(
        cases=fair_cases(scored, dataset.held_out),
        models=scored,
        settings=settings.segmentation.model_copy(update={"model": None}),
        device=settings.compute.device,
    )


def _evaluation(run: Run) -> EvaluationRequest:
    predicted = run.record(HELD_OUT_SEGMENTER)
    return EvaluationRequest(
        scans=[
            ScoredScan(
                case=case.name,
                patient=case.patient,
                truth=case.truth,
                image=case.image,
                predictions={name: each[case.name] for name, each in predicted.labels.items()},
            )
            for case in predicted.cases
        ],
        prediction_labels={
            name: models.model_named(run.workspace, name).label_set for name in predicted.labels
        },
        settings=run.plan.settings.evaluation,
    )


def _promotion(run: Run) -> PromotionRequest:
    evaluation, candidate = run.record(EVALUATOR), _candidate(run)
    return PromotionRequest(
        evaluation=evaluation,
        dataset=run.plan.settings.dataset.name,
        candidate=candidate,
        rival=next((name for name in evaluation.models if name != candidate.name), None),
        settings=run.plan.settings.promotion,
        decisions=len(models.promotion_log(run.workspace).history()),
    )


_DATASET = (CohortStep(DATASET_BUILDER, _dataset),)
_TRAINING = (CohortStep(PREPROCESSING, _preprocessing), CohortStep(TRAINER, _training))
_JUDGING = (
    CohortStep(HELD_OUT_SEGMENTER, _held_out),
    CohortStep(EVALUATOR, _evaluation),
    CohortStep(PROMOTION, _promotion),
)

DATASET = Pipeline("dataset", cohort_steps=_DATASET)
TRAIN = Pipeline("train", cohort_steps=_DATASET + _TRAINING)
JUDGE = Pipeline("judge", cohort_steps=_DATASET + _JUDGING)
RUN = Pipeline("run", ANNOTATE.study_steps, _DATASET + _TRAINING + _JUDGING)
