import asyncio

import pytest

from tricklefit.store.redis.connection import Connection


@pytest.fixture
def with_connection(redis_url):
    async def run(scenario):
        connection = Connection(redis_url)
        try:
            await connection.check()
            return await scenario(connection)
        finally:
            await connection.close()

    return lambda scenario: asyncio.run(run(scenario))
