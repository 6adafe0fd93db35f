import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def docker_client():
    import docker

    try:
        client = docker.from_env(version="auto")
    except docker.errors.DockerException as error:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"Docker does not answer: {error}")
    yield client
    client.close()


@pytest.fixture(scope="session")
def samples():
    """The folder of public sample files, which are not part of this repository."""
    folder = Path(os.environ.get("RELGATE_SAMPLES") or Path(__file__).parents[2] / "shared")
    if not folder.is_dir():
        pytest.skip("the public samples are absent; set RELGATE_SAMPLES to their folder")
    return folder


@pytest.fixture(scope="session")
def postgres():
    from tests.support.postgres import Postgres

    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    """None is SQLite, in the data folder."""
    if request.param == "sqlite":
        yield None
        return
    postgres = request.getfixturevalue("postgres")
    url = postgres.new_database()
    yield url
    postgres.drop_database(url)


@pytest.fixture
def house(tmp_path):
    from tests.support.gatehouse import Gatehouse

    with Gatehouse(tmp_path) as made:
        yield made


@pytest.fixture
def fleet(tmp_path, docker_client):
    """With nothing started yet."""
    from tests.support.fleet import Fleet

    with Fleet(tmp_path, docker_client) as made:
        yield made
