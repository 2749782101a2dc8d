import uuid

import pytest

from tricklefit import Client


@pytest.fixture
def client(live_url):
    with Client(live_url) as client:
        yield client


@pytest.fixture
def create(client):
    return lambda *features, **spec: client.create(f"client-{uuid.uuid4().hex}", *features, **spec)
