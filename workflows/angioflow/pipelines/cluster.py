"""The pipelines that a cluster offers, the one condition among them, and an inbox's table."""

from dataclasses import dataclass, replace

from angioflow.black_blood.request import LSA_TABLE, TableRequest
from angioflow.catalog.splits import TEST
from angioflow.dataset_builder.definitions import dataset_request
from angioflow.dataset_builder.request import NOT_CT, UNNAMED, CasesRequest
from angioflow.engine.plan import CohortStep, Pipeline, Run
from angioflow.pipelines.cohort import LSA_RUN, RUN
from angioflow.promotion.request import PROMOTION
from angioflow.records.dataset import Exclusion
from angioflow.records.errors import BadInputError
from angioflow.records.lsa import LsaResult
from angioflow.records.runs import InboxName, Need, Receipt, Start
from angioflow.store import layout, models
from angioflow.tasks.black_blood import LSA_SEGMENT
from angioflow.tasks.cta import ANNOTATE, SEGMENT


@dataclass(frozen=True)
class WorkflowSpec:
    pipeline: Pipeline
    inbox: InboxName | None
    description: str
    one_upload: bool = False
    only_if_needed: bool = False
    """The cohort steps run only when enough has changed since the last training."""

    @property
    def trains(self) -> bool:
        return any(step.name == PROMOTION.name for step in self.pipeline.cohort_steps)


def _inbox_table(run: Run) -> TableRequest:
    """Every upload that the plan saw, each with the result of the run that finished it."""
    space = run.workspace
    start = space.read(layout.start_key(run.plan.run), Start)
    tickets = sorted(
        [*start.intake.tickets, *start.intake.others] if start and start.intake else []
    )

    def rows(ticket: str) -> tuple[list[LsaResult], list[Exclusion]]:
        upload = ticket.partition("/")[0]
        if (receipt := space.read(layout.receipt_key(ticket), Receipt)) is None:
            return [], [Exclusion(study=upload, reason="left for the next run")]
        # A study that was forgotten since has no record, and no row.
        results = filter(None, (space.read(key, LsaResult) for key in receipt.results.values()))
        # The codes of what never became a study come first.
        failed = [study for study in receipt.studies if study not in receipt.results]
        failed = [upload] * (len(receipt.failures) - len(failed)) + failed
        pairs = zip(failed, receipt.failures, strict=True)
        return list(results), [Exclusion(study=study, reason=code) for study, code in pairs]

    found = list(space.store.each(rows, tickets))
    # Two uploads may be copies of one scan.
    once = {result.ingest.study: result for results, _ in found for result in results}
    return TableRequest(
        results=[once[study] for study in sorted(once)],
        failed=[each for _, failed in found for each in failed],
    )


BLACK_BLOOD: tuple[InboxName, ...] = ("lsa_training", "lsa_scans")
SELF_TEST = "self-test"
WORKFLOWS = {
    "annotate-study": WorkflowSpec(ANNOTATE, "studies", "Annotate one upload.", one_upload=True),
    "annotate": WorkflowSpec(ANNOTATE, "studies", "Annotate what is new in the inbox."),
    "train": WorkflowSpec(
        Pipeline("train", cohort_steps=RUN.cohort_steps),
        None,
        "Train on the workspace's labels, score the model, and promote it if it is better.",
    ),
    "segment": WorkflowSpec(SEGMENT, "scans", "Label the new scans with the promoted model."),
    "retrain": WorkflowSpec(
        RUN,
        "studies",
        "Annotate what is new; if enough has changed, train, score and promote a better model.",
        only_if_needed=True,
    ),
    "lsa-run": WorkflowSpec(
        LSA_RUN,
        "lsa_training",
        "Train on the labelled black-blood scans, compare the methods, and promote a better model.",
    ),
    "lsa-segment": WorkflowSpec(
        replace(LSA_SEGMENT, cohort_steps=(CohortStep(LSA_TABLE, _inbox_table),)),
        "lsa_scans",
        "Label the new black-blood scans, and write one table of all.",
    ),
    SELF_TEST: WorkflowSpec(ANNOTATE, "studies", "Annotate the phantom of `helm test`."),
}


def training_need(run: Run, min_changed: int) -> Need:
    """Count the training studies that are new, relabelled or gone since the last judged model."""
    settings, workspace = run.plan.settings, run.workspace
    try:
        dataset = dataset_request(workspace, settings.dataset, forecast=True)
    except BadInputError as error:
        if error.code != "no_studies":
            raise
        return Need(needed=False, reason="No study is usable yet.")
    # Of several folds, each trains on the patients that another leaves out.
    unseen = {TEST, *map(str, folds)} if len(folds := settings.training.folds) == 1 else {TEST}
    now = {
        study.study: study.labels.labels.sha256
        if isinstance(study, CasesRequest)
        else study.origin.sha256
        for study in dataset.studies
        if dataset.splits[study.patient] not in unseen
    }
    if not now or TEST not in dataset.splits.values():
        return Need(needed=False, reason="It takes a patient to train on and another to test on.")
    # A refused model counts, or the same data would be trained on at every run.
    judged = [
        model.training
        for model in models.all_models(workspace)
        if model.training
        and model.training.dataset == dataset.name
        and models.latest_judgement(workspace, model.name)
    ]
    before = {each.study: each.labels.sha256 for each in judged[-1].studies} if judged else {}
    for each in judged[-1].exclusions if judged else ():
        if each.reason in (UNNAMED, NOT_CT):
            now.pop(each.study, None)
    changed = sum(now.get(study) != before.get(study) for study in now.keys() | before.keys())
    return Need(
        needed=changed >= min_changed,
        reason=f"Training studies that changed: {changed}; it takes {min_changed}.",
    )
