"""Score each black-blood method on the test subjects, and promote a network that is better."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from angioflow.black_blood.request import (
    LSA_CHANNELS,
    LSA_COHORT,
    LSA_MEASUREMENT,
    ChannelsRequest,
    MeasurementRequest,
    Subject,
    ThresholdedFlux,
)
from angioflow.evaluator.request import EVALUATOR, EvaluationRequest, ScoredScan
from angioflow.pipelines.lsa import (
    LSA_MEASURE,
    channels_for,
    odds_for,
    predicted,
    with_patients_now,
)
from angioflow.pipelines.lsa_training import (
    COHORT_STEPS,
    TRAINING_STEPS,
    TRAININGS,
    TRUTHS,
    networks_of,
)
from angioflow.pipelines.run import CohortStep, Pipeline, Run
from angioflow.promotion.request import PROMOTION, PromotionRequest
from angioflow.promotion.rule import fair_cases
from angioflow.records.dataset import Exclusion
from angioflow.records.lsa import LSA, OOF, Measures
from angioflow.records.models import TrainedModel
from angioflow.segmenter.request import LSA_ODDS
from angioflow.stage.several import Job, Jobs, several
from angioflow.store import models
from angioflow.trainer.request import FULL_STEPS

# Under a name of its own, so that a comparison does not become a study's result in `review`.
_TEST_RESULT = replace(LSA_MEASUREMENT, name="lsa_test_result")
TEST_CHANNELS = several("lsa_test_channels", LSA_CHANNELS)
TEST_ODDS = several("lsa_test_odds", LSA_ODDS)
TEST_RESULTS = several("lsa_test_results", _TEST_RESULT)
# About the diagonal of a hemisphere's crop.
_MISSED_MM = 90.0


def _own_models(run: Run) -> list[TrainedModel]:
    """The first may be promoted."""
    if name := run.plan.settings.promotion.candidate:
        return [models.model_named(run.workspace, name, "lsa")]
    # A record that was reused may list them in another order.
    trained = run.record(TRAININGS).records
    return [trained[network] for network in networks_of(run)]


def _rival(run: Run) -> str | None:
    return run.plan.settings.promotion.against or models.promoted_name(run.workspace, "lsa")


def _test_channels(run: Run) -> Jobs:
    """Each model brings its own regional mask. The jobs' names fix who is scored, and on whom."""
    cohort, scored = run.record(LSA_COHORT), _own_models(run)
    if scored and (rival := _rival(run)):
        scored.append(models.model_named(run.workspace, rival, "lsa"))
    jobs = {}
    for subject in fair_cases([with_patients_now(run, model) for model in scored], cohort.test):
        requests = {model.name: channels_for(model, subject.crop) for model in scored}
        if cohort.flux_threshold and not run.plan.settings.promotion.candidate:
            requests[OOF] = ChannelsRequest(crop=subject.crop, atlas=cohort.atlas)
        for name, request in requests.items():
            jobs[f"{name}/{subject.study}"] = Job.of_study(subject.study, request)
    return Jobs(jobs=jobs, stage=LSA_CHANNELS)


def _pairs(run: Run) -> Iterator[tuple[str, TrainedModel | None, Subject]]:
    """Each job's name, model and subject; OOF has no model."""
    subjects = {subject.study: subject for subject in run.record(LSA_COHORT).test}
    for key in run.record(TEST_CHANNELS).records:
        name, _, study = key.partition("/")
        yield key, None if name == OOF else models.model_named(run.workspace, name), subjects[study]


def left_out(run: Run) -> list[Exclusion]:
    """The scans that were neither trained on nor scored, but for those with no labels."""
    cohort = run.record(LSA_COHORT)
    scored = {key.partition("/")[2] for key in run.record(TEST_CHANNELS).records}
    reason = "a test subject whom the rival model was trained on"
    unfair = (each.study for each in cohort.test if each.study not in scored)
    return [*cohort.exclusions, *(Exclusion(study=study, reason=reason) for study in unfair)]


def _test_odds(run: Run) -> Jobs:
    channels = run.record(TEST_CHANNELS).records
    jobs = {
        key: Job.of_study(subject.study, odds_for(run, model, channels[key]))
        # Model by model, so that each is loaded once.
        for key, model, subject in sorted(_pairs(run), key=lambda pair: pair[0])
        if model
    }
    return Jobs(jobs=jobs, stage=LSA_ODDS)


