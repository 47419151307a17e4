"""Install the last commit as users do, outside the checkout, and run the main job.

    python -m tests.install.check_installs

It needs a package index. Libraries are the newest that fit, not the locked ones.
"""

import json
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from tests.install.commands import refusals

ROOT = Path(__file__).parents[2]
SMALL = ["--head-mm", "90", "--spacing-mm", "1.1", "--frames", "6"]


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stderr}"
    return done.stdout


class Environment:
    def __init__(self, folder, source, extra=None, *, with_pip=False):
        self.python = folder / "bin/python"
        run("uv", "venv", "--clear", "--python", sys.executable, *["--seed"] * with_pip, folder)
        wanted = f"angioflow[{extra}]" if extra else "angioflow"
        run("uv", "pip", "install", "--python", self.python, f"{wanted} @ {source}")

    def angioflow(self, *arguments):
        output = run(self.python.with_name("angioflow"), *arguments, "--json")
        return [json.loads(line) for line in output.splitlines()]

    def follow_advice(self, call):
        run(*refusals(self.python)[call])
        assert call not in refusals(self.python)

    def has_torch(self):
        return any(self.python.parents[1].glob("lib/*/site-packages/torch"))


def each_extra(work, wheel):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    for extra in [None, *(name for name in extras if name != "dev")]:
        refused = refusals(Environment(work / "one", wheel, extra).python)
        assert not (extra == "all" and refused)
        print(f"{extra or 'bare'}: {len(refused)} calls say what to install", flush=True)


def advice_with_pip(work, source):
    Environment(work / "one", source, with_pip=True).follow_advice("workflows")
    print(f"pip: the advice works for {source}", flush=True)


def main_job(work, name, source):
    """From the bare install on, by the commands' own advice."""
    here, out = Environment(work / name, source), ["-o", work / f"{name} workspace"]
    here.follow_advice("annotate nothing")
    assert not here.has_torch()
    cohort = work / f"{name} cohort"
    studies = here.angioflow("phantom", "-o", cohort, "--studies", 2, "--held-out", 1, *SMALL)
    annotated = here.angioflow("annotate", cohort, *out)
    assert all("<canvas" in Path(study["report"]).read_text() for study in annotated)
    here.angioflow("review", "accept", *(study["study"] for study in annotated), *out)
    print(f"{name}: annotate runs without torch", flush=True)

    here.follow_advice("run nothing")
    (ran,) = here.angioflow("run", cohort, "--steps", 30, *out)
    scan = studies[1]["frames"][studies[1]["truth_frame"]]
    (labelled,) = here.angioflow("segment", scan, "--model", ran["model"], *out)
    (scored,) = here.angioflow("evaluate", labelled["labels"], studies[1]["truth"], *out)
    assert scored["cases"] == 1
    print(f"{name}: run, segment and evaluate work", flush=True)


def main():
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        os.chdir(work)
        os.environ["ANGIOFLOW_HOME"] = str(work / "home")
        run("git", "clone", "--quiet", ROOT, work / "clone")
        run("uv", "build", "--wheel", "--out-dir", work / "dist", work / "clone")
        wheel = next(work.glob("dist/*.whl")).as_uri()
        each_extra(work, wheel)
        for name, source in {"wheel": wheel, "git": f"git+{(work / 'clone').as_uri()}"}.items():
            advice_with_pip(work, source)
            main_job(work, name, source)


if __name__ == "__main__":
    main()
