"""From bucket to promoted model on a real cluster: `make test-cluster`. The tests run in order.

The cluster must be able to bind a claim. The GPU is a stand-in resource and label on one node, so
no real one is needed or touched.
"""

import csv
import json
import os
from collections import Counter

import pytest
import urllib3

from angioflow.catalog.studies import dynamic_states
from angioflow.imaging.nifti import write_nifti
from angioflow.imaging.volume import Volume
from angioflow.ingest.visits_stage import Visits
from angioflow.local.ingest import ingest
from angioflow.local.models import import_model
from angioflow.pod.fan_out import USUAL_BATCHES
from angioflow.records.dataset import Dataset
from angioflow.records.runs import Verification
from angioflow.store import layout, models
from angioflow.store.locations import open_store
from tests.cluster.cluster import TRIAL, Cluster, wait
from tests.phantoms import simulate, write_black_blood, write_study
from tests.servers import upload_folder
from tests.tiny_model import write_tiny_model

GPU = "angioflow.test/gpu"
PATIENT = "Zebedee"
STUDIES = 4
HEAD = {"head_mm": 90, "spacing_mm": 1.3, "frames": 5}
# More than one pod is given of a step's jobs.
PAIRS = 17
PROXY = "review.example.org"
TRAINING = {"steps": 4, "preset": "compact", "fine_tune": "tiny"}
VALUES = TRIAL | {
    "settings": {
        # Far less than the data, so that the cache rolls.
        "training": TRAINING | {"fold": [0, 1], "cache_gb": 0.006},
        "dataset": {"max_phases": 2, "max_test_phases": 2},
        "promotion": {"min_dice": 0},
    },
    "lsaSettings": {"lsa": {"methods": ["connected", "oof"]}, "training": {"steps": 5}},
    "retrain": {"enabled": False, "schedule": "* * * * *", "minChanged": 2},
    "verify": {"enabled": True, "schedule": "0 0 29 2 *"},
    "review": {
        "enabled": True,
        "proxy": {"url": f"https://{PROXY}", "peers": [{"podSelector": {}}]},
        "resources": TRIAL["resources"]["all"],
    },
    "gpu": {
        "resource": GPU,
        "nodeSelector": {GPU: "true"},
        "waitHours": 0.001,
        "waitCheckSchedule": "0 0 29 2 *",
    },
    "monitoring": {"refreshSeconds": 30},
}
# Python runs this at its start. The first batch's first try stops for good where its work begins.
HOLD = """
import os, sys, time

def hold(event, arguments):
    if event == "import" and arguments[0] == "angioflow.separation.separate":
        print("held", flush=True)
        time.sleep(3600)

if os.environ.get("NODE", "").endswith("batches(0:0).separation(0)"):
    sys.addaudithook(hold)
"""
_NODE_NAME = {"fieldPath": "metadata.annotations['workflows.argoproj.io/node-name']"}
VALUES |= {
    "extraEnv": [
        {"name": "NODE", "valueFrom": {"fieldRef": _NODE_NAME}},
        {"name": "PYTHONPATH", "value": "/opt/angioflow:/hold"},
    ],
    "extraVolumes": [{"name": "hold", "configMap": {"name": "hold", "optional": True}}],
    "extraVolumeMounts": [{"name": "hold", "mountPath": "/hold"}],
}


def install(cluster, *words):
    cluster.install(VALUES, *words)


@pytest.fixture(scope="module")
def cluster(request):
    install(cluster := Cluster.new())
    yield cluster
    # After a failure the namespace stays, to be looked into.
    if not request.session.testsfailed:
        cluster.kubectl("delete", "namespace", cluster.namespace, "--wait=false")


@pytest.fixture(scope="module")
def workspace(cluster, tmp_path_factory):
    with cluster.workspace(tmp_path_factory.mktemp("home")) as workspace:
        yield workspace


@pytest.fixture
def node(cluster):
    """Gives one node the stand-in GPU's label or capacity, and takes both away afterwards."""
    name = cluster.get("pods", "--selector=app.kubernetes.io/component=s3")[0]["spec"]["nodeName"]

    def give(label, capacity):
        cluster.kubectl("label", "node", name, "--overwrite", f"{GPU}=true" if label else f"{GPU}-")
        status = json.dumps(
            {"status": {part: {GPU: capacity} for part in ("capacity", "allocatable")}}
        )
        cluster.kubectl("patch", "node", name, "--subresource=status", "--type=merge", "-p", status)

    yield give
    give(label=False, capacity=None)


def test_helm_test_passes_and_leaves_no_phantom(cluster, workspace):
    cluster.run("helm", "test", "angioflow", "--timeout=20m")
    assert "artery: Dice" in cluster.kubectl("logs", "angioflow-self-test-check")
    assert list(open_store("s3://angioflow").walk("")) == ["workspace/workspace.json"]


