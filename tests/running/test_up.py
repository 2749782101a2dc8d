"""`tricklefit up`, as a user runs it."""

import signal
import socket
import stat
import subprocess
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

from tests.support.main_job import assert_goes_on_learning, assert_knows_and, teach_and
from tests.support.processes import HttpServer, clean_environment
from tests.support.redis_servers import RedisServer
from tests.support.waiting import wait_until
from tricklefit.cli import main
from tricklefit.cli.supervisor.address import Address
from tricklefit.cli.supervisor.guarded_process import TRICKLEFIT


class Up(HttpServer):
    def __init__(self, folder: Path, *arguments: str) -> None:
        super().__init__(["up", *arguments], folder / "up.log", lease_seconds=1)

    def is_ready(self) -> bool:
        return f"Ready  {self.url}" in self.log

    @property
    def descendants(self) -> list[psutil.Process]:
        return psutil.Process(self.pid).children(recursive=True)

    def child(self, word: str) -> psutil.Process:
        return next(child for child in psutil.Process(self.pid).children() if _runs(child, word))


def _runs(process: psutil.Process, word: str) -> bool:
    return process.cmdline()[-1:] == [word] or process.name().endswith(word)


def is_gone(process: psutil.Process) -> bool:
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def refusal(*arguments: object) -> str:
    command = [*TRICKLEFIT, "up", "--port", "0", *map(str, arguments)]
    done = subprocess.run(command, env=clean_environment(), capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert "Traceback" not in done.stdout + done.stderr
    return done.stdout + done.stderr


def test_a_model_outlives_every_way_of_ending_and_damage_is_named(tmp_path):
    data = tmp_path / "my data"
    with Up(tmp_path, "--data-dir", str(data)) as up:
        teach_and(up.url)
        assert str(data) in up.log
        assert stat.S_IMODE((data / "redis").stat().st_mode) == 0o700
        assert not up.child("-server").net_connections("inet")

        started = up.descendants
        up.send(signal.SIGKILL)
        wait_until(lambda: all(map(is_gone, started)), "the children follow their parent")

        [log] = data.glob("redis/appendonlydir/*.incr.aof")
        whole = log.read_bytes()
        for damaged in (whole + bytes(4096) + whole, whole + b"garbage\r\n"):
            log.write_bytes(damaged)
            assert f"log in {log.parent} is damaged" in refusal("--data-dir", data)
            assert log.read_bytes() == damaged

        # What a power cut leaves.
        log.write_bytes(whole + b"*3\r\n$3\r\nSE" + bytes(3 << 20))
        up.restart()
        assert "Dropped 3,145,728 zeros" in up.log
        assert_knows_and(up.url)

        for child in [up.child(word) for word in ("-server", "worker", "api")]:
            child.kill()
        assert_goes_on_learning(up.url, position=8)
        assert up.log.count("was ended by SIGKILL; starting it again") == 3

        assert "Another Tricklefit is using" in refusal("--data-dir", data)

        started = up.descendants
        up.send(signal.SIGINT)
        assert up.wait_exit() == 0
        assert all(map(is_gone, started))
        assert up.log.endswith("Stopped.\n")
        assert "{" not in up.log


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_named(tmp_path):
    log = tmp_path / "data/redis/appendonlydir"
    log.mkdir(parents=True)
    (log / "appendonly.aof.manifest").write_text("file appendonly.aof.1.incr.aof seq 1 type i\n")
    (log / "appendonly.aof.1.incr.aof").symlink_to("/dev/full")
    # Redis ends at its first write, which may come before or after `up` is ready.
    with closing(Up(tmp_path, "--data-dir", str(tmp_path / "data")).start()) as up:
        wait_until(lambda: f"The disk that holds {log.parent} is full" in up.log, "the disk is named")


def test_secrets_stay_out_of_output_and_command_lines(tmp_path):
    with RedisServer(tmp_path / "redis", requirepass="redis-secret") as redis:
        url = f"redis://:redis-secret@127.0.0.1:{redis.port}"
        with Up(
            tmp_path, "--redis-url", url, "--api-key", "admin-secret-0123456789", "--log-level", "debug"
        ) as up:
            teach_and(up.url, headers={"Authorization": "Bearer admin-secret-0123456789"})
            words = [
                word for process in [psutil.Process(up.pid), *up.descendants] for word in process.cmdline()
            ]
            assert up.stop() == 0
    assert "-secret" not in " ".join(words) + up.log


def test_a_taken_port_is_refused_before_anything_starts(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        assert f"Port {port} is taken" in refusal("--data-dir", tmp_path / "data", "--port", port)
    assert not (tmp_path / "data").exists()


def test_a_redis_that_cannot_start_says_why(tmp_path):
    assert "maxmemory" in refusal("--data-dir", tmp_path, "--redis-memory", "lots")


def test_an_open_service_beyond_loopback_is_refused_before_anything_listens(tmp_path, monkeypatch):
    monkeypatch.setattr(Address, "claim", lambda *_: pytest.fail("it was about to listen"))
    result = CliRunner().invoke(main, ["up", "--host", "0.0.0.0", "--data-dir", str(tmp_path)])
    assert result.exit_code == 1
    assert "TRICKLEFIT_API_KEY" in result.output
