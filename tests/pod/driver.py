"""Calls the containers' entry point in the order that Argo does."""

import json
import tempfile
from pathlib import Path

import pytest

from angioflow.cli.main import main
from angioflow.engine.plan import MapStep
from angioflow.pipelines.cluster import WORKFLOWS
from angioflow.store import layout


class Driver:
    def __init__(self, pipeline):
        self.pipeline, self.run = pipeline, layout.new_id()
        self.batches = {}
        self.output = Path(tempfile.gettempdir(), "result")

    def pod(self, *words, expect=0):
        with pytest.raises(SystemExit) as ended:
            main(["pod", *words, f"--run={self.run}", f"--pipeline={self.pipeline}"])
        assert (ended.value.code or 0) == expect

    def ask(self, *words):
        self.pod(*words, f"--output={self.output}")
        return json.loads(self.output.read_text())

    def cohort_step(self, step):
        if not isinstance(step, MapStep):
            return self.pod("step", step.name)
        self.batches[step.name] = self.ask("jobs", f"--name={step.name}", "--batch=divide")
        for batch in range(self.batches[step.name]):
            self.ask("jobs", step.name, f"--batch={batch}")

    def whole(self, settings="{}"):
        offer, batches = WORKFLOWS[self.pipeline], self.ask("plan", f"--settings={settings}")
        for batch in range(batches):
            for step in offer.pipeline.study_steps:
                self.pod("step", step.name, f"--batch={batch}")
        if not offer.only_if_needed or self.ask("decide", "--min-changed=1"):
            for step in offer.pipeline.cohort_steps:
                self.cohort_step(step)
        return self.ask("finish", "--status=Succeeded")
