"""Replies that hospital archives give and Orthanc does not, from a scripted server."""

import json
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from pydicom import Dataset

from angioflow.imaging.dicomweb import MAX_RETRIES, connected, send
from angioflow.records.errors import BadInputError, PassingFaultError
from tests.dicom import classic

JSON = "application/dicom+json"
# Over a megabyte, which the client would by default send in chunks.
FILES = classic(np.zeros((2, 600, 600), np.int16))


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.server.bodies.append(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        status, headers, body = self.server.replies.pop(0)
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    do_GET = do_POST = answer  # noqa: N815


@pytest.fixture
def server(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.bodies, server.waits_s = f"http://127.0.0.1:{server.server_port}", [], []
        monkeypatch.setattr(time, "sleep", server.waits_s.append)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
    assert not server.replies


def receipt(status, stored, reason=None, content_type=JSON):
    answer = Dataset()
    answer.ReferencedSOPSequence, answer.FailedSOPSequence = [], []
    for number, file in enumerate(FILES):
        item = Dataset()
        item.ReferencedSOPInstanceUID = file.SOPInstanceUID
        if number >= stored:
            item.FailureReason = reason
        (answer.ReferencedSOPSequence if number < stored else answer.FailedSOPSequence).append(item)
    return status, {"Content-Type": content_type}, answer.to_json()


def matches(*files):
    found = [{"00080018": {"vr": "UI", "Value": [file.SOPInstanceUID]}} for file in files]
    return 200, {"Content-Type": f"{JSON}; charset=utf-8"}, json.dumps(found)


@pytest.mark.parametrize("suffix", ["", "; charset=utf-8", ';Charset="UTF-8"'])
def test_a_receipt_is_read_with_or_without_a_charset(server, suffix):
    server.replies = [receipt(200, 2, content_type=JSON + suffix)]
    send(server.url, FILES)
    assert len(server.bodies) == 1


@pytest.mark.parametrize("status", [429, 503])
def test_a_store_waits_as_told_and_sends_all_again(server, status):
    server.replies = [(status, {"Retry-After": "7"}, ""), receipt(200, 2)]
    send(server.url, FILES)
    assert server.waits_s == [7]
    assert len(server.bodies[0]) > 1e6
    assert server.bodies[1] == server.bodies[0]


def test_a_search_waits_until_the_date_given(server):
    date = formatdate(time.time() + 60, usegmt=True)
    server.replies = [(503, {"Retry-After": date}, ""), matches(FILES[0])]
    with connected(server.url) as client:
        assert len(client.search_for_studies()) == 1
    assert server.waits_s == [pytest.approx(55, abs=5)]


def test_a_server_that_stays_busy_is_a_passing_fault(server):
    server.replies = [(429, {}, "")] * (1 + MAX_RETRIES)
    with pytest.raises(PassingFaultError, match=r"busy \(429\)"):
        send(server.url, FILES)
    assert server.waits_s == [1, 2, 4]


def test_a_long_wait_is_left_to_the_user(server):
    server.replies = [(503, {"Retry-After": "3600"}, "")]
    with pytest.raises(PassingFaultError, match="again in 60 min") as raised:
        send(server.url, FILES)
    assert (server.waits_s, raised.value.source) == ([], server.url)


def test_files_that_the_server_already_has_count_as_stored(server):
    server.replies = [receipt(409, 0, 0xB00E), *map(matches, FILES)]
    send(server.url, FILES)
    assert len(server.bodies) == 3


@pytest.mark.parametrize(
    ("reply", "error", "cause"),
    [
        (receipt(409, 0, 0x0122), BadInputError, "2 of the 2 files: it does not take this SOP"),
        (receipt(202, 1, 0xC0FF), BadInputError, "1 of the 2 files: it cannot understand"),
        (receipt(409, 0, 0xA700), PassingFaultError, "out of resources"),
        ((409, {"Content-Type": "text/html"}, "<p>Conflict"), BadInputError, "gave no reason"),
        ((409, {"Content-Type": JSON}, "Conflict"), BadInputError, "gave no reason"),
        ((409, {}, "Conflict"), BadInputError, "gave no reason"),
    ],
)
def test_a_refused_store_gives_the_servers_reason(server, reply, error, cause):
    server.replies = [reply, (403, {}, ""), matches()][: 2 + (reply[0] == 409)]
    with pytest.raises(error, match=cause):
        send(server.url, FILES)