def test_submit_follows_a_run_of_one_study(cluster, workspace, cli, monkeypatch, tmp_path):
    # Nothing names its patient: only the skull tells that it is a visit of the later test patient.
    write_study(tmp_path / f"{PATIENT}-before", **HEAD | {"frames": 6}, seed=0)
    upload_folder(open_store(os.environ["ANGIOFLOW_INBOX"]), tmp_path)
    (upload,) = (row["upload"] for row in cli("inbox", "--json").rows)
    monkeypatch.setenv("ARGO_TOKEN", cluster.kubectl("create", "token", "argo").strip())
    with cluster.forwarded("argo-server", 2746) as server:
        words = [f"--server={server}", "--upload", upload, "--json"]
        (row,) = cli("submit", "annotate-study", "-n", cluster.namespace, *words).rows
        assert "--namespace" in cli("submit", "annotate-study", "-n", "no", *words, expect=2).stderr
    assert (row["result"], row["studies"]) == ("succeeded", 1)


def _local_labels(cluster, cohort):
    """The digests from a local run. It runs in the image, since kernels that are compiled for
    another class of CPU round otherwise."""
    (pod,) = cluster.get("pods", "--selector=app.kubernetes.io/component=review")
    name = pod["metadata"]["name"]
    cluster.kubectl("cp", cohort, f"{name}:/tmp/cohort")
    run = "from angioflow.local.annotate import annotate; annotate('cohort', 'local')"
    digests = "sha256sum local/studies/*/tracing/*/labels.nii.gz"
    script = f'cd /tmp && ANGIOFLOW_PRIVATE= python -c "{run}" && {digests}'
    return set(cluster.kubectl("exec", name, "--", "sh", "-c", script).split()[::2])


def test_a_cohort_outlives_a_corrupt_study_and_a_deleted_pod(cluster, workspace, tmp_path, cli):
    cohort, rows = tmp_path / "cohort", ["study,patient,split"]
    for seed in range(STUDIES + 1):
        write_study(cohort / f"{PATIENT}{seed}", **HEAD, seed=seed)
        rows.append(f"{PATIENT}{seed},{PATIENT} {seed},{'train' if seed else 'test'}")
    (cohort / "manifest.csv").write_text("\n".join(rows))
    broken = max((cohort / f"{PATIENT}{STUDIES}").glob("*.gz"))
    broken.write_bytes(broken.read_bytes()[:20_000])
    upload_folder(open_store(os.environ["ANGIOFLOW_INBOX"]), cohort)

    cluster.kubectl("create", "configmap", "hold", f"--from-literal=sitecustomize.py={HOLD}")
    workflow = cluster.submit("annotate")

    def held():
        running = {
            n["name"] for n in cluster.nodes(workflow, "separation") if n["phase"] == "Running"
        }
        for pod in cluster.pods(workflow, "separation") if running else ():
            name = pod["metadata"]["name"]
            is_running = (
                pod["metadata"]["annotations"]["workflows.argoproj.io/node-name"] in running
            )
            if is_running and "held" in cluster.kubectl(
                "logs", name, "--container=main", check=False
            ):
                return pod
        return None

    victim = cluster.during(workflow, held)
    cluster.kubectl("delete", "configmap", "hold")
    cluster.kubectl("delete", "pod", victim["metadata"]["name"], "--grace-period=1")
    ending = cluster.ending(workflow)
    assert (ending["result"], ending["studies"], ending["set_aside"]) == (
        "succeeded",
        STUDIES + 1,
        1,
    )
    pods = cluster.pods(workflow, "separation")
    assert [pod["status"]["phase"] for pod in pods] == ["Succeeded"] * 2
    assert victim["metadata"]["uid"] not in {pod["metadata"]["uid"] for pod in pods}
    assert len(cluster.nodes(workflow, "separation")) == 3
    assert [pod["phase"] for pod in cluster.nodes(workflow, "anatomy")] == ["Succeeded"] * 2

    whole = cluster.get("workflow", workflow)
    batch = [node for node in whole["status"]["nodes"].values() if "batches(0:" in node["name"]]
    assert len(json.dumps(whole)) + USUAL_BATCHES * len(json.dumps(batch)) < 1_000_000

    states = [s for s in dynamic_states(workspace) if not s.standing.anonymous]
    assert len(states) == STUDIES
    assert _local_labels(cluster, cohort) == {state.labels.labels.sha256 for state in states}
    logs = cluster.run("argo", "logs", workflow)
    assert "set aside" in logs
    assert PATIENT not in logs + json.dumps(whole)
    (refused,) = [row for row in cli("inbox", "--json").rows if row["state"] != "done"]
    assert broken.name in refused["reasons"][0]