def _test_results(run: Run) -> Jobs:
    channels, odds = run.record(TEST_CHANNELS).records, run.record(TEST_ODDS).records
    truths, threshold, jobs = run.record(TRUTHS).records, run.record(LSA_COHORT).flux_threshold, {}
    for key, model, subject in _pairs(run):
        ingest = truths[subject.study].ingest
        source = (
            predicted(model, channels[key], odds[key], trained_on=False)
            if model
            else ThresholdedFlux(threshold=threshold or 0, channels=channels[key])
        )
        request = MeasurementRequest(
            ingest=ingest, crop=subject.crop, source=source, correctable=False
        )
        jobs[key] = Job.of_study(subject.study, request)
    return Jobs(jobs=jobs, stage=_TEST_RESULT)


def _evaluation(run: Run) -> EvaluationRequest:
    results, pairs = run.record(TEST_RESULTS).records, list(_pairs(run))
    scored = {model.name if model else OOF: model for _, model, _ in pairs}
    scans = []
    for subject in {subject.study: subject for *_, subject in pairs}.values():
        for side, truth in subject.truth.items():
            found = {name: results[f"{name}/{subject.study}"].hemispheres[side] for name in scored}
            scan = ScoredScan(
                case=f"{subject.study}_{side}",
                patient=subject.patient,
                truth=truth.labels,
                predictions={name: each.labels.labels for name, each in found.items()},
                true_measures=_defined(truth.measures),
                measures={name: _defined(each.measures) for name, each in found.items()},
            )
            scans.append(scan)
    settings = run.plan.settings.evaluation
    notes = [_how_made(run, model) for model in scored.values()]
    if reasons := Counter(each.reason for each in left_out(run)):
        notes.append(f"Scans left out: {'; '.join(f'{n}, {why}' for why, n in reasons.items())}.")
    changes = {"unit": "both", "missed_mm": settings.missed_mm or _MISSED_MM}
    return EvaluationRequest(
        scans=scans,
        prediction_labels=dict.fromkeys(scored, LSA),
        settings=settings.model_copy(update=changes),
        whole_truth=True,
        notes=notes,
        undertrained=[name for name, model in scored.items() if model and is_undertrained(model)],
    )


def _defined(measures: Measures) -> dict[str, float]:
    return measures.model_dump(exclude_none=True, exclude={"fragments"})


def is_undertrained(model: TrainedModel) -> bool:
    training = model.training
    return training is not None and training.steps < FULL_STEPS[training.preset]


def _how_made(run: Run, model: TrainedModel | None) -> str:
    if model is None:
        subjects = len(run.record(LSA_COHORT).training)
        return (
            f"{OOF} is optimally oriented flux within the regional mask, cut where it gave the "
            f"highest mean Dice on the {subjects} training scans."
        )
    if (training := model.training) is None:
        return f"{model.name} was trained elsewhere."
    return (
        f"{model.name} had {training.steps:,} steps of a full {FULL_STEPS[training.preset]:,}, "
        f"on {len(training.studies)} scans."
    )


def _promotion(run: Run) -> PromotionRequest | None:
    if not (own := _own_models(run)):
        return None
    evaluation, rival = run.record(EVALUATOR), _rival(run)
    return PromotionRequest(
        evaluation=evaluation,
        dataset=LSA.name,
        candidate=own[0],
        # One that was promoted meanwhile has no scores here, and the stage then asks for a rerun.
        rival=rival if rival != own[0].name and rival in evaluation.models else None,
        settings=run.plan.settings.promotion,
        decisions=len(models.promotion_log(run.workspace, "lsa").history()),
    )


_COMPARING = (
    CohortStep(TEST_CHANNELS, _test_channels),
    CohortStep(TEST_ODDS, _test_odds),
    CohortStep(TEST_RESULTS, _test_results),
    CohortStep(EVALUATOR, _evaluation),
    CohortStep(PROMOTION, _promotion),
)
LSA_RUN = Pipeline("lsa-run", LSA_MEASURE.study_steps, COHORT_STEPS + TRAINING_STEPS + _COMPARING)
LSA_JUDGE = Pipeline("lsa-judge", cohort_steps=COHORT_STEPS + _COMPARING)
