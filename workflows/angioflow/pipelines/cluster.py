"""The pipelines that a cluster offers, and the one condition among them."""

from dataclasses import dataclass

from angioflow.dataset_builder.definitions import dataset_request
from angioflow.dataset_builder.request import CasesRequest
from angioflow.dataset_builder.splits import TEST
from angioflow.pipelines.annotate import ANNOTATE
from angioflow.pipelines.run import Pipeline, Run
from angioflow.pipelines.segment import SEGMENT
from angioflow.pipelines.training import RUN
from angioflow.records.errors import BadInputError
from angioflow.records.runs import InboxName, Need
from angioflow.store import models


@dataclass(frozen=True)
class Offer:
    pipeline: Pipeline
    inbox: InboxName | None
    description: str
    one_upload: bool = False
    only_if_needed: bool = False
    """The cohort steps run only when enough has changed since the last training."""


SELF_TEST = "self-test"
OFFERS = {
    "annotate-study": Offer(ANNOTATE, "studies", "Annotate one upload.", one_upload=True),
    "annotate": Offer(ANNOTATE, "studies", "Annotate what is new in the inbox."),
    "train": Offer(
        Pipeline("train", cohort_steps=RUN.cohort_steps),
        None,
        "Train on the workspace's labels, score the model, and promote it if it is better.",
    ),
    "segment": Offer(SEGMENT, "scans", "Label the new scans with the promoted model."),
    "retrain": Offer(
        RUN,
        "studies",
        "Annotate what is new; if enough has changed, train, score and promote a better model.",
        only_if_needed=True,
    ),
    SELF_TEST: Offer(ANNOTATE, "studies", "Annotate the phantom of `helm test`."),
}


def training_need(run: Run, min_changed: int) -> Need:
    """Count the training studies that are new, relabelled or gone since the last judged model."""
    settings, workspace = run.plan.settings, run.workspace
    try:
        dataset = dataset_request(workspace, settings.dataset)
    except BadInputError as error:
        if error.code != "no_studies":
            raise
        return Need(needed=False, reason="No study is usable yet.")
    now = {
        study.study: study.labels.labels.sha256
        if isinstance(study, CasesRequest)
        else study.origin.sha256
        for study in dataset.studies
        if dataset.splits[study.patient] not in (TEST, str(settings.training.fold))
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
    changed = sum(now.get(study) != before.get(study) for study in now.keys() | before.keys())
    return Need(
        needed=changed >= min_changed,
        reason=f"Training studies that changed: {changed}; it takes {min_changed}.",
    )
