"""The container files, checked without a container engine."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import pytest
import yaml
from redis import Redis

from tests.support.kafka import Broker
from tests.support.main_job import teach_and
from tests.support.ports import ReservedPort
from tests.support.processes import Server, clean_environment
from tests.support.redis_servers import RedisServer, redis_program
from tricklefit import Client
from tricklefit.cli.supervisor.private_redis import DURABLE_CONFIG, as_arguments

ROOT = Path(__file__).parents[2]
DOCKERFILE = [
    line.split(maxsplit=1) for line in (ROOT / "Dockerfile").read_text().splitlines() if line[:1].isupper()
]


def services(variables: Mapping[str, str] = {}, **replacements: str) -> dict:
    """The file with every other variable at its default."""
    text = (ROOT / "docker-compose.yml").read_text()
    text = re.sub(r"\$\{(\w+):-([^}]*)\}", lambda found: variables.get(found[1], found[2]), text)
    # The image's own entry point only drops root.
    text = text.replace("$$", "$").replace("docker-entrypoint.sh", "env")
    for old, new in replacements.items():
        text = text.replace(old, new)
    return yaml.safe_load(text)["services"]


def instructions(kind: str) -> list[str]:
    return [rest for word, rest in DOCKERFILE if word == kind]


def test_redis_is_as_durable_as_the_private_one():
    redis = services()["redis"]
    assert shlex.join(as_arguments(DURABLE_CONFIG)) in shlex.join(redis["command"])
    assert redis["volumes"] == ["redis-data:/data"]


@pytest.mark.parametrize("unwritten", [b"", bytes(5000), b"*3\r\n$3\r\nSE" + bytes(5000)])
def test_redis_starts_after_a_power_cut(tmp_path, unwritten):
    with RedisServer(tmp_path) as server, Redis.from_url(server.url) as client:
        client.set("kept", b"ends in zeros\n\0\0")
        server.kill()
        [log] = tmp_path.glob("appendonlydir/*.incr.aof")
        log.write_bytes(log.read_bytes() + unwritten)
        server.command[:0] = services()["redis"]["entrypoint"]
        server.restart()
        assert client.get("kept") == b"ends in zeros\n\0\0"


def test_only_the_api_is_published_and_only_on_loopback():
    published = {name: service["ports"] for name, service in services().items() if "ports" in service}
    assert published == {"api": ["127.0.0.1:8000:8000"]}


def test_the_image_holds_what_the_build_needs_and_drops_root():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = {Path(package).parts[0] for package in packages} | {
        "pyproject.toml",
        project["project"]["readme"],
    }
    copied = {source for line in instructions("COPY") for source in line.split()[:-1]}
    let_through = {line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line[0] == "!"}
    assert needed <= copied == let_through
    assert all((ROOT / source).exists() for source in copied)
    assert instructions("USER")[-1] not in ("0", "root")


def test_the_files_own_commands_bring_up_a_healthy_system(tmp_path):
    with ExitStack() as stack:
        redis_port, api_port = (stack.enter_context(closing(ReservedPort())).number for _ in range(2))
        # Only addresses differ from the containers: each has its own there, and here all share loopback.
        local = services(
            **{"redis:6379": f"127.0.0.1:{redis_port}", "8000": str(api_port), "0.0.0.0": "127.0.0.1"},
            **{"redis-cli": f"redis-cli -p {redis_port}"},
        )
        local["redis"]["command"] += ["--bind", "127.0.0.1", "--port", str(redis_port)]
        local["api"]["environment"]["TRICKLEFIT_PORT"] = str(api_port)
        path = os.pathsep.join(
            [*(str(Path(p).parent) for p in (sys.executable, redis_program())), os.defpath]
        )

        def environment(service: dict) -> dict[str, str]:
            own = {name: value or "" for name, value in service.get("environment", {}).items()}
            return clean_environment() | {"PATH": path} | own

        def is_healthy(service: dict) -> bool:
            kind, *command = service["healthcheck"]["test"]
            done = subprocess.run(
                command, shell=kind == "CMD-SHELL", env=environment(service), capture_output=True
            )
            return done.returncode == 0

        consumer = local.pop("consumer")
        running = {}
        for name, service in local.items():
            assert not is_healthy(service)
            entrypoint = (
                yaml.safe_load(instructions("ENTRYPOINT")[0]) if "build" in service else service["entrypoint"]
            )
            server = Server(
                [*entrypoint, *service["command"]], tmp_path / f"{name}.log", environment(service)
            )
            running[name] = stack.enter_context(server)
            server.wait_for(partial(is_healthy, service), "it is healthy")

        teach_and(f"http://127.0.0.1:{api_port}")
        teach_and(f"http://127.0.0.1:{api_port}", "from-a-neighbour", headers={"Host": "api:8000"})

        broker = stack.enter_context(Broker())
        broker.create("clicks")
        broker.produce("clicks", [b'{"x1": 1, "x2": 1, "clicked": 1}'])
        client = stack.enter_context(Client(f"http://127.0.0.1:{api_port}"))
        model = client.create("from-kafka", 2, rule="perceptron")
        variables = {"KAFKA_BROKERS": broker.address, "KAFKA_TOPIC": "clicks", "TRICKLEFIT_MODEL": model.name}
        assert consumer["profiles"] == ["kafka"]
        consumer = services(
            variables | {"TRICKLEFIT_TARGET": "clicked"}, **{"api:8000": f"127.0.0.1:{api_port}"}
        )["consumer"]
        server = Server([*entrypoint, *consumer["command"]], tmp_path / "consumer.log", environment(consumer))
        stack.enter_context(server).wait_for(lambda: model.info().learned, "the message is learned")
        assert server.stop() == 0
        assert running["worker"].stop() == 0


def test_the_images_compile_step_runs():
    command = next(line for line in instructions("RUN") if "compile_all" in line)
    assert subprocess.run([sys.executable, *shlex.split(command)[1:]]).returncode == 0
