import pytest


@pytest.fixture
def output_in(docker_client):
    """What a script prints in an image. `containers.run` can lose a quick container's output."""

    def run(image, script):
        command = ["bash", "-eo", "pipefail", "-c", script]
        container = docker_client.containers.create(image, command, network_mode="none")
        try:
            container.start()
            assert container.wait()["StatusCode"] == 0, container.logs().decode()
            return container.logs(stderr=False).decode()
        finally:
            container.remove(force=True)

    return run
