"""A machine's first run compiles the later stages' kernels in a second process."""

import numba

from angioflow.imaging import compile_ahead
from angioflow.imaging.compile_ahead import compiling_ahead
from angioflow.imaging.resample import _linear
from angioflow.local.warm_up import warm_up
from angioflow.tracing.snake import _trace_from
from angioflow.vessels.calibre import _cast
from angioflow.vessels.skeleton import _peel
from tests.annotate.studies import annotated
from tests.phantoms import TINY
from tests.servers import eventually


def test_the_helper_starts_once_with_the_first_compilation_and_ends_with_the_run(
    tmp_path, monkeypatch
):
    log = tmp_path / "log"
    (tmp_path / "helper.py").write_text(
        f"import time; print('started', file=open({str(log)!r}, 'a'), flush=True); time.sleep(60)"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(compile_ahead, "usable_cores", lambda: 2)
    with compiling_ahead("helper"):
        assert not compile_ahead._helpers
        for number in (1, 1.5):
            numba.njit(lambda x: x)(number)
        (helper,) = compile_ahead._helpers
        eventually(log.exists, pause_s=0.02)
    assert helper.returncode is not None


def test_the_helper_compiles_for_the_types_that_a_study_has(tmp_path):
    annotated(tmp_path, **TINY)
    kernels = (_trace_from, _peel, _cast, _linear)
    before = [kernel.signatures for kernel in kernels]
    warm_up()
    assert [kernel.signatures for kernel in kernels] == before
