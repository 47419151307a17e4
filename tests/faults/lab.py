"""Run a scenario's commands in forks of one warm process, and strike them at a chosen moment.

A moment is the n-th time that a stage touches a file or the S3 server, and a pause after that.
The first reaches the short gaps between two writes; the second, the middle of a write.
"""

import multiprocessing
import os
import re
import select
import shlex
import signal
import sys
import tempfile
import threading
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from io import StringIO
from itertools import count
from pathlib import Path

import urllib3

from angioflow.cli.main import main
from angioflow.stage import runner
from tests.faults.results import differences, results_in

PLANNING = "planning"
_STRUCK = re.compile(r"<struck in (\w+)>")
_ORPHANS_MS = 20_000
_FILE_EVENTS = {"open", "os.rename", "os.link", "os.remove", "os.mkdir"}


@dataclass(frozen=True)
class Strike:
    stage: str
    touch: int
    pause_s: float
    action: Callable[[], None]


@dataclass(frozen=True)
class Ended:
    code: int
    said: str
    struck: str | None
    """In which stage."""


class _Watch:
    """Counts each stage's touches, the first time that it does any work."""

    def __init__(self, folder):
        self.folder, self.stack = str(folder), []
        work = runner._carried_out

        def watched(stage, *arguments):
            self.nested |= {stage.name} if self.depth else set()
            self.stack[self.depth :] = [stage.name]
            self.times[stage.name] += 1
            self.depth += 1
            try:
                return work(stage, *arguments)
            finally:
                self.depth -= 1
                self.ended.append(stage.name)
                # What follows a stage, up to the next one, is its commit.
                del self.stack[max(self.depth, 1) :]

        runner._carried_out = watched
        sys.addaudithook(self.note)

    def begin(self, strike=None):
        self.stack, self.depth, self.strike = [PLANNING], 0, strike
        self.times, self.touches = Counter([PLANNING]), Counter()
        self.nested, self.ended = set(), [PLANNING]

    def end(self):
        """The touches by stage, an inner stage before the outer one that it is part of."""
        self.stack = []
        return {stage: self.touches[stage] for stage in self.ended}

    def note(self, event, arguments):
        ours = event in _FILE_EVENTS and str(arguments[0]).startswith(self.folder)
        if not self.stack or not (ours or event == "http.client.send"):
            return
        self.touches[self.stack[-1]] += self.times[self.stack[-1]] == 1
        if not (strike := self.strike) or not self.times[strike.stage]:
            return
        # A rerun has less to do, so a stage may end before its moment.
        if self.touches[strike.stage] > strike.touch or strike.stage not in self.stack:
            self.strike = None
            if strike.pause_s:
                threading.Timer(strike.pause_s, self.hit, [strike]).start()
            else:
                self.hit(strike)

    def hit(self, strike):
        os.write(2, f"<struck in {self.stack[-1]}>".encode())
        strike.action()


class Lab:
    """Needs a process of its own, in which OpenMP has no threads: they do not survive a fork."""

    def __init__(self, folder):
        self.folder, self._numbers, self._watch = folder, count(), _Watch(folder)
        multiprocessing.set_start_method(None, force=True)  # As in a user's process.
        # A killed server stays away until the command ends, so pauses between retries only wait.
        urllib3.Retry.get_backoff_time = lambda _: 0
        os.environ["ANGIOFLOW_HOME"] = str(folder / "home")
        self.use_scratch(folder / "scratch")

    def use_scratch(self, folder):
        folder.mkdir(exist_ok=True)
        tempfile.tempdir = str(folder)

    def new_name(self):
        return f"workspace-{next(self._numbers)}"

    def prepare(self, scenario):
        """The undisturbed run, which also imports and compiles all that the forks will need."""
        os.chdir(inputs := tempfile.mkdtemp(dir=self.folder))
        scenario.write_input(Path(inputs))
        self.commands, self.finished = scenario.commands, self.folder / self.new_name()
        self.touches, self.expected, self.nested = [], [], set()
        for command in self.commands:
            self._watch.begin()
            with redirect_stdout(StringIO()):
                assert _exit_code(command, self.finished) == 0, command
            self.touches.append(self._watch.end())
            self.nested |= self._watch.nested
            self.expected.append(results_in(self.finished))

    def differences(self, location, step=-1, without=()):
        """From the undisturbed run after that command. Nested stages count by what they gave."""
        without = self.nested.union(without)
        expected = {
            key: value
            for key, value in self.expected[step].items()
            if without.isdisjoint(key.split("/"))
        }
        return list(differences(results_in(location, without), expected))

    def assert_undisturbed(self, location, *about, without=()):
        found = self.differences(location, without=without)
        assert not found, (about, found)

    def start(self, command, location, strike=None):
        """Gives the function that waits for its end."""
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            code = 1
            try:
                os.setpgid(0, 0)
                os.dup2(writing, 2)
                sys.stdout, sys.stderr = StringIO(), os.fdopen(2, "w", 1)
                self._watch.begin(strike)
                code = _exit_code(command, location)
            except BaseException:
                traceback.print_exc()
            finally:
                with suppress(OSError):
                    sys.stderr.flush()
                os._exit(code)
        os.close(writing)

        def wait():
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            hung_up = select.poll()
            hung_up.register(reading, select.POLLHUP)
            if not hung_up.poll(_ORPHANS_MS):
                os.killpg(child, signal.SIGKILL)
                raise AssertionError(f"{command} left processes behind.")
            with os.fdopen(reading) as pipe:
                said = pipe.read()
            assert "Traceback" not in said, f"{command}, {strike}: {said}"
            return Ended(code, said, next(iter(_STRUCK.findall(said)), None))

        return wait

    def run(self, command, location, strike=None):
        return self.start(command, location, strike)()


def _exit_code(command, location):
    try:
        main([*shlex.split(command), "-o", str(location)])
    except SystemExit as stop:
        return stop.code or 0
