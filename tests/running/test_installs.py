"""Each way of installing runs the main job, away from the checkout."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.main_job import teach_and
from tests.support.processes import HttpServer
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]


def run(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True)


def run_main_job(command: list[object], folder: Path) -> None:
    server = HttpServer([], folder / "elsewhere" / "up.log", data_dir=folder / "data")
    server.command = list(map(str, command))
    with closing(server):
        # A first start compiles, which a busy machine can stretch to minutes.
        server.start()
        wait_until(lambda: server.is_ready() or not server.running, "it is ready", seconds=900)
        server.wait_for_workers(1)
        teach_and(server.url)
        assert server.stop() == 0


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy(tmp_path, source):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    pip = tmp_path / "venv/bin/pip"
    target = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(pip, "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        [target] = tmp_path.glob("*.whl")
    run(pip, "install", "--quiet", target)
    run_main_job([tmp_path / "venv/bin/tricklefit", "up"], tmp_path)


def test_a_fresh_clone(tmp_path):
    run("git", "clone", "--quiet", ROOT, tmp_path / "a clone")
    run(tmp_path / "a clone/scripts/setup")
    run_main_job([tmp_path / "a clone/scripts/start"], tmp_path)
