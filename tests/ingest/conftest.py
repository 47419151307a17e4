import pytest

from angioflow.local.ingest import ingest


@pytest.fixture
def workspace(tmp_path):
    return tmp_path / "workspace"


@pytest.fixture
def taken(workspace):
    """Ingests sources that hold one good study, and returns it."""

    def take(*sources, **options):
        results, failures = ingest(sources, workspace, **options)
        assert [str(failure.error) for failure in failures] == []
        (result,) = results
        return result

    return take


@pytest.fixture
def refused(workspace):
    """Ingests a source that holds one bad study, and returns the message."""

    def refuse(source, **options):
        results, failures = ingest([source], workspace, **options)
        assert results == []
        assert not list(workspace.glob("studies/*/ingest/*.json"))
        (failure,) = failures
        return str(failure.error)

    return refuse
