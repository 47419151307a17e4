"""Fixtures for all tests, and the rule that CI skips nothing."""

import gc
import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from angioflow.stage.threads import usable_cores
from tests import forked
from tests.programs import hide_programs

# Container images often turn bytecode off, and then every command compiles torch's source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# As in the command. With torch loaded, each full garbage collection takes a good part of a second.
gc.set_threshold(20_000)

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


# A file's tests run in one process. The long files start first, so that all processes end together.
LONGEST_FILES = (
    "tests/black_blood/test_commands.py",
    "tests/annotate/test_labels.py",
    "tests/workflows/test_run.py",
    "tests/faults/test_campaign.py",
    "tests/black_blood/test_cohorts.py",
)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.startswith(LONGEST_FILES))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since tests often wait for a server or a browser."""
    return usable_cores() + 1


def pytest_collection_finish():
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"A skipped test fails under CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """Keeps the id key and its table out of the developer's own."""
    with pytest.MonkeyPatch.context() as patch:
        home = tmp_path_factory.mktemp("home")
        patch.setenv("ANGIOFLOW_HOME", str(home))
        yield home


@pytest.fixture(scope="session", autouse=True)
def no_programs_by_bare_name(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        hide_programs(patch, tmp_path_factory.mktemp("no programs"))
        yield


@pytest.fixture(scope="session")
def public_data():
    folder = os.environ.get("ANGIOFLOW_TEST_DATA")
    if not folder:
        pytest.skip("ANGIOFLOW_TEST_DATA does not name the folder of public data")
    return Path(folder)


@pytest.fixture(scope="session")
def cli():
    """Runs `angioflow` in a process of its own. The result's `rows` are its JSON lines."""
    forked.start_server()

    def run(*arguments, expect=0):
        result = forked.run_command(list(map(str, arguments)))
        assert result.returncode == expect, result.stderr
        assert "Traceback" not in result.stderr
        if "--json" in arguments:
            result.rows = [json.loads(line) for line in result.stdout.splitlines()]
        return result

    return run
