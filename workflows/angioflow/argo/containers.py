"""One container template for each step. The chart fills in images, secrets and volumes."""

import json
from collections.abc import Mapping, Sequence
from importlib.metadata import version

from hera.workflows import Container
from hera.workflows import models as m

from angioflow.engine.plan import AnyCohortStep, MapStep
from angioflow.pipelines.cluster import WORKFLOWS
from angioflow.stage.runner import Needs

NAME = "angioflow"
"""Of the ConfigMap, the Secret and the service account; and the start of every other name."""
USER_ID = 10001
OUTPUT = "result"
DIVIDE = "divide"
"""The template that divides a GPU step's jobs, so that no GPU is asked for when there are none."""
_OUTPUT_PATH = "/tmp/result"
_GPU = "nvidia.com/gpu"
_RUN = "{Y}{m}{d}T{H}{M}{S}".format_map(
    {part: f"{{{{workflow.creationTimestamp.{part}}}}}" for part in "YmdHMS"}
)
# 1 is a crash and 2 is bad input. An eviction is an Error, whatever its exit code.
_WORTH_A_RETRY = 'lastRetry.status == "Error" || lastRetry.exitCode not in ["1", "2"]'
_PLAN = Needs("tools", "256Mi", "2Gi", "250m", key=True)
_DECIDE = Needs("tools", "256Mi", "4Gi", "250m")
_FINISH = Needs("tools", "256Mi", "1Gi", "100m")
_CONFINED = m.SecurityContext(
    allow_privilege_escalation=False,
    read_only_root_filesystem=True,
    capabilities=m.Capabilities(drop=["ALL"]),
)
_EXECUTOR = {
    "securityContext": _CONFINED.model_dump(by_alias=True, exclude_none=True),
    "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "256Mi"}},
}
EXECUTOR_PATCH = json.dumps(
    {
        "initContainers": [{"name": "init", **_EXECUTOR}],
        "containers": [{"name": "wait", **_EXECUTOR}],
    }
)
"""Argo's own containers must pass the `restricted` Pod Security level too."""


def template_name(step: str) -> str:
    return step.replace("_", "-")


def step_templates() -> list[Container]:
    pipelines = [spec.pipeline for spec in WORKFLOWS.values()]
    on_batch = {s.name: s.stage.needs for p in pipelines for s in p.study_steps}
    on_cohort = {s.name: s for p in pipelines for s in p.cohort_steps}
    plan_variables = {"ANGIOFLOW_SETTINGS": "settings", "ANGIOFLOW_UPLOAD": "upload"}
    return [
        _container("plan", _PLAN, ["plan"], ["settle-minutes"], plan_variables, output=True),
        *(_container(name, needs, ["step", name], ["batch"]) for name, needs in on_batch.items()),
        _container("decide", _DECIDE, ["decide"], ["min-changed"], output=True),
        _container(DIVIDE, _DECIDE, ["jobs"], ["name", "batch"], output=True),
        *map(_on_cohort, on_cohort.values()),
        _container(
            "finish",
            _FINISH,
            ["finish"],
            ["status", "out-of-memory"],
            {"ANGIOFLOW_LABELS": "labels"},
            output=True,
        ),
    ]


def _on_cohort(step: AnyCohortStep) -> Container:
    name, needs = step.name, step.stage.needs
    if not isinstance(step, MapStep):
        return _container(name, needs, ["step", name], scratch="cohort")
    # But for a training, a job needs room for one study.
    scratch = "cohort" if step.least_batch == 1 else "study"
    return _container(name, needs, ["jobs", name], ["batch"], output=True, scratch=scratch)


def _input(name: str) -> str:
    return f"{{{{inputs.parameters.{name}}}}}"


def _container(
    step: str,
    needs: Needs,
    words: Sequence[str],
    flags: Sequence[str] = (),
    variables: Mapping[str, str] | None = None,
    *,
    output: bool = False,
    scratch: str = "study",
) -> Container:
    """Each input is one flag or one variable, and never passes through a shell."""
    variables = {"ANGIOFLOW_PIPELINE": "pipeline", **(variables or {})}
    arguments = [*words, *(f"--{flag}={_input(flag)}" for flag in flags)]
    environment = {name: _input(source) for name, source in variables.items()}
    environment["ANGIOFLOW_RUN"] = f"{_RUN}-{{{{workflow.uid}}}}"
    labels = {"angioflow/image": needs.image, "angioflow/scratch": scratch}
    limits = {"memory": needs.memory_limit}
    volumes = {"/tmp": m.Volume(name="scratch", empty_dir=m.EmptyDirVolumeSource())}
    if needs.key:
        environment["ANGIOFLOW_HOME"] = "/etc/angioflow"
        key = m.SecretVolumeSource(secret_name=NAME, items=[m.KeyToPath(key="key", path="key")])
        volumes["/etc/angioflow"] = m.Volume(name="key", secret=key)
    if needs.gpu:
        environment["ANGIOFLOW_DEVICE"], labels["angioflow/gpu"], limits[_GPU] = "cuda", "true", "1"
        memory = m.EmptyDirVolumeSource(medium="Memory", size_limit=m.Quantity("8Gi"))
        volumes["/dev/shm"] = m.Volume(name="shm", empty_dir=memory)
    return Container(
        name=template_name(step),
        labels=labels,
        image=f"localhost/{NAME}-{needs.image}:{version('angioflow')}",
        command=["with-kernels", "angioflow", "pod"],
        args=[*arguments, f"--output={_OUTPUT_PATH}"] if output else arguments,
        inputs=[m.Parameter(name=name) for name in (*variables.values(), *flags)],
        outputs=[m.Parameter(name=OUTPUT, value_from=m.ValueFrom(path=_OUTPUT_PATH))]
        if output
        else None,
        env=[
            *(m.EnvVar(name=name, value=value) for name, value in environment.items()),
            *map(_from_secret, ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")),
        ],
        env_from=[m.EnvFromSource(config_map_ref=m.ConfigMapEnvSource(name=NAME))],
        resources=m.ResourceRequirements.model_validate(
            {
                "requests": {"cpu": needs.cpu_request, "memory": needs.memory_request},
                "limits": limits,
            }
        ),
        security_context=_CONFINED,
        volumes=list(volumes.values()),
        volume_mounts=[m.VolumeMount(name=v.name, mount_path=path) for path, v in volumes.items()],
        node_selector={f"{_GPU}.present": "true"} if needs.gpu else None,
        tolerations=[m.Toleration(key=_GPU, operator="Exists")] if needs.gpu else None,
        # Time to finish a step of training and to store a checkpoint.
        pod_spec_patch=json.dumps({"terminationGracePeriodSeconds": 120}) if needs.gpu else None,
        # No maxDuration: Argo would make it a deadline on the pod.
        retry_strategy=m.RetryStrategy(
            limit=m.IntOrString(20 if needs.gpu else 6),
            retry_policy="Always",
            expression=_WORTH_A_RETRY,
            backoff=m.Backoff(duration="10s", factor=m.IntOrString(2), cap="10m"),
        ),
    )


def _from_secret(key: str) -> m.EnvVar:
    source = m.EnvVarSource(secret_key_ref=m.SecretKeySelector(name=NAME, key=key))
    return m.EnvVar(name=key, value_from=source)
