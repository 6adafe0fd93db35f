import pytest

from relgate_worker.sources import transfer
from tests.support.web_server import serve


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(transfer, "RETRY_DELAYS_S", (0, 0))


@pytest.fixture
def site(tmp_path):
    with serve(tmp_path / "site") as site:
        yield site
