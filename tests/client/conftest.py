import uuid

import pytest


@pytest.fixture
def create(client):
    return lambda *features, **spec: client.create(f"client-{uuid.uuid4().hex}", *features, **spec)
