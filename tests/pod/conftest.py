import secrets
import tempfile

import pytest

from angioflow.pod.site import Site
from tests.servers import minio


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("minio")):
        yield


@pytest.fixture
def site(server, monkeypatch, tmp_path):
    root = f"s3://bucket/{secrets.token_hex(4)}"
    for part in ("workspace", "inbox", "scans", "lsa_training", "lsa_scans", "private"):
        monkeypatch.setenv(f"ANGIOFLOW_{part.upper()}", f"{root}/{part}")
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return Site.from_environment()
