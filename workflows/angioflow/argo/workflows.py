"""The pipelines as WorkflowTemplates, and the schedule of retraining."""

from collections.abc import Mapping, Sequence
from typing import Any

import yaml
from hera.workflows import DAG, CronWorkflow, Step, Steps, Task, WorkflowTemplate
from hera.workflows import models as m

from angioflow.argo.containers import (
    DIVIDE,
    EXECUTOR_PATCH,
    NAME,
    OUTPUT,
    USER_ID,
    step_templates,
    template_name,
)
from angioflow.engine.plan import AnyCohortStep, MapStep, StudyStep
from angioflow.pipelines.cluster import BLACK_BLOOD, SELF_TEST, WORKFLOWS, WorkflowSpec

STEPS = f"{NAME}-steps"
_HEADER = "# Written by `angioflow workflows`. Change the Python, then run `make generate`.\n"
_WEEK_S = 7 * 24 * 3600


def workflow_name(spec: str) -> str:
    return f"{NAME}-{spec}"


def parameters_of(spec: WorkflowSpec) -> dict[str, str]:
    """With their defaults."""
    parameters = {"settings": "{}"}
    if spec.inbox:
        parameters["settle-minutes"] = "10"
    if spec.one_upload:
        parameters["upload"] = ""
    if spec.only_if_needed:
        parameters["min-changed"] = "5"
    return parameters


def as_yaml() -> str:
    objects = [
        WorkflowTemplate(name=STEPS, templates=[*step_templates()]),
        *(_workflow(name, spec) for name, spec in WORKFLOWS.items()),
        _schedule(),
    ]
    documents = [each.to_dict() for each in objects]
    return _HEADER + yaml.safe_dump_all(documents, sort_keys=False, width=1000)


def _step(
    step: str, pipeline: str, inputs: Mapping[str, str], template: str = "", **options: Any
) -> Task:
    return Task(
        name=template_name(step),
        template_ref=m.TemplateRef(name=STEPS, template=template_name(template or step)),
        arguments={"pipeline": pipeline, **inputs},
        **options,
    )


def _chain(steps: Sequence[StudyStep | AnyCohortStep], name: str, **inputs: str) -> list[Task]:
    tasks: list[Task] = []
    for step in steps:
        before = tasks[-1].name if tasks else None
        if isinstance(step, MapStep):
            tasks += _fan_out(step, name, before)
        else:
            tasks.append(_step(step.name, name, inputs, depends=before))
    return tasks


def _fan_out(step: MapStep, pipeline: str, before: str | None) -> list[Task]:
    """One pod that divides the step's jobs, and then a pod for each batch."""
    inputs, template = {"batch": "divide"}, step.name
    if step.stage.needs.gpu:
        inputs, template = {"name": step.name, **inputs}, DIVIDE
    first = _step(step.name, pipeline, inputs, template, depends=before)
    options = {"depends": first.name, "with_sequence": _one_for_each(first.name)}
    return [
        first,
        _step(f"{step.name}_batches", pipeline, {"batch": "{{item}}"}, step.name, **options),
    ]


def _one_for_each(task: str) -> m.Sequence:
    return m.Sequence(count=m.IntOrString(f"{{{{tasks.{task}.outputs.parameters.{OUTPUT}}}}}"))


def _mutex(name: str) -> m.Synchronization:
    return m.Synchronization(mutexes=[m.Mutex(name=f"{NAME}-{name}")])


def _studies(name: str, spec: WorkflowSpec, given: Mapping[str, str]) -> list[DAG]:
    planning = {"settle-minutes": "0", "upload": "", **given}
    planning.pop("min-changed", None)
    tasks, inner = [_step("plan", name, planning)], []
    if steps := spec.pipeline.study_steps:
        number = "{{inputs.parameters.batch}}"
        batch = DAG(
            name="batch",
            inputs=[m.Parameter(name="batch")],
            tasks=[*_chain(steps, name, batch=number)],
        )
        fan_out = Task(
            name="batches",
            template=batch.name,
            depends="plan",
            with_sequence=_one_for_each("plan"),
            arguments={"batch": "{{item}}"},
        )
        tasks, inner = [*tasks, fan_out], [batch]
    # Two runs over one inbox would both take the same uploads.
    whole_inbox = spec.inbox and not spec.one_upload and name != SELF_TEST
    # One scan may lie in both black-blood inboxes.
    inbox = "black-blood" if spec.inbox in BLACK_BLOOD else str(spec.inbox)
    lock = _mutex(inbox) if whole_inbox else None
    return [DAG(name="studies", tasks=[*tasks], synchronization=lock), *inner]


def _exit_handler(name: str) -> Steps:
    """No DAG: in a workflow that was stopped, Argo fails a DAG without waiting for its pod."""
    finish = Step(
        name="finish",
        template_ref=m.TemplateRef(name=STEPS, template="finish"),
        arguments={
            "pipeline": name,
            "status": "{{workflow.status}}",
            # The list of failures itself can outgrow a pod's arguments.
            "out-of-memory": "{{=workflow.failures contains 'OOMKilled'}}",
            "labels": "{{workflow.labels.json}}",
        },
    )
    return Steps(name="exit", sub_steps=[finish])


def _workflow(name: str, spec: WorkflowSpec) -> WorkflowTemplate:
    parameters = parameters_of(spec)
    given = {parameter: f"{{{{workflow.parameters.{parameter}}}}}" for parameter in parameters}
    templates = _studies(name, spec, given)
    if steps := spec.pipeline.cohort_steps:
        tasks, condition = [Task(name="studies", template="studies")], None
        if spec.only_if_needed:
            least = {"min-changed": given["min-changed"]}
            tasks.append(_step("decide", name, least, depends="studies"))
            condition = f"{{{{tasks.decide.outputs.parameters.{OUTPUT}}}}} == true"
        tasks.append(Task(name="cohort", template="cohort", depends=tasks[-1].name, when=condition))
        cohort = DAG(name="cohort", tasks=[*_chain(steps, name)])
        templates = [DAG(name="main", tasks=[*tasks]), *templates, cohort]
    return WorkflowTemplate(
        name=workflow_name(name),
        annotations={"workflows.argoproj.io/description": spec.description},
        entrypoint=templates[0].name,
        on_exit="exit",
        arguments=parameters,
        templates=[*templates, _exit_handler(name)],
        synchronization=_mutex("training" if spec.trains else name) if steps else None,
        parallelism=10,
        service_account_name=NAME,
        security_context=m.PodSecurityContext(
            run_as_non_root=True,
            run_as_user=USER_ID,
            run_as_group=USER_ID,
            fs_group=USER_ID,
            seccomp_profile=m.SeccompProfile(type="RuntimeDefault"),
        ),
        pod_spec_patch=EXECUTOR_PATCH,
        ttl_strategy=m.TTLStrategy(seconds_after_completion=_WEEK_S),
    )


def _schedule() -> CronWorkflow:
    return CronWorkflow(
        name=workflow_name("retrain"),
        schedules=["0 2 * * *"],
        timezone="UTC",
        concurrency_policy="Forbid",
        starting_deadline_seconds=3600,
        workflow_template_ref=m.WorkflowTemplateRef(name=workflow_name("retrain")),
    )
