"""Every command through every interface, against the cost of reading its input."""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path

from angioflow.engine.plan import MapStep, StudyStep
from angioflow.pipelines.cluster import WORKFLOWS
from angioflow.store import layout
from angioflow.store.locations import open_store
from tests.benchmarks.common import ANGIOFLOW, CACHE, measured, print_table, warm_disk_cache
from tests.benchmarks.inputs import Inputs, inputs_of, make_black_blood, make_scans
from tests.servers import minio, upload_folder

# A pod works on S3 alone. The large input goes the ways that a laptop and a cluster take.
ROUTES = {
    "small": ("CLI/folder", "Python/folder", "CLI/S3", "Python/S3", "pod/S3"),
    "large": ("CLI/folder", "pod/S3"),
}


@dataclass(frozen=True)
class Pods:
    """What Argo runs for a command: `plan`, then the steps up to `until`, or all and `finish`."""

    pipeline: str
    until: str = ""
    settings: str = ""


@dataclass(frozen=True)
class Command:
    """`cli` and `python` may name the fields of `Inputs`, `workspace`, and a new folder `out`."""

    name: str
    cli: str
    python: str = ""
    """A module of angioflow, and a call of its function."""
    reads: Callable[[Inputs], list[Path]] = lambda _: []
    """Images, and folders of DICOM series."""
    pods: Pods | None = None
    after: str = ""
    """The command whose workspace it goes on with."""
    prepare: str = ""
    """A command line that is not timed."""
    large: bool = False
    rerun: bool = True

    @property
    def key(self):
        """Its name as one word, for `--commands` and for folders."""
        return "-".join(word.strip("-") for word in self.name.split())


def frames(inputs):
    return sorted(file for file in inputs.cohort.rglob("*.nii.gz") if file.parent.name != "labels")


def phases(inputs):
    """As many frames as a dataset takes of a training study."""
    return sorted(inputs.study.glob("*.nii.gz"))[:5]


TEN_STEPS = "training: {steps: 10}"
COMMANDS = [
    Command("--help", "--help", rerun=False),
    Command("workflows", "workflows", "argo.workflows as_yaml()", rerun=False),
    Command("phantom", "phantom -o {out}", "local.phantom phantom(out)", rerun=False),
    Command(
        "ingest",
        "ingest {cohort} -o {workspace}",
        "local.ingest ingest([cohort], workspace)",
        frames,
        Pods("annotate", "ingest"),
        large=True,
        rerun=False,
    ),
    Command(
        "annotate",
        "annotate {cohort} -o {workspace}",
        "local.annotate annotate([cohort], workspace)",
        frames,
        Pods("annotate"),
        large=True,
    ),
    Command(
        "dataset",
        "dataset -o {workspace}",
        "local.dataset build_dataset(workspace)",
        phases,
        Pods("train", "dataset_builder"),
        after="annotate",
        large=True,
    ),
    Command(
        "train",
        "train --steps 10 -o {workspace}",
        "local.train train(workspace, settings(training={'steps': 10}))",
        phases,
        Pods("train", "trainer", TEN_STEPS),
        after="dataset",
    ),
    # What is left of it after `train`: to label the test set, score it and promote the model.
    Command(
        "run",
        "run {cohort} --steps 10 -o {workspace}",
        "local.run run_cohort([cohort], workspace, settings(training={'steps': 10}))",
        frames,
        Pods("train", settings=TEN_STEPS),
        after="train",
    ),
    Command(
        "models",
        "models -o {workspace}",
        "local.models list_models(workspace)",
        after="train",
        rerun=False,
    ),
    Command(
        "review",
        "review drop {study} 5 -o {workspace}",
        "local.corrections drop(study, [5], workspace)",
        lambda inputs: [inputs.scan, inputs.labels],
        after="annotate",
        large=True,
        rerun=False,
    ),
    Command(
        "prune",
        "prune --older-than-hours 0 -o {workspace}",
        "local.prune prune(workspace, older_than_hours=0)",
        after="annotate",
    ),
    Command(
        "forget",
        "forget {study} --yes -o {workspace}",
        "local.forget forget(study, workspace)",
        after="annotate",
        rerun=False,
    ),
    Command(
        "trace",
        "trace {angiogram} -o {workspace}",
        "local.trace trace([angiogram], workspace)",
        lambda inputs: [inputs.angiogram],
        large=True,
    ),
    Command(
        "segment",
        "segment {scan} --model starter -o {workspace}",
        "local.segment segment([scan], workspace, model='starter')",
        lambda inputs: [inputs.scan],
        Pods("segment", settings="segmentation: {model: starter}"),
        large=True,
    ),
    Command(
        "segment 20 scans",
        "segment {scans} --model starter -o {workspace}",
        reads=lambda inputs: sorted(inputs.scans.iterdir()),
        large=True,
    ),
    Command(
        "evaluate",
        "evaluate {labels} {truth} --labels artery_vein --images {scan} -o {workspace}",
        "local.evaluate evaluate(labels, truth, workspace, labels='artery_vein', images=scan)",
        lambda inputs: [inputs.labels, inputs.truth, inputs.scan],
        large=True,
        rerun=False,
    ),
    Command(
        "export",
        "export --to {out} -o {workspace}",
        "local.export export([], workspace, out)",
        lambda inputs: [inputs.labels, inputs.dicom / "series2"],
        prepare="annotate {dicom} -o {workspace}",
        large=True,
        rerun=False,
    ),
    Command(
        "lsa segment",
        "lsa segment {lsa_scan} --model bench -o {workspace}",
        "local.lsa segment([lsa_scan], workspace, model='bench')",
        lambda inputs: [inputs.lsa_scan],
        Pods("lsa-segment", settings="lsa: {model: bench}"),
        prepare="models import {lsa_model} --name bench -o {workspace}",
    ),
    Command(
        "lsa segment --model oof",
        "lsa segment {lsa_scan} --model oof -o {workspace}",
        "local.lsa segment([lsa_scan], workspace, model='oof')",
        lambda inputs: [inputs.lsa_scan],
        Pods("lsa-segment", settings="lsa: {model: oof}"),
    ),
    Command(
        "lsa run",
        "lsa run {lsa_images} {lsa_labels} --methods connected,oof --steps 10 -o {workspace}",
        "local.lsa run([lsa_images], lsa_labels, workspace, "
        "settings(lsa={'methods': ['connected', 'oof']}, training={'steps': 10}))",
        lambda inputs: [*inputs.lsa_images.glob("*.nii.gz"), *inputs.lsa_labels.iterdir()],
    ),
]
BY_NAME = {command.name: command for command in COMMANDS}

