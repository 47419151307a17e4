"""Take a user's CT template into the workspace, where registration can reach it."""

from pathlib import Path

from angioflow.records.base import Artifact
from angioflow.records.errors import BadInputError
from angioflow.registration.request import Template
from angioflow.store import layout
from angioflow.store.workspace import Workspace, sha256_of


def store_template(workspace: Workspace, image: Path | None, roi: Path | None) -> Template | None:
    if image is None and roi is None:
        return None
    if image is None or roi is None:
        raise BadInputError("Give --template and --template-roi together.")
    return Template(image=_stored(workspace, image), roi=_stored(workspace, roi))


def _stored(workspace: Workspace, path: Path) -> Artifact:
    from angioflow.imaging.files import read_volume
    from angioflow.imaging.nifti import write_nifti

    volume = read_volume(path)
    key = layout.template_key(sha256_of(path))
    # Another run may be reading the same key, so it is replaced whole.
    draft = f"{layout.attempt_prefix(layout.COHORT, 'template')}/image.nii.gz"
    write_nifti(workspace.store.local_path(draft), volume)
    artifact = workspace.keep(draft)
    workspace.store.copy(draft, key)
    workspace.store.delete(draft.rpartition("/")[0])
    return artifact.model_copy(update={"key": key})
