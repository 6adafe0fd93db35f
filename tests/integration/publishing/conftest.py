import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from relgate.cli.client import Client
from relgate.cli.main import main
from tests.support.gatehouse import Gatehouse
from tests.support.outside import GITHUB_TOKEN, FakeGitHub, FakeReceiver
from tests.support.publishing import COMMIT, OTHER_COMMIT, PLAN, PlayedPublisher


@pytest.fixture
def house(tmp_path, request):
    """On SQLite, unless the test also takes `database_url`."""
    is_on_both = "database_url" in request.fixturenames
    database = request.getfixturevalue("database_url") if is_on_both else None
    with Gatehouse(tmp_path, database, allow_simulated=True, host_timeout_s=10**7) as made:
        made.plan(PLAN)
        made.host("a", "gfx942")
        yield made


@pytest.fixture
def github(house):
    with FakeGitHub(lambda: house.now, {"rocm/therock": [COMMIT, OTHER_COMMIT]}) as fake:
        yield fake
    assert fake.offences == []


@pytest.fixture
def poster(house, github):
    with closing(PlayedPublisher(house, github_token=GITHUB_TOKEN, github_api=github.url)) as made:
        yield made


@pytest.fixture
def receiver():
    with FakeReceiver() as fake:
        yield fake


@pytest.fixture
def cli(house, monkeypatch, capsys):
    """The command line in this process, talking to the house."""
    monkeypatch.setattr(Client, "connect", lambda url, token: Client(house.http))

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["relgate", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        out, err = capsys.readouterr()
        assert "Traceback" not in err, err
        return SimpleNamespace(code=ending.value.code or 0, out=out, err=err)

    return run
