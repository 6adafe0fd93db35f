"""What a job asks of Docker while its GPU is leased."""

import re


def test_a_job_makes_six_calls_to_docker_over_one_connection(start, proxy):
    docker = proxy.client()
    docker.ping()
    calls, connections = len(proxy.requests), proxy.connections
    assert start("true", host={"docker": docker}).outcome.state == "passed"
    assert [re.sub(r"relgate[^?]*?(?=/\w+$|\?)|\?.*", "", it) for it in proxy.requests[calls:]] == [
        "GET /images//json",
        "POST /containers/create",
        "POST /containers//start",
        "POST /containers//wait",
        "GET /containers//json",
        "DELETE /containers/",
    ]
    assert proxy.connections == connections
