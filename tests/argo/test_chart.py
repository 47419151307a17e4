"""The generated workflows, and the chart that lays values over them."""

import json
import re
import subprocess
import sys
import tomllib

import pytest
import yaml

from angioflow.argo.workflows import as_yaml
from angioflow.engine.plan import MapStep
from angioflow.pipelines.cluster import WORKFLOWS
from tests.servers import CHART, ROOT, free_port, run_tool

TRIAL = {"s3": {"bundled": {"enabled": True}}}
DIGEST = f"sha256:{'a' * 64}"
SITE = {
    "images": {
        "registry": "mirror.test/x",
        "digests": {"trainer": DIGEST},
        "pullSecrets": ["pull"],
    },
    "secrets": {"s3": "keys", "idKey": "ids"},
    "s3": {"endpoint": "https://s3.test:9443", "caConfigMap": "ca", "inbox": "s3://drop/in"},
    "settings": {"training": {"steps": 5_000_000}},
    "lsaSettings": {"lsa": {"methods": ["connected"]}},
    "gpu": {"nodeSelector": {"pool": "gpu"}, "runtimeClassName": "nvidia"},
    "scratch": {"cohort": {"storageClassName": "fast"}},
    "resources": {"trainer": {"limits": {"memory": "64Gi"}}},
    "monitoring": {"operator": True, "labels": {"release": "ours"}},
}


def render(values, check=True, release="angioflow", flags=()):
    words = ["template", release, CHART, "--namespace=ward", "--values=-", *flags]
    return run_tool("helm", *words, given=yaml.safe_dump(values), check=check)


def objects(values, **options):
    documents = filter(None, yaml.safe_load_all(render(values, **options).stdout))
    return {(each["kind"], each["metadata"]["name"]): each for each in documents}


def steps(rendered):
    templates = rendered["WorkflowTemplate", "angioflow-steps"]["spec"]["templates"]
    return {template["name"]: template for template in templates}


def values_of(key, value):
    """Every value under `key`, at any depth."""
    if isinstance(value, dict):
        yield from [value[key]] if key in value else []
        value = list(value.values())
    for item in value if isinstance(value, list) else []:
        yield from values_of(key, item)


@pytest.fixture(scope="module")
def site():
    return objects(SITE)


def test_the_committed_workflows_are_current():
    assert (CHART / "files/workflows.yaml").read_text() == as_yaml(), "Run `make generate`."


def test_the_chart_has_the_packages_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert chart["appVersion"] == project["version"]


def test_images_hold_locked_versions_and_only_the_trainers_has_torch():
    locked = set(re.findall(r"^\S+", (ROOT / "requirements.lock").read_text(), re.MULTILINE))
    for lock in (ROOT / "images/locks").iterdir():
        pins = set(lock.read_text().split())
        assert pins <= locked, "Run `make lock`."
        assert any(pin.startswith("torch==") for pin in pins) == (lock.stem == "trainer")


@pytest.mark.parametrize("name", WORKFLOWS)
def test_a_workflow_runs_its_pipelines_steps_in_order(site, name):
    pipeline, spec = WORKFLOWS[name].pipeline, site["WorkflowTemplate", f"angioflow-{name}"]["spec"]
    dags = {
        template["name"]: template["dag"]["tasks"]
        for template in spec["templates"]
        if "dag" in template
    }
    for dag, wanted in (("batch", pipeline.study_steps), ("cohort", pipeline.cohort_steps)):
        tasks = dags.get(dag, [])
        working = [t for t in tasks if "withSequence" in t or "divide" not in str(t["arguments"])]
        commands = [steps(site)[t["templateRef"]["template"]]["container"]["args"] for t in working]
        assert [command[1] for command in commands] == [step.name for step in wanted]
        assert len(tasks) - len(working) == sum(isinstance(step, MapStep) for step in wanted)
        assert [t["depends"] for t in tasks[1:]] == [t["name"] for t in tasks[:-1]]
    assert ("synchronization" in spec) == bool(pipeline.cohort_steps)


def test_argo_and_helm_find_no_fault(site, tmp_path):
    ours = [each for each in site.values() if each["apiVersion"].startswith("argoproj.io")]
    (tmp_path / "workflows.yaml").write_text(yaml.safe_dump_all(ours))
    run_tool("argo", "lint", "--offline", tmp_path / "workflows.yaml")
    run_tool("helm", "lint", "--strict", CHART, "--set=s3.bundled.enabled=true")


def test_every_rendering_is_the_same_and_holds_no_secret():
    assert render(TRIAL).stdout == render(TRIAL).stdout
    trial = objects(TRIAL)
    assert "Secret" not in {kind for kind, _ in trial}
    kept = trial["PersistentVolumeClaim", "angioflow-s3"]["metadata"]["annotations"]
    assert kept["helm.sh/resource-policy"] == "keep"