READER = """
import os, sys, SimpleITK as sitk
for path in sys.argv[1:]:
    is_series = os.path.isdir(path)
    sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(path) if is_series else path)
"""
CALLER = """
import json, pathlib, sys
def settings(**sections):
    from angioflow.pipelines.settings import Settings
    return Settings(**sections)
for name, value in json.loads(sys.argv[1]).items():
    globals()[name] = value if name == "workspace" else pathlib.Path(value)
from angioflow.{module} import {function}
result = {call}
assert not (isinstance(result, tuple) and result[1]), result[1]
assert not getattr(result, "failures", None), result.failures
"""


@dataclass
class Route:
    """One interface to one kind of store, and the commands that have run there."""

    name: str
    inputs: Inputs
    scratch: Path
    done: set[str] = field(default_factory=set)

    def offers(self, command):
        interface, store = self.name.split("/")
        form = {"CLI": command.cli, "Python": command.python, "pod": command.pods}[interface]
        return bool(form) and (store == "folder" or "{workspace}" in command.cli)

    def first(self, command):
        if command.after and command.after not in self.done:
            self.first(BY_NAME[command.after])
        if self.name == "pod/S3" and not command.after:
            self._upload(command)
        if command.prepare:
            self._cli(command, command.prepare)
        self.done.add(command.name)
        return self.again(command)

    def again(self, command):
        if self.name.startswith("CLI"):
            return self._cli(command, command.cli)
        return self._python(command) if self.name.startswith("Python") else self._pods(command)

    def _root(self, command):
        if command.after:
            return self._root(BY_NAME[command.after])
        base = f"s3://bucket/{self.scratch.name}" if self.name.endswith("S3") else self.scratch
        return f"{base}/{command.key}"

    def _values(self, command):
        out, workspace = self.scratch / f"out-{command.key}", f"{self._root(command)}/workspace"
        values = asdict(self.inputs) | {"workspace": workspace, "out": out}
        return {name: str(value) for name, value in values.items()}

    def _run(self, command, words, **environment):
        if self.name == "pod/S3":
            for part in ("workspace", "inbox", "scans", "lsa_scans", "private"):
                environment[f"ANGIOFLOW_{part.upper()}"] = f"{self._root(command)}/{part}"
        return measured(words, ANGIOFLOW_HOME=str(self.scratch / "home"), **environment)

    def _cli(self, command, line):
        words = [word.format_map(self._values(command)) for word in line.split()]
        return self._run(command, [ANGIOFLOW, *words])

    def _python(self, command):
        module, call = command.python.split(maxsplit=1)
        code = CALLER.format(module=module, function=call.partition("(")[0], call=call)
        return self._run(command, [sys.executable, "-c", code, json.dumps(self._values(command))])

    def _upload(self, command):
        inbox = WORKFLOWS[command.pods.pipeline].inbox
        if inbox in ("scans", "lsa_scans"):
            (scan,) = command.reads(self.inputs)
            open_store(f"{self._root(command)}/{inbox}").write(scan.name, scan.read_bytes())
        else:
            upload_folder(open_store(f"{self._root(command)}/inbox"), self.inputs.cohort, "cohort/")

    def _pods(self, command):
        pods, output = command.pods, self.scratch / "output"
        run = {"ANGIOFLOW_RUN": layout.new_id(), "ANGIOFLOW_PIPELINE": pods.pipeline}

        def pod(*words):
            done = self._run(command, [ANGIOFLOW, "pod", *words], **run)
            assert "set aside" not in done.output, done.output
            return done

        if "starter" in pods.settings:
            self._cli(command, "models import starter -o {workspace}")
        total = pod("plan", f"--output={output}", f"--settings={pods.settings}")
        pipeline = WORKFLOWS[pods.pipeline].pipeline
        batches = int(output.read_text())
        for step in (*pipeline.study_steps, *pipeline.cohort_steps):
            if isinstance(step, MapStep):
                total += pod("jobs", f"--name={step.name}", "--batch=divide", f"--output={output}")
                for batch in range(int(output.read_text())):
                    total += pod("jobs", step.name, f"--batch={batch}", f"--output={output}")
            elif isinstance(step, StudyStep):
                for batch in range(batches):
                    total += pod("step", step.name, f"--batch={batch}")
            else:
                total += pod("step", step.name)
            if step.name == pods.until:
                break
        else:
            assert not pods.until, f"There is no step {pods.until}."
            total += pod("finish", "--status=Succeeded", f"--output={output}")
        return total


