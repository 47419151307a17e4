"""The cluster that KUBECONFIG names, in a namespace of the tests' own."""

import base64
import gzip
import json
import os
import re
import secrets
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from string import Template

import pytest
import yaml

from angioflow.store.workspace import Workspace
from tests.servers import CHART, eventually, run_tool, tool, use_s3

REGISTRY = os.environ.get("ANGIOFLOW_TEST_REGISTRY", "localhost")
TAG = os.environ.get("ANGIOFLOW_TEST_TAG", "0.1.0")
SERVERS = f"{REGISTRY}/angioflow-test-servers:{TAG}"
TRIAL = {
    "images": {"registry": REGISTRY, "tag": TAG},
    "s3": {"bundled": {"enabled": True, "image": SERVERS, "size": "1Gi"}},
    "settleMinutes": 0,
    "resources": {"all": {"requests": {"cpu": "100m", "memory": "100Mi"}}},
}
"""The chart's values for a small node."""
_OURS = "angioflow.test/definition"
_KINDS = {
    **dict.fromkeys(("Workflow", "WorkflowTemplate", "CronWorkflow", "WorkflowTaskResult"), False),
    **dict.fromkeys(("WorkflowTaskSet", "WorkflowArtifactGCTask"), True),
    "WorkflowEventBinding": False,
}
"""Whether each has a status subresource."""


@dataclass(frozen=True)
class Cluster:
    namespace: str
    credentials: dict

    @classmethod
    def new(cls):
        """A new namespace with Argo and the chart's Secret."""
        assert os.environ.get("KUBECONFIG"), "Set KUBECONFIG to a cluster that is there for tests."
        hidden = {n: secrets.token_hex(16) for n in ("AWS_SECRET_ACCESS_KEY", "key", "proxySecret")}
        self = cls(
            f"angioflow-test-{secrets.token_hex(3)}", {"AWS_ACCESS_KEY_ID": "angioflow", **hidden}
        )
        self.kubectl("create", "namespace", self.namespace)
        level = "pod-security.kubernetes.io/enforce=restricted"
        self.kubectl("label", "namespace", self.namespace, level)
        self.provide_argo(SERVERS)
        literals = [f"--from-literal={name}={value}" for name, value in self.credentials.items()]
        self.kubectl("create", "secret", "generic", "angioflow", *literals)
        return self

    def install(self, values, *words):
        words = ["upgrade", "--install", "angioflow", CHART, "--values=-", "--wait", *words]
        self.run("helm", *words, given=yaml.safe_dump(values))

    @contextmanager
    def workspace(self, home):
        """Also gives this process the installation's variables, and its key in `home`."""
        (home / "key").write_text(self.credentials["key"])
        with self.forwarded("angioflow-s3", 9000) as url, pytest.MonkeyPatch.context() as patch:
            for name, value in self.get("configmap", "angioflow")["data"].items():
                patch.setenv(name, value)
            use_s3(patch, url, "angioflow", self.credentials["AWS_SECRET_ACCESS_KEY"])
            patch.setenv("ANGIOFLOW_HOME", str(home))
            yield Workspace.open(os.environ["ANGIOFLOW_WORKSPACE"])

    def run(self, name, *words, **options):
        return run_tool(name, f"--namespace={self.namespace}", *words, **options).stdout

    def kubectl(self, *words, **options):
        return self.run("kubectl", *words, **options)

    def get(self, *words):
        found = json.loads(self.kubectl("get", *words, "--output=json"))
        return found.get("items", found)

    def submit(self, template, *parameters):
        words = [f"--from=workflowtemplate/angioflow-{template}", "--output=name"]
        return self.run("argo", "submit", *words, *(f"-p{each}" for each in parameters)).strip()

    def nodes(self, workflow, step=None):
        """The pods that Argo knows of, deleted ones too."""
        pods = [node for node in nodes_of(self.get("workflow", workflow)) if node["type"] == "Pod"]
        return [pod for pod in pods if step in (None, pod["templateRef"]["template"])]

    def pods(self, workflow, step):
        pods = self.get("pods", f"--selector=workflows.argoproj.io/workflow={workflow}")
        return [pod for pod in pods if f"-{step}-" in pod["metadata"]["name"][len(workflow) :]]

    def during(self, workflow, condition):
        """The first true value of `condition()`, which must come before the workflow's end."""

        def check():
            assert not self.get("workflow", workflow).get("status", {}).get("finishedAt"), workflow
            return condition()

        return wait(check)

    def ending(self, workflow, seconds=1200):
        """Wait for the workflow's end, and give what its exit handler recorded."""
        done = "--for=jsonpath={.metadata.labels.workflows\\.argoproj\\.io/completed}=true"
        self.kubectl("wait", "workflow", workflow, done, f"--timeout={seconds}s")
        (finish,) = self.nodes(workflow, "finish")
        return json.loads(finish["outputs"]["parameters"][0]["value"])

    @contextmanager
    def forwarded(self, service, port):
        """Gives a loopback address of the service."""
        self.kubectl("rollout", "status", f"deployment/{service}")
        words = [f"--namespace={self.namespace}", "port-forward", f"service/{service}", f":{port}"]
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen([tool("kubectl"), *words], stdout=log, stderr=log)
            try:
                found = eventually(
                    lambda: re.search(rb"127\.0\.0\.1:\d+", os.pread(log.fileno(), 200, 0))
                )
                yield f"http://{found[0].decode()}"
            finally:
                process.kill()
                process.wait()

    def provide_argo(self, image):
        """A cluster's own controller is used as it is, and must watch every namespace."""
        text = Template(Path(__file__).with_name("argo.yaml").read_text())
        objects = list(yaml.safe_load_all(text.substitute(IMAGE=image, NAMESPACE=self.namespace)))
        definitions = {each["metadata"]["name"]: each for each in self.get("crd")}
        known = definitions.get("workflows.argoproj.io")
        if known and _OURS not in known["metadata"].get("labels", {}):
            objects = [
                each for each in objects if each["metadata"]["name"] != "workflow-controller"
            ]
        else:
            self.apply([_definition(kind, has_status) for kind, has_status in _KINDS.items()])
            self.kubectl("wait", "crd", f"--selector={_OURS}", "--for=condition=Established")
        self.apply(objects)

    def apply(self, objects):
        self.kubectl("apply", "--filename=-", given=yaml.safe_dump_all(objects))


def nodes_of(workflow):
    """Argo compresses them once the object nears 1 MB."""
    status = workflow.get("status", {})
    if packed := status.get("compressedNodes"):
        return list(json.loads(gzip.decompress(base64.b64decode(packed))).values())
    return list(status.get("nodes", {}).values())


def wait(condition):
    return eventually(condition, seconds=1200, pause_s=3)


def _definition(kind, has_status):
    plural = f"{kind.lower()}s"
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1alpha1", "served": True, "storage": True}
    version |= {"schema": {"openAPIV3Schema": schema}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.argoproj.io", "labels": {_OURS: "true"}},
        "spec": {
            "group": "argoproj.io",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version | ({"subresources": {"status": {}}} if has_status else {})],
        },
    }
