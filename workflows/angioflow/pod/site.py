"""Where an installation keeps things, as the environment tells."""

import os
from dataclasses import dataclass
from itertools import permutations
from typing import get_args

from angioflow.pipelines.cluster import BLACK_BLOOD
from angioflow.records.errors import BadInputError
from angioflow.records.runs import InboxName
from angioflow.store.locations import open_store
from angioflow.store.s3 import S3Store
from angioflow.store.workspace import Workspace

_VARIABLES = {
    "workspace": "ANGIOFLOW_WORKSPACE",
    "studies": "ANGIOFLOW_INBOX",
    "scans": "ANGIOFLOW_SCANS",
    "lsa_training": "ANGIOFLOW_LSA_TRAINING",
    "lsa_scans": "ANGIOFLOW_LSA_SCANS",
    "private": "ANGIOFLOW_PRIVATE",
}


@dataclass(frozen=True)
class Site:
    workspace: Workspace
    inboxes: dict[InboxName, S3Store]
    """Without a black-blood inbox whose variable is not set."""
    private: Workspace
    """Holds what may name a patient: the table of ids, uploads in progress and refusals."""

    @classmethod
    def from_environment(cls) -> "Site":
        stores = {
            part: _store(variable)
            for part, variable in _VARIABLES.items()
            if part not in BLACK_BLOOD or os.environ.get(variable)
        }
        for inner, outer in permutations(stores, 2):
            if f"{stores[inner].locate('')}/".startswith(f"{stores[outer].locate('')}/"):
                cause = f"{_VARIABLES[inner]} lies within {_VARIABLES[outer]}. Keep them apart."
                raise BadInputError(cause, code="store")
        return cls(
            Workspace.open(stores["workspace"].locate("")),
            {inbox: stores[inbox] for inbox in get_args(InboxName) if inbox in stores},
            Workspace(stores["private"]),
        )

    def inbox(self, name: InboxName) -> S3Store:
        return self.inboxes.get(name) or _store(_VARIABLES[name])


def move_to_self_test() -> S3Store:
    """Point this process at a corner of the private prefix, so that no phantom joins real data."""
    root = _store(_VARIABLES["private"]).locate("self-test")
    os.environ.update({variable: f"{root}/{part}" for part, variable in _VARIABLES.items()})
    return S3Store(root)


def _store(variable: str) -> S3Store:
    store = open_store(os.environ.get(variable, ""))
    if not isinstance(store, S3Store):
        raise BadInputError(f"Set {variable} to s3://bucket/prefix.", code="store")
    return store
