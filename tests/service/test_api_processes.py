"""How `tricklefit api` ends, and what it does when one of its processes does."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import psutil
import pytest

from tests.support.processes import Api
from tests.support.waiting import wait_until

FAILING_COMPILER = """
import pathlib, time
from tricklefit.core.jit import compiled

def fail(*_, **__):
    while not pathlib.Path("fail").exists():
        time.sleep(0.05)
    raise RuntimeError("no room for the kernels")

compiled.Kernel.compile = fail
"""


class CompilingApi(Api):
    def is_ready(self):
        return "startup complete" in self.log


@pytest.mark.parametrize("processes", [1, 2])
def test_a_failed_compile_answers_those_who_wait_and_ends_the_command(redis_url, tmp_path, processes):
    (tmp_path / "sitecustomize.py").write_text(FAILING_COMPILER)
    api = CompilingApi(redis_url, tmp_path / "api.log", processes=processes)
    api.env["PYTHONPATH"] = os.pathsep.join([str(tmp_path), *filter(None, [api.env.get("PYTHONPATH")])])
    with api, httpx2.Client(base_url=api.url, timeout=60) as http, ThreadPoolExecutor() as threads:
        creation = threads.submit(
            http.post, "/v1/models", json={"name": "m", "rule": "adaline", "features": 1}
        )
        wait_until(lambda: http.get("/v1/models").json()["total"], "the request waits for the kernels")
        assert http.get("/readyz").status_code == 503
        (tmp_path / "fail").touch()
        reply = creation.result()
        assert (reply.status_code, reply.json()["code"]) == (503, "compile_failed")
        assert api.wait_exit() != 0
        assert "no room for the kernels" in api.log


def test_a_process_that_ends_is_replaced_with_a_warning_and_none_outlives_the_command(redis_url, tmp_path):
    with Api(redis_url, tmp_path / "api.log", processes=2, log_level="warning") as api:

        def serving():
            found = set()
            for child in psutil.Process(api.pid).children():
                # One that was killed can be reaped at any moment.
                with suppress(psutil.NoSuchProcess):
                    if child.status() != psutil.STATUS_ZOMBIE and "--multiprocessing-fork" in child.cmdline():
                        found.add(child)
            return found

        killed, other = serving()
        killed.kill()
        children = api.wait_for(lambda: len(now := serving() - {killed}) == 2 and now, "it is replaced")
        assert other in children
        assert api.log.count("is replaced") == 1 and '"exit_code": -9' in api.log
        assert api.stop() == 0
        assert not any(child.is_running() for child in children)
