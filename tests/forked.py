"""Run `angioflow` in a fork of a process that has imported the large libraries.

Each command still has its own process, environment and output, and imports angioflow's own modules
itself. `tests/install` runs the installed command from a cold start.
"""

import atexit
import multiprocessing
import os
import sys
import tempfile
from contextlib import chdir
from multiprocessing import forkserver
from pathlib import Path
from subprocess import CompletedProcess

_CONTEXT = multiprocessing.get_context("forkserver")
_ROOT = Path(__file__).parents[1]


def start_server():
    _CONTEXT.set_forkserver_preload(["tests.preloaded"])
    # The server finds that module in its working folder.
    with chdir(_ROOT):
        forkserver.ensure_running()


def run_command(arguments):
    with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as err:
        process = _CONTEXT.Process(
            target=_command, args=(arguments, dict(os.environ), out.name, err.name)
        )
        process.start()
        process.join()
        return CompletedProcess(arguments, process.exitcode, out.read(), err.read())


def _command(arguments, environment, *outputs):
    assert "tests.preloaded" in sys.modules
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(outputs, start=1):
        os.dup2(os.open(path, os.O_WRONLY), descriptor)
    multiprocessing.set_start_method(None, force=True)
    sys.argv, tempfile.tempdir = ["angioflow", *arguments], None
    from angioflow.cli.main import main

    try:
        main()
    finally:
        atexit._run_exitfuncs()  # A fork would end without them.