def test_the_review_app_takes_decisions_through_its_proxy_alone(cluster, workspace):
    secret = {"X-Angioflow-Secret": cluster.credentials["proxySecret"]}
    headers = {"Host": PROXY, "X-Forwarded-User": "ann"}
    with cluster.forwarded("angioflow-review", 8642) as url:

        def post(path, body, more=secret):
            return urllib3.request(
                "POST", f"{url}/api/{path}", json=body, headers=headers | more, timeout=300
            )

        assert post("queue", {}, more={}).status == 401
        rows = wait(lambda: (r := post("queue", {"standing": ""}).json()["rows"])[STUDIES:] and r)
        for row in rows:
            revision = post(f"{row['study']}/state", {}).json()["revision"]
            reply = post(f"{row['study']}/action", {"action": "accept", "revision": revision})
            assert reply.status == 200, reply.data
    for state in dynamic_states(workspace):
        assert (state.accepted, state.decisions.history[-1].author) == (True, "ann")


def test_the_trainer_waits_for_a_gpu_and_never_trains_without_it(cluster, workspace, node):
    workflow = cluster.submit("train", "settings={training: {preset: compact}}")

    def waits_for(words):
        pods = cluster.pods(workflow, "trainer")
        return pods and words in str(pods[0]["status"]) and pods[0]["status"]["phase"] == "Pending"

    cluster.during(workflow, lambda: waits_for("node affinity/selector"))
    node(label=True, capacity="0")
    cluster.during(workflow, lambda: waits_for(f"Insufficient {GPU}"))
    assert "activeDeadlineSeconds" not in cluster.pods(workflow, "trainer")[0]["spec"]
    node(label=True, capacity="1")
    assert cluster.ending(workflow)["result"] == "failed"
    (only_try,) = cluster.nodes(workflow, "trainer")
    assert only_try["outputs"]["exitCode"] == "2"
    assert "No CUDA GPU" in cluster.run("argo", "logs", workflow)
    assert models.all_models(workspace) == []
    (pair,) = workspace.read(layout.latest_key(layout.COHORT, "visits"), Visits).pairs
    held_out = workspace.read(layout.latest_key(layout.COHORT, "dataset_builder"), Dataset).held_out
    assert {case.study for case in held_out} == set(pair)


def test_waiting_for_a_gpu_ends_and_the_schedule_waits_its_turn(cluster, workspace):
    manual = cluster.submit("train", "settings={training: {preset: compact}}")
    cluster.during(manual, lambda: cluster.pods(manual, "trainer"))
    install(cluster, "--set=retrain.enabled=true")
    (scheduled,) = wait(lambda: _scheduled(cluster))
    wait(lambda: "lock" in cluster.get("workflow", scheduled).get("status", {}).get("message", ""))
    assert cluster.nodes(scheduled) == []
    install(cluster)
    cluster.kubectl("delete", "workflow", scheduled)
    cluster.kubectl("create", "job", "check", "--from=cronjob/angioflow-gpu-deadline")
    assert cluster.ending(manual)["result"] == "no_gpu"


def _scheduled(cluster):
    found = cluster.get("workflows", "--selector=workflows.argoproj.io/cron-workflow")
    return sorted(each["metadata"]["name"] for each in found)


def _give_labelled_scans(location, folder):
    """Ordinary CTA with its labels, and a model that a few steps fine-tune."""
    phantom, rows = simulate(**HEAD, seed=9), ["study,patient,split,truth"]
    scan = phantom.frame(phantom.arterial_frame)
    write_nifti(folder / "labels.nii.gz", phantom.labels(phantom.arterial_frame))
    for number in range(PAIRS):
        write_nifti(folder / f"{number}.nii.gz", Volume(scan.voxels + number, scan.grid))
        rows.append(f"{number}.nii.gz,{PATIENT} B{number},train,labels.nii.gz")
    (folder / "pairs.csv").write_text("\n".join(rows))
    assert ingest(folder / "pairs.csv", location, single=True)[1] == []
    write_tiny_model(folder / "tiny", HEAD["spacing_mm"])
    import_model(folder / "tiny", location, name="tiny")


