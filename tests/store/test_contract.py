"""What every store promises, on a folder and on a real MinIO server with a private CA."""

import hashlib
import io
import random
import secrets
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from angioflow.records.errors import BadInputError, PassingFaultError
from angioflow.store.locations import open_store
from angioflow.store.s3 import connect
from angioflow.store.workspace import Workspace, sha256_of
from tests.servers import free_port, minio


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("minio"), tls=True):
        yield


@pytest.fixture
def s3(server):
    return open_store(f"s3://bucket/{secrets.token_hex(4)}/deep/")


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    return request.getfixturevalue("s3") if request.param == "s3" else open_store(tmp_path / "out")


def test_what_is_missing_is_none(store):
    assert store.read("a/b") is None
    assert store.size_bytes("a/b") is None
    assert store.children("a") == list(store.walk("a")) == []
    store.delete("a")


@pytest.mark.parametrize("key", ["a", "a/b/c.json", "é ü/a+b&c=%41#?.txt"])
def test_a_write_replaces(store, key):
    for data in (b"first", b"", b"\0\xff"):
        store.write(key, data)
        assert (store.read(key), store.size_bytes(key)) == (data, len(data))
    assert list(store.walk("")) == [key]


def test_a_prefix_ends_at_a_slash(store):
    for key in ("a/2/x", "a/1", "a/2/y/z", "ab/1", "a.json", "a/.hidden"):
        store.write(key, b"x")
    assert store.children("") == ["a", "a.json", "ab"]
    assert store.children("a") == ["1", "2"]
    assert sorted(store.walk("a")) == ["a/1", "a/2/x", "a/2/y/z"]
    assert store.size_bytes("a") is None
    store.delete("a/1")
    assert store.children("a") == ["2"]
    store.delete("a")
    assert sorted(store.walk("")) == ["a.json", "ab/1"]


@pytest.mark.parametrize("key", ["../outside", "/outside", "a/../../outside"])
def test_no_key_leads_outside(store, key):
    with pytest.raises(ValueError, match="outside"):
        store.write(key, b"x")


def test_listings_and_deletions_pass_the_first_page(store):
    names = [f"{number:04}" for number in range(1005)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: store.write(f"many/{name}", b""), names))
    assert store.children("many") == names
    assert len(list(store.walk("many"))) == len(names)
    store.delete("many")
    assert store.children("many") == []


def test_a_large_file_streams_both_ways(store):
    workspace, size = Workspace(store), 100 << 20
    with store.local_path("a/big.npy").open("wb") as file:
        for _ in range(size >> 20):
            file.write(random.Random(file.tell()).randbytes(1024) * 1024)
    tracemalloc.start()
    artifact = workspace.keep("a/big.npy")
    path = store.download("a/big.npy", artifact.sha256)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.7 * size
    assert artifact.size_bytes == size
    assert path.name == "big.npy"
    assert sha256_of(workspace.fetch(artifact)) == artifact.sha256


def test_downloads_at_once_are_whole_and_never_stale(store):
    def download(data):
        return store.download("file", hashlib.sha256(data).hexdigest())

    for data in (b"a" * 2_000_000, b"b" * 2_000_000):
        assert download(data) is None
        open_store(store.locate("")).write("file", data)
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(lambda d: download(d).read_bytes(), [data] * 4)) == {data}
    store.local_path("being written").write_bytes(b"x")
    store.release()
    assert download(data).read_bytes() == data
    assert store.upload("being written") == store.sha256("being written")


def test_of_many_writers_one_creates(store):
    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(lambda number: store.create("a/b", b"%d" % number), range(8)))
    assert won.count(True) == 1
    assert store.read("a/b") == b"%d" % won.index(True)
    assert [item.key for item in store.listing("")] == ["a/b"]


def test_a_copy_replaces_and_outlives_its_source(store):
    for key in ("a/1", "b/1", "b/2", "bc"):
        store.write(key, key.encode())
    store.copy("a/1", "b/1")
    store.delete_each(["a/1", "b/2", "never"])
    assert store.read("b/1") == b"a/1"
    assert [(item.key, item.size_bytes) for item in store.listing("b")] == [("b/1", 3), ("bc", 2)]


def test_a_changed_file_is_not_fetched(store):
    workspace = Workspace(store)
    store.local_path("table.csv").write_bytes(b"right")
    artifact = workspace.keep("table.csv")
    store.write("table.csv", b"wrong")
    with pytest.raises(PassingFaultError, match="damaged"):
        workspace.fetch(artifact)


def test_s3_checks_an_objects_digest(s3):
    name = s3.locate("a.gz").removeprefix("s3://bucket/")
    connect().put_object("bucket", name, io.BytesIO(b"rot"), 3, metadata={"sha256": "0" * 64})
    with pytest.raises(PassingFaultError, match="not what was stored"):
        s3.read("a.gz")
    assert s3.download("a.gz", "0" * 64) is None
    assert not s3.local_path("a.gz").exists()


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("AWS_CA_BUNDLE", "", "AWS_CA_BUNDLE"),
        ("AWS_SECRET_ACCESS_KEY", "wrong-password", "SignatureDoesNotMatch"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:{port}", "can't be reached"),
    ],
)
def test_a_fault_of_the_server_is_never_bad_input(server, monkeypatch, variable, value, words):
    monkeypatch.setenv(variable, value.format(port=free_port()))
    with pytest.raises(PassingFaultError, match=words):
        Workspace.open("s3://bucket/workspace")


def test_a_missing_bucket_is_no_empty_workspace(server):
    with pytest.raises(PassingFaultError, match="NoSuchBucket"):
        open_store("s3://other/workspace").read("workspace.json")


@pytest.mark.parametrize("location", ["gs://bucket/a", "s3://", "s3://B/a", "s3://bucket/a/../b"])
def test_bad_addresses_are_refused(location):
    with pytest.raises(BadInputError, match="s3://bucket/prefix"):
        open_store(location)


def test_there_is_no_default_server(monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL", raising=False)
    with pytest.raises(BadInputError, match="AWS_ENDPOINT_URL"):
        open_store("s3://bucket/a")
