import pytest

from relgate_worker import archives
from relgate_worker.sources import transfer
from relgate_worker.staging import Stager
from tests.support.web_server import serve


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(transfer, "RETRY_DELAYS_S", (0, 0))


@pytest.fixture
def site(tmp_path):
    with serve(tmp_path / "site") as site:
        yield site


@pytest.fixture
def stager(tmp_path):
    return Stager(tmp_path / "cache", None, max_bytes=10**9)


@pytest.fixture
def unpacked(monkeypatch):
    """The name of each archive, as it is unpacked."""
    names, unpack = [], archives.unpack

    def counting(archive, file_name, *args, **kwargs):
        names.append(file_name)
        return unpack(archive, file_name, *args, **kwargs)

    monkeypatch.setattr(archives, "unpack", counting)
    return names