def test_the_schedule_promotes_a_model_and_then_does_no_work(cluster, workspace, tmp_path):
    _give_labelled_scans(workspace.store.locate(""), tmp_path)
    install(cluster, "--set=retrain.enabled=true,gpu.enabled=false")
    first = wait(lambda: _scheduled(cluster))[0]
    ending = cluster.ending(first)
    assert (ending["result"], ending["model"]) == ("promoted", models.promoted_name(workspace))
    pods = Counter(pod["templateRef"]["template"] for pod in cluster.nodes(first))
    # One pod divides a step, and two do its batches. For the folds, `divide` is the first.
    assert [pods[step] for step in ("cases", "preprocessing", "trainer")] == [3, 3, 2]
    model = models.model_named(workspace, ending["model"])
    assert (len(model.weights), len(model.studies)) == (2, STUDIES - 1 + PAIRS)
    second = wait(lambda: _scheduled(cluster)[1:])[0]
    install(cluster, "--set=gpu.enabled=false")
    assert cluster.ending(second)["result"] == "nothing_new"
    steps = {pod["templateRef"]["template"] for pod in cluster.nodes(second)}
    assert steps == {"plan", "decide", "finish"}
    ended = cluster.get("workflow", first)["status"]["finishedAt"]
    assert cluster.get("workflow", second)["metadata"]["creationTimestamp"] >= ended


def test_black_blood_goes_from_labels_to_a_model_and_a_table(cluster, workspace, tmp_path):
    for seed in range(3):
        write_black_blood(tmp_path, f"{PATIENT}{seed}", seed)
    upload_folder(open_store(os.environ["ANGIOFLOW_LSA_TRAINING"]), tmp_path)
    upload_folder(open_store(os.environ["ANGIOFLOW_LSA_SCANS"]), tmp_path / "images")
    out_of_reach = VALUES["lsaSettings"] | {
        "training": {"steps": 40},
        "promotion": {"min_dice": 0.99},
    }
    training = cluster.submit("lsa-run", f"settings={json.dumps(out_of_reach)}")
    trained = cluster.ending(training)
    assert trained["result"] == "refused"
    assert "is not above 0.99" in trained["reasons"][0]
    assert (trained["studies"], trained["set_aside"]) == (3, 0)

    settings = json.dumps({"lsa": {"model": trained["model"]}})
    segmenting = cluster.submit("lsa-segment", f"settings={settings}")
    ending = cluster.ending(segmenting)
    assert (ending["result"], ending["studies"], ending["set_aside"]) == ("succeeded", 3, 0)
    key = ending["table"].removeprefix(f"{workspace.store.locate('')}/")
    rows = list(csv.DictReader(workspace.store.read(key).decode().splitlines()))
    assert sorted(row["trained_on"] for row in rows) == ["0"] * 2 + ["1"] * 4
    for workflow in (training, segmenting):
        shown = cluster.run("argo", "logs", workflow) + json.dumps(
            cluster.get("workflow", workflow)
        )
        assert PATIENT not in shown


def test_a_kill_for_memory_is_told_apart(cluster):
    install(
        cluster,
        "--set=gpu.enabled=false,resources.plan.limits.memory=20Mi,resources.plan.requests.memory=20Mi",
    )
    workflow = cluster.submit("annotate")
    wait(lambda: [pod for pod in cluster.nodes(workflow) if "OOMKilled" in pod.get("message", "")])
    cluster.run("argo", "stop", workflow)
    assert cluster.ending(workflow)["result"] == "out_of_memory"


def test_the_scheduled_verify_finds_rot(cluster, workspace):
    frame = dynamic_states(workspace)[0].annotation.ingest.frames[0].image
    workspace.store.write(frame.key, bytes(frame.size_bytes))
    cluster.kubectl("create", "job", "verify", "--from=cronjob/angioflow-verify")
    assert wait(lambda: workspace.read(layout.VERIFICATION, Verification)).damaged == 1
    wait(lambda: frame.key in cluster.kubectl("logs", "job/verify"))


def test_the_monitor_tells_the_story(cluster, workspace):
    verdicts = Counter(state.annotation.verdict for state in dynamic_states(workspace))
    lines = [
        'angioflow_runs_total{pipeline="retrain",result="promoted"} 1.0',
        'angioflow_last_run{pipeline="retrain",result="nothing_new"} 1.0',
        'angioflow_last_run{pipeline="train",result="no_gpu"} 1.0',
        'angioflow_last_run_killed{pipeline="annotate"} 1.0',
        'angioflow_failures_total{cause="unreadable",stage="ingest"} 1.0',
        "angioflow_verify_damaged_files 1.0",
        *(f'angioflow_studies{{verdict="{name}"}} {n}.0' for name, n in verdicts.items()),
    ]
    with cluster.forwarded("angioflow-monitor", 9464) as url:
        wait(lambda: lines[5] in urllib3.request("GET", f"{url}/metrics").data.decode())
        text = urllib3.request("GET", f"{url}/metrics").data.decode()
    assert [line for line in lines if line not in text] == []
    assert 'model="promoted"' in text


def test_uninstalling_deletes_no_data(cluster, tmp_path):
    cluster.run("helm", "uninstall", "angioflow", "--wait")
    install(cluster, "--set=review.enabled=false")
    with cluster.workspace(tmp_path) as workspace:
        assert models.promoted_name(workspace)
