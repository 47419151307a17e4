"""Talk to the DICOMweb server that the user names."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from urllib.parse import urlsplit

import requests
from dicomweb_client.api import DICOMwebClient
from pydicom import Dataset

from angioflow.records.errors import BadInputError, PassingFaultError

TOKEN_VARIABLE = "ANGIOFLOW_DICOMWEB_TOKEN"
_TIMEOUT_S = 120
_BUSY = (408, 429)


@contextmanager
def connected(url: str) -> Iterator[DICOMwebClient]:
    """A password comes from ~/.netrc, and a bearer token from the environment."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
        raise BadInputError(
            "A DICOMweb address starts with https:// or http:// and holds no password. "
            f"Put a password in ~/.netrc, or a token in {TOKEN_VARIABLE}.",
            source=url.rpartition("@")[2],
            code="dicomweb",
        )
    token = os.environ.get(TOKEN_VARIABLE)
    try:
        with requests.Session() as session:
            headers = {"Authorization": f"Bearer {token}"} if token else None
            client = DICOMwebClient(url.rstrip("/"), session, headers=headers, timeout=_TIMEOUT_S)
            client.set_http_retry_params(max_attempts=2)
            yield client
    except requests.RequestException as error:
        status = error.response.status_code if error.response is not None else None
        if status is None or status >= 500 or status in _BUSY:
            cause = f"The server did not answer ({status or type(error).__name__}). Try again."
            raise PassingFaultError(cause, source=url, code="dicomweb") from error
        fix = f"Put a password in ~/.netrc, or a token in {TOKEN_VARIABLE}."
        fix = fix if status in (401, 403) else "Check the address."
        cause = f"The server answered {status}. {fix}"
        raise BadInputError(cause, source=url, code="dicomweb") from error


def send(url: str, datasets: Sequence[Dataset]) -> None:
    with connected(url) as client:
        answer = client.store_instances(datasets)
    if len(answer.get("ReferencedSOPSequence", [])) < len(datasets):
        raise BadInputError(
            "The server did not store all that was sent.", source=url, code="dicomweb"
        )
