"""Talk to the DICOMweb server that the user names."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

import requests
from dicomweb_client.api import DICOMwebClient
from pydicom import Dataset
from requests.adapters import HTTPAdapter
from urllib3 import BaseHTTPResponse, Retry

from angioflow.records.errors import BadInputError, PassingFaultError

TOKEN_VARIABLE = "ANGIOFLOW_DICOMWEB_TOKEN"
MAX_RETRIES = 4
MAX_WAIT_S = 120
"""If a busy server asks for a longer wait, the command ends and says so."""
_TIMEOUT_S = 120
_BUSY = (408, 429, 502, 503, 504)
_CHARSET = re.compile(r"\s*;\s*charset\s*=[^;]*", re.IGNORECASE)
# By the high byte of the Failure Reason (DICOM PS3.18, annex I).
_NO_ROOM = 0xA7
_REASONS = {
    _NO_ROOM: "it is out of resources",
    0xA9: "the data do not match their SOP class",
    0xC0: "it cannot understand the file",
    0x0110: "it failed in processing",
    0x0111: "it already has a file with this UID",
    0x0122: "it does not take this SOP class, DICOM SEG",
    0x0124: "this user may not store files",
    0xC122: "it does not take the transfer syntax",
}


class _WhenBusy(Retry):
    """Waits as long as Retry-After says, or else twice as long each time."""

    def get_retry_after(self, response: BaseHTTPResponse) -> float | None:
        wait_s = super().get_retry_after(response)
        if wait_s and wait_s > MAX_WAIT_S:
            cause = f"The server is busy ({response.status}). Try again in {wait_s / 60:.0f} min."
            raise PassingFaultError(cause, code="dicomweb")
        return wait_s


class _Session(requests.Session):
    """Makes up for two gaps in dicomweb-client."""

    def __init__(self) -> None:
        super().__init__()
        # A store may be repeated too, since a file with the same UID replaces itself.
        retry = _WhenBusy(
            total=MAX_RETRIES,
            connect=0,
            read=False,
            status_forcelist=_BUSY,
            allowed_methods=None,
            backoff_factor=0.5,
            raise_on_status=False,
        )
        for scheme in ("http://", "https://"):
            self.mount(scheme, HTTPAdapter(max_retries=retry))

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        response = super().send(request, **options)
        # The client takes a reply for empty unless its content type is exactly the bare one.
        response.headers["Content-Type"] = _CHARSET.sub(
            "", response.headers.get("Content-Type", "")
        )
        # The client would raise before it has read why the files were not stored.
        if response.status_code == HTTPStatus.CONFLICT and request.method == "POST":
            response.status_code = HTTPStatus.ACCEPTED
        return response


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
        with _Session() as session:
            client = DICOMwebClient(
                url.rstrip("/"),
                session,
                headers={"Authorization": f"Bearer {token}"} if token else None,
                timeout=_TIMEOUT_S,
                # A body that is sent in chunks could not be sent again.
                chunk_size=1 << 40,
            )
            # Its own retries ignore Retry-After.
            client.set_http_retry_params(retry=False)
            yield client
    except PassingFaultError as error:
        error.source = error.source or url
        raise
    except requests.RequestException as error:
        status = error.response.status_code if error.response is not None else None
        if status is None or status >= 500 or status in _BUSY:
            state = "is busy" if status in (429, 503) else "did not answer"
            cause = f"The server {state} ({status or type(error).__name__}). Try again."
            raise PassingFaultError(cause, source=url, code="dicomweb") from error
        fix = f"Put a password in ~/.netrc, or a token in {TOKEN_VARIABLE}."
        fix = fix if status in (401, 403) else "Check the address."
        cause = f"The server answered {status}. {fix}"
        raise BadInputError(cause, source=url, code="dicomweb") from error


def send(url: str, datasets: Sequence[Dataset]) -> None:
    """Store the files. One that the server already has counts as stored."""
    with connected(url) as client:
        try:
            answer = client.store_instances(datasets)
        except (requests.JSONDecodeError, SyntaxError):
            answer = Dataset()
        stored, failed = (
            {item.get("ReferencedSOPInstanceUID"): item for item in answer.get(sequence) or []}
            for sequence in ("ReferencedSOPSequence", "FailedSOPSequence")
        )
        missing = [
            each.SOPInstanceUID
            for each in datasets
            if each.SOPInstanceUID not in stored and not _is_there(client, each)
        ]
    if not missing:
        return
    cause = f"The server did not store {len(missing)} of the {len(datasets)} files"
    if (code := failed.get(missing[0], Dataset()).get("FailureReason")) is None:
        raise BadInputError(f"{cause}, and gave no reason.", source=url, code="dicomweb")
    reason = _REASONS.get(code) or _REASONS.get(code >> 8, "see its log")
    error = PassingFaultError if code >> 8 == _NO_ROOM else BadInputError
    raise error(f"{cause}: {reason} (failure reason {code:04X}).", source=url, code="dicomweb")


def _is_there(client: DICOMwebClient, dataset: Dataset) -> bool:
    """Some servers refuse a duplicate with 409, each with a failure reason of its own."""
    uid = dataset.SOPInstanceUID
    try:
        found = client.search_for_instances(
            dataset.StudyInstanceUID,
            dataset.SeriesInstanceUID,
            search_filters={"SOPInstanceUID": uid},
        )
    except requests.RequestException:
        return False  # This user may only be allowed to store.
    return any(match.get("00080018", {}).get("Value") == [uid] for match in found)
