"""The backup and restore of docs/operations.md."""

import shutil
import subprocess
from pathlib import Path

from tests.support.main_job import AND, assert_goes_on_learning, assert_knows_and, connect, expect, teach_and
from tests.support.redis_servers import RedisServer, redis_program
from tests.support.system import System


def test_a_backup_of_a_running_system_brings_back_models_queues_and_keys(tmp_path):
    backup, key = tmp_path / "backup.rdb", {"Idempotency-Key": "up-to-8"}
    with System(tmp_path / "old", redis=RedisServer(tmp_path / "old")) as old, connect(old.url) as http:
        teach_and(old.url)
        snapshot = expect(201, http.post("/v1/models/and/snapshots"))
        expect(200, http.post("/v1/models/and/pause"))
        expect(202, http.post("/v1/models/and/samples", json=AND, headers=key))
        cli = Path(redis_program()).with_name(Path(redis_program()).name.replace("server", "cli"))
        subprocess.run([cli, "-p", str(old.redis.port), "--rdb", backup], check=True, capture_output=True)
        expect(202, http.post("/v1/models/and/samples", json=AND))

    (tmp_path / "new").mkdir()
    shutil.copy(backup, tmp_path / "new/appendonly.aof")
    with System(tmp_path / "new", redis=RedisServer(tmp_path / "new")) as new, connect(new.url) as http:
        assert_knows_and(new.url)
        assert snapshot in expect(200, http.get("/v1/models/and/snapshots"))["snapshots"]
        assert expect(200, http.post("/v1/models/and/resume"))["accepted"] == 8
        assert_goes_on_learning(new.url, position=8)

        # The restored server must be as durable as the first.
        assert_goes_on_learning(new.url, position=12)
        new.redis.restart()
        assert_goes_on_learning(new.url, position=16)
