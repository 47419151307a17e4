"""Link the CT studies that show one skull, so that they share a side of the split."""

import logging

from angioflow.catalog.people import Member, members
from angioflow.catalog.scans import checked_scans, is_anonymous
from angioflow.catalog.standing import link, update_standing
from angioflow.catalog.studies import current_ingest
from angioflow.ingest.request import SKULL
from angioflow.ingest.same_skull import same_skull
from angioflow.records.base import Model
from angioflow.stage.progress import report_progress
from angioflow.stage.runner import Attempt, Needs, Stage
from angioflow.store import layout
from angioflow.store.workspace import Workspace

_log = logging.getLogger(__name__)


class VisitsRequest(Model):
    new: dict[str, str]
    """The studies that have not been compared yet, each with the time when it was first given."""
    patients: dict[str, str]
    """The patient of every study that stands."""
    anonymous: list[str]


class Visits(Model):
    pairs: list[tuple[str, str]]


VISITS = Stage(
    "visits",
    1,
    VisitsRequest,
    Visits,
    f"{__name__}:link_visits",
    "annotate",
    needs=Needs("tools", "1Gi", "4Gi"),
    inner=(SKULL,),
)


def visits_request(workspace: Workspace) -> VisitsRequest | None:
    """None if every patient is named, or every study has been compared."""
    everyone = members(workspace, workspace.store.children(layout.STUDIES))
    scans = {scan.member.study for scan in checked_scans(workspace, everyone)}

    def is_dynamic(member: Member) -> bool:
        if member.standing.kind:
            return member.standing.kind == "dynamic"
        # A study of format 1 has no kind.
        ingest = current_ingest(workspace, member.study, member.standing)
        return ingest is not None and len(ingest.frames) > 1

    # Of ordinary scans, only those that may enter a dataset are compared.
    dynamic = workspace.store.each(is_dynamic, everyone)
    found = [m for m, yes in zip(everyone, dynamic, strict=True) if yes or m.study in scans]
    found = [m for m in found if not m.standing.withdrawn_because]
    anonymous = [m.study for m in found if is_anonymous(m, scan=m.study in scans)]
    new = {m.study: m.standing.first_given for m in found if not m.standing.skull_compared}
    if not (anonymous and new and found[1:]):
        return None
    patients = {m.study: m.patient for m in found}
    return VisitsRequest(new=new, patients=patients, anonymous=anonymous)


def link_visits(request: VisitsRequest, attempt: Attempt) -> Visits:
    workspace, patients, anonymous = attempt.workspace, request.patients, set(request.anonymous)
    read = workspace.store.each(lambda study: current_ingest(workspace, study), patients)
    records = {record.study: record for record in read if record}
    # Each pair is tried once: a study meets those that were compared before it.
    earlier, pairs = [study for study in records if study not in request.new], []
    for done, study in enumerate(request.new):
        report_progress("comparing skulls", done, len(request.new))
        if study in records:
            others = [
                records[other]
                for other in earlier
                if patients[other] != patients[study] and anonymous & {study, other}
            ]
            for other in same_skull(workspace, records[study], others):
                _log.warning("%s and %s show the same skull, so they share a side.", other, study)
                link(workspace, study, other)
                pairs.append((other, study))
            earlier.append(study)
            workspace.store.release()
        update_standing(workspace, study, skull_compared=True)
    return Visits(pairs=pairs)
