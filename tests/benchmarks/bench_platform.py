"""Over a real MinIO: the commands that look at a whole workspace, and each pod's cost.

With no argument, 10,000 studies; with a number, that many. Given a study's folder, its pods.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import urllib3

from angioflow.pipelines.cluster import WORKFLOWS
from angioflow.store import layout
from angioflow.store.locations import open_store
from tests.benchmarks.common import ANGIOFLOW, measured, print_table
from tests.benchmarks.many_studies import fill_bucket, write_sources
from tests.benchmarks.traffic import counted_traffic
from tests.servers import eventually, free_port, minio, serving, upload_folder

WORKSPACE = "s3://bucket/workspace"
COLUMNS = ["", "requests", "read, MB", "written, MB", "wall s", "CPU s", "peak GB"]
_LOCAL_PLAN = """
import sys
from angioflow.local.annotate import ANNOTATE, Settings, Workspace, find_studies, plan_run
space = Workspace.open(sys.argv[2])
studies, failures = find_studies(space, sys.argv[1:2])
assert studies and not failures, failures[0]
plan_run(space, ANNOTATE, Settings(), studies)
"""
_REFRESHED = "\nangioflow_refresh_timestamp_seconds "


def row(name, traffic, *usage):
    cells = [f"{traffic['requests']:,}", *(f"{traffic[way] / 1e6:.1f}" for way in ("down", "up"))]
    traffic.clear()
    return [name, *cells, *(f"{value:.2f}" for value in usage)]


def rows_of(commands, traffic):
    for name, words in commands.items():
        done = measured([ANGIOFLOW, *words])
        yield row(name, traffic, done.wall_s, done.cpu_s, done.peak_gb)


def monitor_rows(traffic):
    port, scrapes_s = free_port(), []
    url = f"http://127.0.0.1:{port}/metrics"

    def refreshed():
        start_s = time.monotonic()
        text = urllib3.request("GET", url).data.decode()
        scrapes_s.append(time.monotonic() - start_s)
        return float(text.partition(_REFRESHED)[2].split()[0])

    command = [ANGIOFLOW, "monitor", "-o", WORKSPACE, f"--port={port}", "--refresh-seconds=5"]
    with serving(command, url) as process:
        last, start_s, before_s = 0, time.time(), 0
        for name in ("monitor, first refresh", "monitor, a later refresh"):
            eventually(lambda seen=last: refreshed() > seen, seconds=3600, pause_s=1)
            last, folder = refreshed(), Path(f"/proc/{process.pid}")
            ticks = (folder / "stat").read_text().split()[13:15]
            cpu_s = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
            peak_gb = int((folder / "status").read_text().partition("VmHWM:")[2].split()[0]) / 1e6
            yield row(name, traffic, last - start_s, cpu_s - before_s, peak_gb)
            start_s, before_s = last + 5, cpu_s
    yield ["monitor, slowest scrape", "", "", "", f"{max(scrapes_s):.2f}", "", ""]


def whole_workspace(folder, count):
    patient, there = fill_bucket(folder, count), ["-o", WORKSPACE]
    commands = {
        "pod plan": ["pod", "plan", f"--output={folder}/result"],
        "pod decide": ["pod", "decide", "--min-changed=1", f"--output={folder}/result"],
        "inbox": ["inbox"],
        "review list": ["review", "list", *there],
        "prune": ["prune", *there],
        "forget": ["forget", patient, *there],
    }
    with counted_traffic() as traffic:
        print_table(COLUMNS, monitor_rows(traffic))
        print_table(COLUMNS, rows_of(commands, traffic))
        # On a laptop the table is in a folder, wherever the workspace is.
        write_sources(folder / "sources", count)
        planning = [sys.executable, "-c", _LOCAL_PLAN, folder / "sources", WORKSPACE]
        runs = ((when, measured(planning, ANGIOFLOW_PRIVATE="")) for when in ("new", "again"))
        rows = (row(f"local plan, {n}", traffic, m.wall_s, m.cpu_s, m.peak_gb) for n, m in runs)
        print_table(COLUMNS, rows)


def pods(folder, study):
    upload_folder(open_store("s3://bucket/inbox"), study, "study/")
    pipeline, step = WORKFLOWS["retrain"].pipeline, ["pod", "step"]
    settings = "--settings=training: {steps: 3}"
    commands = {"plan": ["pod", "plan", f"--output={folder}/result", settings]}
    commands |= {s.name: [*step, s.name, "--batch=0"] for s in pipeline.study_steps}
    # One study leaves none to score on.
    commands |= {s.name: [*step, s.name] for s in pipeline.cohort_steps[:7]}
    with counted_traffic() as traffic:
        print_table(COLUMNS, rows_of(commands, traffic))
    stored = {}
    for item in open_store(WORKSPACE).listing(""):
        if attempt := layout.attempt_of(item.key):
            stored.setdefault(attempt.split("/")[-2], []).append(item.size_bytes)
    rows = ([name, str(len(sizes)), f"{sum(sizes) / 1e6:.1f}"] for name, sizes in stored.items())
    print_table(["stored by", "files", "MB"], rows)


if __name__ == "__main__":
    given = next(iter(sys.argv[1:]), "10000")
    with tempfile.TemporaryDirectory() as scratch, minio(Path(scratch)):
        os.environ |= {"ANGIOFLOW_RUN": layout.new_id(), "ANGIOFLOW_PIPELINE": "retrain"}
        os.environ["ANGIOFLOW_HOME"] = f"{scratch}/home"
        for part in ("workspace", "inbox", "scans", "private"):
            os.environ[f"ANGIOFLOW_{part.upper()}"] = f"s3://bucket/{part}"
        if given.isdecimal():
            whole_workspace(Path(scratch), int(given))
        else:
            pods(Path(scratch), Path(given))