def test_the_list_of_images_is_whole(site):
    for rendered in (site, objects(TRIAL)):
        listed = rendered["ConfigMap", "angioflow-images"]["data"]
        assert set(values_of("image", rendered)) == set(listed.values())
    assert (
        steps(site)["trainer"]["container"]["image"] == f"mirror.test/x/angioflow-trainer@{DIGEST}"
    )


def test_a_sites_values_reach_every_pod(site):
    assert {ref["name"] for ref in values_of("secretKeyRef", site)} == {"keys"}
    assert set(values_of("secretName", site)) == {"ids"}
    assert all(names == [{"name": "pull"}] for names in values_of("imagePullSecrets", site))
    assert all("/etc/s3" in values_of("mountPath", step) for step in steps(site).values())
    assert [name for name, step in steps(site).items() if "ids" in str(step["volumes"])] == [
        "plan",
        "ingest",
    ]
    assert site["ConfigMap", "angioflow"]["data"]["ANGIOFLOW_INBOX"] == "s3://drop/in"
    assert 9443 in values_of("port", site["NetworkPolicy", "angioflow-to-s3"])
    assert (
        site["ConfigMap", "angioflow"]["data"]["ANGIOFLOW_LSA_SCANS"] == "s3://angioflow/lsa-scans"
    )
    for name, value in [
        ("annotate", "settings"),
        ("lsa-run", "lsaSettings"),
        ("self-test", "settings"),
    ]:
        spec = site["WorkflowTemplate", f"angioflow-{name}"]["spec"]
        assert yaml.safe_load(spec["arguments"]["parameters"][0]["value"]) == SITE[value]
    for kind in ("ServiceMonitor", "PrometheusRule"):
        assert site[kind, "angioflow"]["metadata"]["labels"]["release"] == "ours"
    assert all('namespace="ward"' in query for query in values_of("expr", site))


def test_training_asks_for_a_gpu_and_has_no_deadline(site):
    trainer = steps(site)["trainer"]
    assert trainer["container"]["resources"]["limits"] == {"memory": "64Gi", "nvidia.com/gpu": "1"}
    assert {"name": "ANGIOFLOW_DEVICE", "value": "cuda"} in trainer["container"]["env"]
    assert trainer["nodeSelector"] == {"pool": "gpu"}
    assert '"runtimeClassName":"nvidia"' in trainer["podSpecPatch"]
    assert list(values_of("storageClassName", trainer)) == ["fast"]
    assert list(values_of("medium", trainer)) == ["Memory"]
    workflows = [each for (kind, _), each in site.items() if "Workflow" in kind]
    for key in ("timeout", "activeDeadlineSeconds", "maxDuration"):
        assert not list(values_of(key, workflows))


def test_a_gpu_trains_the_large_network_and_retrains_within_a_budget(site):
    def training(rendered, name):
        (settings, *_) = rendered["WorkflowTemplate", f"angioflow-{name}"]["spec"]["arguments"][
            "parameters"
        ]
        return yaml.safe_load(settings["value"]).get("training")

    full = {"preset": "paper", "steps": 5_000_000}
    assert training(site, "train") == full
    assert training(site, "retrain") == full | {"fine_tune": "promoted", "minutes": 480}
    assert training(objects(TRIAL | {"gpu": {"enabled": False}}), "retrain") is None


def test_segmenting_black_blood_waits_for_no_gpu_and_no_training(site):
    spec = site["WorkflowTemplate", "angioflow-lsa-segment"]["spec"]
    used = [steps(site)[ref["template"]] for ref in values_of("templateRef", spec)]
    assert "nvidia" not in str(used)
    assert "angioflow-training" not in str(spec)
    assert "nvidia.com/gpu" in steps(site)["lsa-trainings"]["container"]["resources"]["limits"]


def test_every_step_and_image_can_be_set(site):
    values = json.loads((CHART / "values.schema.json").read_text())["properties"]
    each = objects(TRIAL | {"resources": {name: {"limits": {"cpu": "7"}} for name in steps(site)}})
    assert {s["container"]["resources"]["limits"]["cpu"] for s in steps(each).values()} == {"7"}
    images = values["images"]["properties"]["digests"]["propertyNames"]["enum"]
    assert set(images) == site["ConfigMap", "angioflow-images"]["data"].keys()
    assert all((ROOT / f"images/locks/{image}.txt").exists() for image in images)


