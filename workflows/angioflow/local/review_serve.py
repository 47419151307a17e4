"""`angioflow review serve`: the review app, joined to the review commands."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from angioflow.catalog.index import StudySummary, summaries
from angioflow.local.review import Location, ReviewSession
from angioflow.local.review_editor import Editor
from angioflow.records.errors import BadInputError
from angioflow.review_app.access import Access, ProxyAccess, TokenAccess
from angioflow.review_app.server import run_server
from angioflow.store.workspace import Workspace

_LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class WorkspaceBackend:
    location: Location
    session: ReviewSession

    def summaries(self) -> Sequence[StudySummary]:
        return summaries(self.session.workspace)

    def source(self, study: str) -> str | None:
        return self.session.source(study)

    def open(self, study: str, author: str | None) -> Editor:
        # A session of its own, so that what it downloads from S3 is removed when it is closed.
        return Editor(ReviewSession(self.location, author or self.session.author), study)


def serve(
    workspace: Location,
    announce: Callable[[str], None] = print,
    *,
    port: int = 8642,
    author: str | None = None,
    open_studies: int = 2,
    proxy_url: str | None = None,
    author_header: str = "X-Forwarded-User",
    address: str = _LOOPBACK,
) -> None:
    """Serve until interrupted. `announce` is given the address once the server listens."""
    if not 0 <= port <= 65535 or open_studies < 1:
        raise BadInputError("Give a --port from 0 to 65535, and --open-studies of 1 or more.")
    if address != _LOOPBACK and not proxy_url:
        raise BadInputError(
            f"Without --proxy-url the app listens on {_LOOPBACK} alone, since it has no sign-in "
            "and no encryption of its own. To reach it from another machine, use an SSH tunnel."
        )
    if proxy_url:
        # A cluster starts the app at its installation, before any run has made the workspace.
        Workspace.open(workspace)
    session = ReviewSession(workspace, author)
    access: Access
    if proxy_url:
        access = ProxyAccess(proxy_url, os.environ.get("ANGIOFLOW_PROXY_SECRET", ""), author_header)
    else:
        access = TokenAccess()
    run_server(
        WorkspaceBackend(workspace, session), access, (address, port), open_studies, announce
    )
