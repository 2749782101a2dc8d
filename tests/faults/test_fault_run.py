"""A short fault run, and proof that its check can fail."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.faults import mutant
from tests.faults.changes import Changer
from tests.faults.run import fault_run
from tests.faults.violation import Violation
from tests.support.redis_servers import RedisCluster, RedisServer, ReplicatedRedis, new_redis
from tricklefit.cli.supervisor.guarded_process import TRICKLEFIT
from tricklefit.store import scripts

FAILOVERS = ["failover from a dead primary", "failover from a live primary"]


def test_every_kind_of_fault_leaves_each_model_equal_to_its_replay(tmp_path):
    report = fault_run(tmp_path, new_redis(tmp_path / "redis"), seed=1)
    assert report.samples > report.damaged_samples > 0
    assert report.repeats.keys() == {"no reply", "429", "503"}
    assert len(report.late_labels) == 2 and report.changes > Changer.STEPS


def test_failovers_lose_nothing(tmp_path):
    only = [*FAILOVERS, "kill -9 of the replica", "kill -9 of Redis", "Redis out of memory"]
    assert fault_run(tmp_path, ReplicatedRedis(tmp_path / "redis"), seed=4, only=only).repeats["503"]


def test_the_check_fails_without_the_wait_for_a_replica(tmp_path):
    program = ["env", "TRICKLEFIT_WAIT_FOR_REPLICA=false", *TRICKLEFIT]
    with pytest.raises(Violation):
        fault_run(tmp_path, ReplicatedRedis(tmp_path / "redis"), seed=4, only=FAILOVERS[:1], program=program)


def test_a_cluster_loses_nothing_while_slots_move_and_shards_die(tmp_path):
    only = ["slot moved"] * 6 + ["kill -9 of Redis", "reply to an append lost"]
    assert fault_run(tmp_path, RedisCluster(tmp_path / "redis"), seed=2, only=only).faults["slot moved"] == 6


@pytest.mark.parametrize(
    ("script", "guard", "fault"),
    [
        (
            "commit",
            "get('owner') ~= token or get_number('cursor') ~= previous_cursor",
            "commit delayed past its lease",
        ),
        ("append", "first and string.match(first, '^%S*') ~= write.previous", "HTTP reply lost"),
    ],
    ids=["fencing", "deduplication"],
)
def test_the_check_fails_without(tmp_path, monkeypatch, script, guard, fault):
    lua = shutil.copytree(Path(scripts.__file__).parent / "lua", tmp_path / "lua")
    source = (lua / f"{script}.lua").read_text()
    assert guard in source
    (lua / f"{script}.lua").write_text(source.replace(guard, "false"))
    monkeypatch.setattr(scripts, "read_lua", mutant.reader_of(lua))
    program = [sys.executable, "-P", mutant.__file__, str(lua)]
    # Timing decides which request a fault meets, and one that carries no samples does no harm.
    with pytest.raises(Violation):
        fault_run(tmp_path, RedisServer(tmp_path / "redis"), seed=3, only=[fault] * 4, program=program)
