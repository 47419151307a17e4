"""What a named dataset holds now: the cases that were imported, or else the labelled studies."""

from dataclasses import replace

from angioflow.catalog.people import Member, members, refused_before_a_result
from angioflow.catalog.splits import TEST, Proposal, propose_splits
from angioflow.dataset_builder.request import (
    UNNAMED,
    CasesRequest,
    DatasetRequest,
    DatasetSettings,
    ImportedDataset,
    StudyCases,
)
from angioflow.dataset_builder.selection import Candidate, candidates, cases_request, names_of
from angioflow.records.anatomy import AnatomyRecord
from angioflow.records.dataset import Exclusion
from angioflow.records.errors import BadInputError
from angioflow.records.vessel_names import segment_of
from angioflow.store.workspace import Workspace

_HOW_TO_BEGIN = "Annotate some, or accept or correct the labels that `segment` gave."


def settings_key(name: str) -> str:
    return f"datasets/{name}/settings.json"


def import_key(name: str) -> str:
    return f"datasets/{name}/import.json"


def dataset_request(
    workspace: Workspace, settings: DatasetSettings, *, forecast: bool = False
) -> DatasetRequest:
    """It writes nothing: `commit_splits` stores the new patients' sides.

    A `forecast` is made before a run has compared skulls and named vessels, and needs neither.
    """

    def divide(
        own: list[Member], reasons: dict[str, str | None]
    ) -> tuple[Proposal, list[Exclusion]]:
        usable = {study for study, reason in reasons.items() if not reason}
        sides = propose_splits(
            workspace, own, usable, test_share=settings.test_share, folds=settings.folds
        )
        unusable = [Exclusion(study=study, reason=why) for study, why in reasons.items() if why]
        return sides, unusable + sides.left_out

    studies: list[CasesRequest | StudyCases]
    if imported := workspace.read(import_key(settings.name), ImportedDataset):
        if settings.labels != "artery_vein":
            cause = "An imported dataset keeps its own labels. Give --labels artery_vein."
            raise BadInputError(cause, source=settings.name, code="dataset")
        named = {patient: split for patient, split in imported.named_splits if split}
        own = members(workspace, (each.study for each in imported.studies))
        own = [replace(each, split=each.split or named.get(each.patient)) for each in own]
        proposal, exclusions = divide(
            own,
            {
                each.study: None if workspace.holds(each.target) else "its files were removed"
                for each in imported.studies
            },
        )
        left_out = {each.study for each in exclusions}
        studies = [each for each in imported.studies if each.study not in left_out]
    else:
        found = candidates(workspace, settings, forecast=forecast)
        why = {each.member.study: each.left_out_because for each in found}
        names = {} if forecast else _names(workspace, found, settings, why)
        own = refused_before_a_result(workspace, "dynamic", why)
        why |= {each.study: each.standing.withdrawn_because for each in own}
        proposal, exclusions = divide(own + [each.member for each in found], why)
        left_out = {each.study for each in exclusions}
        most = {True: settings.max_test_phases, False: settings.max_phases}
        studies = [
            cases_request(
                each, most[proposal.splits[member.patient] == TEST], names.get(member.study)
            )
            for each in found
            if (member := each.member).study not in left_out
        ]
    if not studies:
        reasons = "; ".join(sorted({exclusion.reason for exclusion in exclusions}))
        raise BadInputError(
            f"The dataset {settings.name} has no study. "
            + (f"Left out: {reasons}. See `angioflow review`." if reasons else _HOW_TO_BEGIN),
            source=workspace.store.locate(""),
            code="no_studies",
        )
    named_folds = (int(split) + 1 for split in proposal.splits.values() if split.isdecimal())
    return DatasetRequest(
        name=settings.name,
        label_set=imported.label_set if imported else settings.label_set,
        channel=imported.channel if imported else "CT",
        studies=studies,
        splits=proposal.splits,
        folds=max([settings.folds, *named_folds]),
        exclusions=exclusions,
        proposal=proposal,
    )


def _names(
    workspace: Workspace,
    found: list[Candidate],
    settings: DatasetSettings,
    why: dict[str, str | None],
) -> dict[str, AnatomyRecord]:
    """By study, for a dataset of named vessels. A study without names gets its reason in `why`."""
    usable = [each for each in found if not each.left_out_because]
    if settings.labels == "artery_vein":
        return {}
    records = workspace.store.each(lambda c: names_of(workspace, c, settings.label_set), usable)
    names = {}
    for each, record in zip(usable, records, strict=True):
        if record is None:
            why[each.member.study] = "its labels changed during the run"
        elif not any(row.status == "present" and segment_of(row.vessel) for row in record.rows):
            why[each.member.study] = UNNAMED
        else:
            names[each.member.study] = record
    return names
