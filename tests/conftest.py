from collections.abc import Iterator

import pytest

from tests.support.fake import Deployment, fake_deployment
from tests.support.redis_servers import new_redis
from tests.support.system import System
from tricklefit import Client


@pytest.fixture(scope="session")
def live_system(tmp_path_factory: pytest.TempPathFactory) -> Iterator[System]:
    """Shared by the whole run: give models names of their own, and kill nothing."""
    with System(tmp_path_factory.mktemp("live")) as system:
        yield system


@pytest.fixture(scope="session")
def live_url(live_system: System) -> str:
    """The base URL of a real API, with a real worker and Redis behind it."""
    return live_system.url


@pytest.fixture
def client(live_url: str) -> Iterator[Client]:
    with Client(live_url) as opened:
        yield opened


@pytest.fixture
def redis_url(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """A fresh, real Redis."""
    with new_redis(tmp_path_factory.mktemp("redis")) as server:
        yield server.url


@pytest.fixture
def app() -> Iterator[Deployment]:
    """The app and a worker in this process, on fakeredis."""
    with fake_deployment() as deployment:
        yield deployment
