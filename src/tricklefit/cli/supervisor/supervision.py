"""Start the processes in order, keep them running, and stop them in reverse."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from platformdirs import user_data_path
from pydantic import SecretStr

from tricklefit.cli.supervisor.address import Address
from tricklefit.cli.supervisor.child import Child, say
from tricklefit.cli.supervisor.guarded_process import TRICKLEFIT
from tricklefit.cli.supervisor.private_redis import private_redis
from tricklefit.cli.supervisor.redis_log import diagnosis
from tricklefit.errors import CannotStart
from tricklefit.settings import Settings
from tricklefit_service.http.access import check_exposure

POLL_SECONDS = 0.05
_PROGRESS_STEPS = 5


def run_system(settings: Settings, data_dir: Path | None, redis_memory: str | None, workers: int) -> None:
    """Returns once a signal has stopped everything."""
    check_exposure(settings)
    # The children's routine messages would bury the few lines that matter here.
    chosen = {"log_level": "WARNING"} | settings.model_dump(exclude_unset=True)
    _interrupt_on_signals()
    try:
        with ExitStack() as stack:
            children: list[Child] = []
            address = Address.claim(settings.host, settings.port)
            if "redis_url" in chosen:
                say("Data   in the Redis given by --redis-url")
            else:
                folder = (data_dir or user_data_path("tricklefit")).expanduser().resolve()
                redis = stack.enter_context(private_redis(folder, redis_memory, say))
                say(f"Data   {folder}\nRedis  {redis.release}, private, at {redis.socket_path}")
                diagnose = partial(diagnosis, redis.folder)
                children.append(
                    Child("redis", redis.command, pass_fds=[redis.lock_fd], quiet=True, diagnose=diagnose)
                )
                stack.callback(_stop, children[:1])
                _wait_for(redis.answers, children)
                chosen["redis_url"] = redis.url

            env = _environment(chosen | {"port": address.port})
            servers: list[Child] = []
            stack.callback(_stop, servers)
            servers.append(Child("api", [*TRICKLEFIT, "api"], env=env))
            for number in range(1, workers + 1):
                servers.append(Child(f"worker {number}", [*TRICKLEFIT, "worker"], env=env))
            children += servers
            _wait_for(lambda: address.is_ready(workers), children)
            say(f"Ready  {address.url}  (dashboard; the API reference is at /docs)\nCtrl-C stops it.")
            progress = _compiling_progress(address)
            while True:
                next(progress, None)
                time.sleep(POLL_SECONDS * 4)
                for child in children:
                    child.keep_running()
    except KeyboardInterrupt:
        say("Stopped.")


def _compiling_progress(address: Address) -> Iterator[None]:
    """Each step takes one look, and says how far a first start has got."""
    told = -1
    while not (state := address.readiness()).get("compiled"):
        if (share := state.get("compiled_share")) is not None and (
            step := int(share * _PROGRESS_STEPS)
        ) > told:
            aside = " This is done once, and a model that you use meanwhile goes first." if told < 0 else ""
            say(f"Compiling the learning rules: {share:.0%}.{aside}")
            told = step
        yield
    if told >= 0:
        say("All rules are compiled.")


def _interrupt_on_signals() -> None:
    """The first signal starts an orderly stop. A second ends this process, and with it every child."""
    # Under nohup, SIGHUP stays ignored.
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:
        numbers.append(signal.SIGHUP)

    def interrupt(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        raise KeyboardInterrupt

    for number in numbers:
        signal.signal(number, interrupt)


def _environment(settings: dict[str, object]) -> dict[str, str]:
    """Settings travel in the environment because other users can read a command line."""
    env = dict(os.environ)
    for name, value in settings.items():
        text = value.get_secret_value() if isinstance(value, SecretStr) else str(value)
        env[f"TRICKLEFIT_{name.upper()}"] = text
    return env


def _wait_for(ready: Callable[[], bool], children: list[Child]) -> None:
    while not ready():
        for child in children:
            if not child.running:
                raise CannotStart(f"{child.name} could not start: it {child.cause_of_death()}.")
        time.sleep(POLL_SECONDS)


def _stop(children: list[Child]) -> None:
    for child in children:
        child.ask_to_stop()
    for child in children:
        child.wait_stopped()