def reading_s(files, clock):
    """In a new process, from the disk cache. If that is quick, the best of two."""
    warm_disk_cache(files)
    command = [sys.executable, "-c", READER if files else "", *files]
    seconds = getattr(measured(command), clock)
    return min(seconds, getattr(measured(command), clock)) if seconds < 3 else seconds


def rows(commands, routes, clock):
    floors_s = {}
    for command in commands:
        if not any(route.offers(command) for route in routes):
            continue
        files = tuple(command.reads(routes[0].inputs))
        floor_s = floors_s[files] = floors_s.get(files) or reading_s(files, clock)
        cells, reruns, peak_gb = [], [], 0
        for route in routes:
            if not route.offers(command):
                cells.append("")
                continue
            warm_disk_cache(files)
            first = route.first(command)
            seconds, peak_gb = getattr(first, clock), max(peak_gb, first.peak_gb)
            cells.append(f"{seconds:.1f} s" + (f", {seconds / floor_s:.1f}x" if files else ""))
            if command.rerun:
                reruns.append(f"{getattr(route.again(command), clock):.1f}")
        floor = f"{floor_s:.1f} s" if files else ""
        rerun = f"{' / '.join(reruns)} s" if reruns else ""
        yield [f"`{command.name}`", floor, *cells, f"{peak_gb:.2f} GB", rerun]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=ROUTES, default=list(ROUTES))
    parser.add_argument("--routes", nargs="+", choices=ROUTES["small"])
    parser.add_argument("--commands", nargs="+", choices=[each.key for each in COMMANDS])
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    options = parser.parse_args()
    for size in options.sizes:
        inputs, names = inputs_of(size), options.routes or ROUTES[size]
        commands = [command for command in COMMANDS if command.large or size == "small"]
        if options.commands:
            commands = [each for each in COMMANDS if each.key in options.commands]
        if any(command.name.startswith("lsa ") for command in commands):
            make_black_blood(inputs)
        if any("{scans}" in command.cli for command in commands):
            make_scans(inputs)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            routes = [Route(name, inputs, Path(tempfile.mkdtemp(dir=folder))) for name in names]
            needs_s3 = any(name.endswith("S3") for name in names)
            with minio(Path(folder)) if needs_s3 else nullcontext():
                print_table(
                    [size, "reading", *(n.replace("/", ", ") for n in names), "memory", "rerun"],
                    rows(commands, routes, "cpu_s" if options.cpu else "wall_s"),
                )


if __name__ == "__main__":
    main()
