import os
from contextlib import closing

import pytest

from tests.clusters.hosts import NAMES, Hosts
from tests.clusters.results import SmallJobs
from tests.clusters.s3 import S3


@pytest.fixture
def hosts(tmp_path):
    if os.geteuid() and not os.environ.get("CI"):
        pytest.skip("left out: only root can make hosts")
    with closing(Hosts(tmp_path / "hosts")) as made:
        yield made


@pytest.fixture
def host_s3(hosts, tmp_path):
    """Started when it is first used."""
    started = []

    def start():
        started.append(S3(tmp_path, hosts.pid_of(NAMES[0])))
        return started[0]

    yield start
    for server in started:
        server.close()


@pytest.fixture(scope="session")
def jobs(toy):
    return SmallJobs(toy)
