"""A run's first step: fix its settings, and divide what is new into batches."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from operator import attrgetter

from angioflow.engine.plan import Pipeline, Plan
from angioflow.local.dataset import with_dataset_settings
from angioflow.local.identity import Identity
from angioflow.pipelines.cluster import WORKFLOWS, WorkflowSpec
from angioflow.pipelines.settings import Settings, changed
from angioflow.pod import private
from angioflow.pod.fan_out import in_batches
from angioflow.pod.faults import to_remake
from angioflow.pod.site import Site
from angioflow.records.errors import BadInputError
from angioflow.records.lsa import OOF
from angioflow.records.runs import InboxName, Intake, Receipt, Start
from angioflow.sources.bucket import Upload, find_uploads
from angioflow.store import layout
from angioflow.store.models import model_or_promoted
from angioflow.store.workspace import Workspace
from angioflow.tasks.black_blood_training import require_lsa_training

LEAST_UPLOADS = 4


def upload_id(identity: Identity, inbox: InboxName, upload: Upload) -> str:
    return f"u-{identity.digest(inbox, upload.name)[:12]}"


def content_stamp(identity: Identity, upload: Upload) -> str:
    return identity.digest(upload.stamp, upload.row, upload.fault)[:12]


def plan(
    site: Site,
    run: str,
    name: str,
    settings: Settings,
    *,
    settle_minutes: float,
    only: str = "",
    least_uploads: int = LEAST_UPLOADS,
) -> Plan:
    """`only` is the id of the one upload to take, new or not."""
    workspace, spec = site.workspace, WORKFLOWS[name]
    if spec.one_upload and not only:
        raise BadInputError("Give the parameter `upload`: an id from `angioflow inbox`.")
    settings, intake = _fixed(workspace, spec, settings), None
    if spec.inbox:
        settled = datetime.now(UTC) - timedelta(minutes=settle_minutes)
        intake = _take_in(site, run, spec, spec.inbox, settings, settled, only, least_uploads)
    result = Plan(
        run=run,
        pipeline=name,
        settings=settings,
        batches=in_batches(intake.tickets if intake else [], least_uploads),
    )
    workspace.write(layout.plan_key(run), result)
    start = Start(pipeline=name, time=datetime.now(UTC), intake=None if only else intake)
    workspace.write(layout.start_key(run), start)
    return result


def _fixed(workspace: Workspace, spec: WorkflowSpec, settings: Settings) -> Settings:
    """The settings with the model's name filled in, so that a promotion during the run changes
    nothing."""
    if spec.inbox == "lsa_training":
        require_lsa_training(settings.training)
    elif spec.trains:
        return with_dataset_settings(workspace, settings)
    elif spec.inbox == "scans":
        model = model_or_promoted(workspace, settings.segmentation.model)
        return changed(settings, {"segmentation.model": model.name})
    elif spec.inbox == "lsa_scans" and settings.lsa.model != OOF:
        model = model_or_promoted(workspace, settings.lsa.model, "lsa")
        return changed(settings, {"lsa.model": model.name})
    return settings


def _finished(workspace: Workspace, spec: WorkflowSpec) -> set[str]:
    """The final receipts, less those of studies with a file that was found damaged since."""
    receipts = set(workspace.store.walk(layout.UPLOADS))
    if damaged := set(map(layout.study_of, to_remake(workspace, spec.pipeline.study_steps))):

        def stands(key: str) -> str | None:
            receipt = workspace.read_if_sound(key, Receipt)
            return key if receipt and damaged.isdisjoint(receipt.studies) else None

        return set(filter(None, workspace.store.each(stands, receipts)))
    return receipts


def _method(pipeline: Pipeline, settings: Settings) -> list[object]:
    """All that an upload's results depend on, apart from the upload."""
    stages = replace(pipeline, cohort_steps=()).stages()
    return [
        (stage.name, stage.version, [attrgetter(name)(settings) for name in stage.settings])
        for stage in stages
    ]


def _take_in(
    site: Site,
    run: str,
    spec: WorkflowSpec,
    inbox: InboxName,
    settings: Settings,
    settled: datetime,
    only: str,
    least_uploads: int,
) -> Intake:
    identity = Identity.of(site.workspace)
    uploads = {upload_id(identity, inbox, u): u for u in find_uploads(site.inbox(inbox), inbox)}
    for key in list(site.private.store.walk(private.refusals_prefix(inbox))):
        if key.rpartition("/")[2].removesuffix(".json") not in uploads:
            site.private.store.delete(key)
    if only:
        if only not in uploads:
            raise BadInputError("The inbox has no upload with this id. See `angioflow inbox`.")
        uploads = {only: uploads[only]}
        if uploads[only].modified > settled:
            raise BadInputError("The upload may still be arriving. Wait, or lower settle-minutes.")
    method = identity.digest(_method(spec.pipeline, settings))[:8]
    finished = set() if only else _finished(site.workspace, spec)
    ready, others, arriving = {}, [], 0
    for name, upload in sorted(uploads.items()):
        ticket = f"{name}/{content_stamp(identity, upload)}-{method}"
        if layout.receipt_key(ticket) in finished:
            others.append(ticket)
        elif upload.modified > settled:
            others.append(ticket)
            arriving += 1
        else:
            ready[ticket] = upload
    for number, batch in enumerate(in_batches(list(ready), least_uploads)):
        listed = private.BatchUploads(uploads={ticket: ready[ticket] for ticket in batch})
        site.private.write(private.batch_key(run, number), listed)
    print(f"Uploads: {len(uploads)}. New: {len(ready)}. Still arriving: {arriving}.")
    others = others if inbox == "lsa_scans" else []
    return Intake(inbox=inbox, tickets=list(ready), arriving=arriving, others=others)
