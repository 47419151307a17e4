"""The cluster that KUBECONFIG names, in a namespace of the tests' own."""

import json
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from string import Template

import yaml

from tests.servers import eventually, free_port, run_tool, serving, tool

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
        nodes = self.get("workflow", workflow).get("status", {}).get("nodes", {}).values()
        pods = [node for node in nodes if node["type"] == "Pod"]
        return [pod for pod in pods if step in (None, pod["templateRef"]["template"])]

    def pods(self, workflow, step):
        pods = self.get("pods", f"--selector=workflows.argoproj.io/workflow={workflow}")
        return [pod for pod in pods if f"-{step}-" in pod["metadata"]["name"][len(workflow) :]]

    def ending(self, workflow):
        """Wait for the workflow's end, and give what its exit handler recorded."""
        wait(lambda: self.get("workflow", workflow).get("status", {}).get("finishedAt"))
        (finish,) = self.nodes(workflow, "finish")
        return json.loads(finish["outputs"]["parameters"][0]["value"])

    @contextmanager
    def forwarded(self, service, port, ready_path):
        url = f"http://127.0.0.1:{(local := free_port())}"
        words = ["port-forward", f"service/{service}", f"{local}:{port}"]
        with serving([tool("kubectl"), f"--namespace={self.namespace}", *words], url + ready_path):
            yield url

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


def wait(condition):
    return eventually(condition, seconds=1200, pause_s=1.5)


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