def pods(rendered):
    """The metadata and the spec of each pod that the chart or its steps make."""
    found = [(step["metadata"], step) for step in steps(rendered).values()]
    templates = [each for each in values_of("template", rendered) if isinstance(each, dict)]
    templates += [each for (kind, _), each in rendered.items() if kind == "Pod"]
    return found + [(each["metadata"], each["spec"]) for each in templates]


def test_two_releases_share_a_namespace_and_nothing_else():
    values = TRIAL | {"monitoring": {"operator": True}, "secrets": {"s3": "keys", "idKey": "keys"}}
    first, second = objects(values), objects(values, release="east")
    assert {(kind, f"east-{name}") for kind, name in first} == second.keys()
    names = ("name", "serviceAccountName", "claimName", "app.kubernetes.io/name")
    named = [each for (kind, _), each in second.items() if kind != "PrometheusRule"]
    used = [value for key in names for value in values_of(key, named)]
    assert not [name for name in used if name.startswith("angioflow")]
    assert (
        "//east-angioflow-s3:" in second["ConfigMap", "east-angioflow"]["data"]["AWS_ENDPOINT_URL"]
    )
    assert all('job="east-angioflow-monitor"' in query for query in values_of("expr", second))
    assert (
        objects(values | {"fullnameOverride": "angioflow"}, release="east").keys() == first.keys()
    )


def test_a_platform_teams_values_reach_every_pod():
    rendered = objects(
        {
            "s3": {"endpoint": "https://s3.test"},
            "secrets": {"s3": ""},
            "serviceAccount": {"annotations": {"role": "imaging"}},
            "podAnnotations": {"team": "ct"},
            "podLabels": {"cost": "7"},
            "priorityClassName": "low",
            "verify": {"enabled": True},
            "extraEnv": [{"name": "HTTPS_PROXY", "value": "proxy"}],
            "extraVolumes": [{"name": "token", "emptyDir": {}}],
            "extraVolumeMounts": [{"name": "token", "mountPath": "/token"}],
        }
    )
    assert rendered["ServiceAccount", "angioflow"]["metadata"]["annotations"] == {"role": "imaging"}
    assert "AWS_" not in str(list(values_of("env", rendered)))
    assert ("CronJob", "angioflow-verify") in rendered
    assert "AWS_REGION" not in rendered["ConfigMap", "angioflow"]["data"]
    for metadata, spec in pods(rendered):
        assert (metadata["annotations"]["team"], metadata["labels"]["cost"]) == ("ct", "7")
        assert spec["priorityClassName"] == "low"
        if metadata["labels"]["app.kubernetes.io/component"] != "gpu-deadline":
            assert {"HTTPS_PROXY", "token"} <= {*values_of("name", spec)}
            assert "/token" in values_of("mountPath", spec)
            assert "container" in spec or spec["serviceAccountName"] == "angioflow"
    assert len(list(values_of("podGC", rendered))) == len(WORKFLOWS)


def test_under_cilium_steps_may_reach_the_api_server(site):
    name, flags = (
        ("CiliumNetworkPolicy", "angioflow-to-kubernetes"),
        ["--api-versions=cilium.io/v2"],
    )
    assert name not in site
    assert objects(TRIAL, flags=flags)[name]["spec"]["egress"] == [
        {"toEntities": ["kube-apiserver"]}
    ]


def test_one_value_turns_the_gpu_off():
    text = render(TRIAL | {"gpu": {"enabled": False}}).stdout
    assert not re.findall("nvidia|cuda|angioflow/gpu|angioflow-gpu-deadline", text)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({}, "s3.endpoint"),
        ({"s3": {"endpoint": "https://s3.test", "bundled": {"enabled": True}}}, "s3.endpoint"),
        (TRIAL | {"gpus": {}}, "gpus"),
        (TRIAL | {"resources": {"training": {}}}, "training"),
        (TRIAL | {"images": {"digests": {"tools": "latest"}}}, "digests"),
    ],
)
def test_bad_values_are_refused(values, words):
    result = render(values, check=False)
    assert result.returncode != 0
    assert words in result.stderr


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("angioflow.cli.main, angioflow.cli.annotate, angioflow.cli.run", {"minio", "hera"}),
        ("angioflow.cli.submit, angioflow.argo.submit", {"minio", "numpy", "torch"}),
        ("angioflow.cli.pod", {"hera", "numpy", "pydicom", "prometheus_client"}),
    ],
)
def test_commands_import_only_what_they_need(modules, unwanted):
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert unwanted.isdisjoint(loaded)


def test_submit_sends_no_name_and_explains_a_missing_server(cli):
    server = f"--server=http://127.0.0.1:{free_port()}"
    assert "u-0123" in cli("submit", "annotate-study", server, "--upload=Smith", expect=2).stderr
    assert "can't be reached" in cli("submit", "train", server, expect=75).stderr
