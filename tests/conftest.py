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
