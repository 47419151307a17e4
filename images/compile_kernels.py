"""Fill numba's cache by taking a phantom through every stage that has kernels."""

import tempfile
from pathlib import Path

from angioflow.local.annotate import annotate
from angioflow.local.dataset import build_dataset
from angioflow.local.evaluate import evaluate
from angioflow.local.phantom import phantom

with tempfile.TemporaryDirectory() as folder:
    workspace = Path(folder, "workspace")
    (study,) = phantom(Path(folder, "phantom"))
    annotated, failures = annotate([study.manifest], workspace)
    if failures:
        raise failures[0].error
    build_dataset(workspace)
    labels = Path(annotated[0].labels)
    evaluate(labels, labels, workspace)
