"""What `tests.forked` loads once for all its commands."""

import gc
from importlib import import_module

from angioflow.cli.start_up import tune_process

LIBRARIES = """
    cyclopts pydantic.main yaml rich.console nibabel pydicom highdicom minio SimpleITK jinja2
    scipy.interpolate scipy.integrate scipy.ndimage scipy.optimize scipy.sparse.csgraph scipy.stats
    scipy.spatial.transform matplotlib.figure matplotlib.backends.backend_svg torch torch._dynamo
"""

tune_process()
for library in LIBRARIES.split():
    import_module(library)
import_module("numba.core.registry").cpu_target.target_context.refresh()
gc.freeze()
