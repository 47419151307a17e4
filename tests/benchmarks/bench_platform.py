"""The monitor at 10,000 studies; or, given a study's folder, each pod's peak memory over S3."""

import os
import sys
import tempfile
import time
from pathlib import Path

import urllib3

from angioflow.pipelines.cluster import OFFERS
from angioflow.store import layout
from angioflow.store.locations import open_store
from angioflow.store.workspace import Workspace
from tests.benchmarks.common import ANGIOFLOW, measured
from tests.monitor.workspaces import annotate_study, start_run
from tests.servers import eventually, free_port, minio, serving, upload_folder

STUDIES = 10_000


def monitor(folder):
    workspace, port = Workspace.open(folder), free_port()
    workspace.store.write = lambda key, data: workspace.store.local_path(key).write_bytes(data)
    run = start_run(workspace, "annotate")
    for number in range(STUDIES):
        annotate_study(workspace, run, number)
    url, times_s = f"http://127.0.0.1:{port}/metrics", []

    def scrape():
        start_s = time.monotonic()
        text = urllib3.request("GET", url).data.decode()
        times_s.append(time.monotonic() - start_s)
        return f'angioflow_studies{{verdict="pass"}} {STUDIES}' in text

    with serving([ANGIOFLOW, "monitor", "-o", folder, f"--port={port}"], url) as process:
        start_s = time.monotonic()
        eventually(scrape, seconds=600)
        print(f"first refresh {time.monotonic() - start_s:.1f} s")
        print(f"slowest of {len(times_s)} scrapes during it {max(times_s):.3f} s")
        scrape()
        print(f"a scrape after it {times_s[-1]:.3f} s")
        status = Path(f"/proc/{process.pid}/status").read_text()
        print(f"peak memory {int(status.partition('VmHWM:')[2].split()[0]) >> 10} MiB")


def pods(folder, study):
    os.environ |= {"ANGIOFLOW_RUN": layout.new_id(), "ANGIOFLOW_PIPELINE": "retrain"}
    os.environ["ANGIOFLOW_HOME"] = str(folder / "home")
    for part in ("workspace", "inbox", "scans", "private"):
        os.environ[f"ANGIOFLOW_{part.upper()}"] = f"s3://bucket/{part}"
    pipeline = OFFERS["retrain"].pipeline
    commands = {"plan": ["plan", f"--output={folder}/result", "--settings=training: {steps: 3}"]}
    commands |= {s.stage.name: ["step", s.stage.name, "--batch=0"] for s in pipeline.study_steps}
    # One study leaves none to score on.
    commands |= {s.stage.name: ["step", s.stage.name] for s in pipeline.cohort_steps[:3]}
    with minio(folder):
        upload_folder(open_store("s3://bucket/inbox"), study, "study/")
        for name, words in commands.items():
            pod = measured([ANGIOFLOW, "pod", *words])
            print(f"{name:16} {pod.peak_gb:4.1f} GB {pod.cpu_s:6.1f} CPU s", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if sys.argv[1:]:
            pods(Path(scratch), Path(sys.argv[1]))
        else:
            monitor(Path(scratch))
