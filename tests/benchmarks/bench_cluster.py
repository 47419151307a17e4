"""Many tiny studies through a real cluster, from inbox to promoted model, and then 1% more.

It needs the images of `make test-cluster`, and KUBECONFIG. The model is a tiny one that is
fine-tuned for a few steps: this measures the platform, not learning.
"""

import argparse
import base64
import gzip
import json
import os
import re
import sys
import tempfile
import time
from collections import Counter
from datetime import datetime
from pathlib import Path

import urllib3

from angioflow.imaging.nifti import write_nifti
from angioflow.imaging.volume import Volume
from angioflow.local.models import import_model
from angioflow.records.runs import Outcome
from angioflow.store import layout
from angioflow.store.locations import open_store
from tests.benchmarks.common import print_table
from tests.cluster.cluster import TRIAL, Cluster, nodes_of
from tests.phantoms import simulate
from tests.tiny_model import write_tiny_model

HEAD = {"head_mm": 80, "spacing_mm": 1.3, "frames": 3, "times_s": (0, 10, 17), "seed": 1}
SETTINGS = {
    "training": {"steps": 50, "preset": "compact", "fine_tune": "tiny", "cache_gb": 0.05},
    "promotion": {"min_dice": 0},
}
_METRICS = {
    "requests": "minio_s3_requests_total",
    "read": "minio_s3_traffic_sent_bytes",
    "written": "minio_s3_traffic_received_bytes",
}


def upload(numbers, folder):
    """One head, with another number in two voxels of air, so that each study is its own."""
    inbox, phantom = open_store("s3://angioflow/inbox"), simulate(**HEAD)
    frames = [phantom.frame(frame) for frame in range(HEAD["frames"])]
    for number in numbers:
        for index, frame in enumerate(frames):
            voxels = frame.voxels.copy()
            voxels[5, 5, 5:7] = [-1000 + part for part in divmod(number, 100)]
            write_nifti(folder / "frame.nii.gz", Volume(voxels, frame.grid))
            inbox.write(f"{number}/t{index}.nii.gz", (folder / "frame.nii.gz").read_bytes())
    rows = (f"{number},patient {number}" for number in range(numbers.stop))
    inbox.write("manifest.csv", "\n".join(["study,patient", *rows]).encode())


def traffic(url):
    time.sleep(15)  # The server renews its figures every ten seconds.
    text = urllib3.request("GET", f"{url}/minio/v2/metrics/cluster").data.decode()
    return Counter(
        {
            name: sum(map(float, re.findall(rf"^{metric}{{.*}} (\S+)$", text, re.MULTILINE)))
            for name, metric in _METRICS.items()
        }
    )


def seconds_by_step(workspace):
    """Of the newest run: the time inside each step, without the starts of its pods."""
    store = workspace.store
    run = f"{layout.RUNS}/{max(store.children(layout.RUNS))}"
    others = (layout.UPLOADS, layout.BATCHES, layout.TRIES)
    keys = [k for k in store.walk(run) if k.count("/") == 3 and k.split("/")[2] not in others]
    seconds = Counter()
    for key, outcome in zip(
        keys, store.each(lambda k: workspace.read(k, Outcome), keys), strict=True
    ):
        seconds[key.split("/")[2]] += outcome.seconds
    return seconds


def retrain(cluster, workspace, url):
    before = traffic(url)
    ending = cluster.ending(name := cluster.submit("retrain"), seconds=24 * 3600)
    moved, workflow = traffic(url) - before, cluster.get("workflow", name)
    nodes = nodes_of(workflow)
    pods = Counter(n["templateRef"]["template"] for n in nodes if n["type"] == "Pod")
    status = cluster.kubectl(
        "exec", "deployment/workflow-controller", "--", "cat", "/proc/1/status"
    )
    start, end = (
        datetime.fromisoformat(workflow["status"][f"{w}At"]) for w in ("started", "finished")
    )
    seconds = seconds_by_step(workspace)
    later = ("trainer", "ensemble", "held_out", "scoring", "evaluator", "promotion")
    preparing_s = sum(value for name, value in seconds.items() if name not in later)
    packed = base64.b64encode(gzip.compress(json.dumps(nodes).encode()))
    peak_kb = int(re.search(r"VmHWM:\s*(\d+)", status)[1])
    return {
        "result": ending["result"],
        "new studies, and those set aside": f"{ending['studies']}, {ending['set_aside']}",
        "minutes": f"{(end - start).total_seconds() / 60:.1f}",
        "pods": f"{pods.total()}",
        "S3 requests": f"{moved['requests']:,.0f}",
        "read, MB": f"{moved['read'] / 1e6:,.0f}",
        "written, MB": f"{moved['written'] / 1e6:,.0f}",
        "workflow object, kB": f"{len(json.dumps(workflow, separators=(',', ':'))) / 1e3:.0f}",
        "its nodes": f"{len(nodes)}",
        "the nodes compressed, kB": f"{len(packed) / 1e3:.0f}",
        "controller's peak memory, MB": f"{peak_kb / 1e3:.0f}",
        "seconds in steps before training": f"{preparing_s:.0f}",
        **{f"{name}: pods": f"{count}" for name, count in pods.items()},
        **{f"{name}: seconds": f"{value:.1f}" for name, value in seconds.items()},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000)
    parser.add_argument("--least-uploads", type=int, default=4, help="the chart's leastUploads")
    parser.add_argument("--parallelism", type=int, default=10)
    given = parser.parse_args()
    values = TRIAL | {
        "settings": SETTINGS,
        "gpu": {"enabled": False},
        "retrain": {"enabled": False, "minChanged": 1},
        "leastUploads": given.least_uploads,
        "parallelism": given.parallelism,
    }
    (cluster := Cluster.new()).install(values)
    # So that the requests are the run's alone.
    cluster.kubectl("scale", "deployment/angioflow-monitor", "--replicas=0")
    cluster.kubectl("set", "env", "deployment/angioflow-s3", "MINIO_PROMETHEUS_AUTH_TYPE=public")
    first, runs = given.studies, []
    with tempfile.TemporaryDirectory() as scratch, cluster.workspace(Path(scratch)) as workspace:
        write_tiny_model(Path(scratch, "tiny"), HEAD["spacing_mm"])
        import_model(Path(scratch, "tiny"), workspace.store.locate(""), name="tiny")
        for numbers in (range(first), range(first, first + max(1, first // 100))):
            upload(numbers, Path(scratch))
            runs.append(retrain(cluster, workspace, os.environ["AWS_ENDPOINT_URL"]))
            print(runs[-1], file=sys.stderr)
    rows = ([name, *(run.get(name, "") for run in runs)] for name in runs[0])
    print_table(["", f"{first:,} studies", "1% more"], rows)
    cluster.kubectl("delete", "namespace", cluster.namespace)


if __name__ == "__main__":
    main()
