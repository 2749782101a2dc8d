"""TLS and passwords, on each topology."""

from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import pytest
import trustme

from tests.support.main_job import teach_and
from tests.support.processes import Worker
from tests.support.redis_servers import RedisCluster, RedisServer
from tests.support.sentinel import SentinelGroup
from tests.support.system import System

PASSWORD = "p@ss/word:,?#"


def server_tls(folder: Path) -> dict[str, object]:
    """Settings for a server that also demands a certificate of its clients."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "own.pem")
    own = folder / "own.pem"
    return {"tls_cert_file": own, "tls_key_file": own, "tls_ca_cert_file": folder / "ca.pem"}


@pytest.mark.parametrize(
    "topology",
    [RedisServer, *(pytest.param(one, marks=pytest.mark.slow) for one in (RedisCluster, SentinelGroup))],
)
def test_the_main_job_over_tls_with_a_password(tmp_path, topology):
    options = (
        f"ssl_ca_certs={quote(str(tmp_path / 'ca.pem'))}&ssl_certfile={quote(str(tmp_path / 'own.pem'))}"
    )
    if topology is SentinelGroup:
        redis = SentinelGroup(tmp_path, server_tls(tmp_path))
        url = f"{redis.url}&{options}"
    else:
        redis = topology(tmp_path, tls=server_tls(tmp_path), requirepass=PASSWORD)
        url = redis.url.replace("//", f"//:{quote(PASSWORD, safe='')}@") + f"?{options}"
    with System(tmp_path, redis=redis, redis_url=url) as system:
        teach_and(system.url)


def test_a_certificate_that_is_not_trusted_is_refused(tmp_path):
    with (
        RedisServer(tmp_path, server_tls(tmp_path)) as redis,
        closing(Worker(redis.url, tmp_path / "worker.log")) as worker,
    ):
        assert worker.start().wait_exit() == 1
    assert "certificate verify failed" in worker.log
