"""The Kubernetes manifests, checked without a cluster."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import platformdirs
import pytest
import yaml

from tests.support.main_job import connect, teach_and
from tests.support.system import System

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "deploy" / "kubernetes"


def pod_in(file: str) -> dict:
    return next(yaml.safe_load_all((FOLDER / file).read_text()))["spec"]["template"]["spec"]


def test_redis_starts_as_it_does_in_compose():
    compose = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["redis"]
    [redis] = pod_in("redis.yaml")["containers"]
    assert (redis["command"], redis["args"][:-1]) == (compose["entrypoint"], compose["command"][:-1])


def test_the_pods_copy_the_images_cache_as_its_user():
    pod, dockerfile = pod_in("pod.yaml"), (ROOT / "Dockerfile").read_text()
    source = pod["initContainers"][0]["command"][-2].removesuffix("/.")
    assert f"TRICKLEFIT_CACHE_DIR={source}\n" in dockerfile
    assert f"USER {pod['securityContext']['runAsUser']}\n" in dockerfile


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("kustomize"), reason="needs kustomize on PATH")
def test_the_built_pods_start_from_the_copied_kernels_and_pass_their_probes(live_url, tmp_path, monkeypatch):
    """`live_url` is there to fill the cache that stands for the image's."""
    built = yaml.safe_load_all(subprocess.check_output(["kustomize", "build", FOLDER]))
    pods = [one["spec"]["template"]["spec"] for one in built if one["kind"] == "Deployment"]
    [api], [worker] = (pod["containers"] for pod in pods)
    for pod in pods:
        for container in (*pod["initContainers"], *pod["containers"]):
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert {"name": "cache", "mountPath": "/cache"} in container["volumeMounts"]

    image_cache = os.environ.get("TRICKLEFIT_CACHE_DIR") or platformdirs.user_cache_path("tricklefit")
    (cache := tmp_path / "cache").mkdir()
    subprocess.run([*pods[0]["initContainers"][0]["command"][:-2], f"{image_cache}/.", cache], check=True)
    copied = {file: file.stat().st_mtime_ns for file in cache.rglob("*.nb?")}
    monkeypatch.setenv("TRICKLEFIT_CACHE_DIR", str(cache))
    with System(tmp_path, api_key="secret") as system, connect(system.url) as http:
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            assert http.get(api[probe]["httpGet"]["path"]).status_code == 200
        check = [sys.executable, "-m", *worker["readinessProbe"]["exec"]["command"]]
        subprocess.run(check, env=os.environ | {"TRICKLEFIT_REDIS_URL": system.redis_url}, check=True)
        teach_and(system.url, headers={"Authorization": "Bearer secret"})
    assert copied and {file: file.stat().st_mtime_ns for file in cache.rglob("*.nb?")} == copied
