"""Finding a Redis or Valkey server program, and installing one if the machine has none."""

import asyncio
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from tricklefit.errors import CannotStart

OLDEST_SUPPORTED = (7, 0)
LAST_REDIS_THAT_VALKEY_READS = (7, 2)
CONDA_PACKAGE = "redis-server >=8,<9"


@dataclass(frozen=True)
class Release:
    product: str
    version: tuple[int, int]

    @classmethod
    def parse(cls, text: str) -> "Release | None":
        """Reads both the output of `--version` and this class's own text."""
        found = re.match(r"(Redis|Valkey|Server)(?: server)? (?:v=)?(\d+)\.(\d+)", text)
        if not found:
            return None
        # Valkey 7.2 calls itself "Server".
        return cls("Redis" if found[1] == "Redis" else "Valkey", (int(found[2]), int(found[3])))

    def reads(self, writer: "Release") -> bool:
        if self.product == writer.product:
            return self.version >= writer.version
        return self.product == "Valkey" and writer.version <= LAST_REDIS_THAT_VALKEY_READS

    def __str__(self) -> str:
        return f"{self.product} {self.version[0]}.{self.version[1]}"


@dataclass(frozen=True)
class RedisBinary:
    path: Path
    release: Release


def find_redis(written_by: Release | None = None, say: Callable[[str], None] = print) -> RedisBinary:
    """The first server that is new enough, and that can read data `written_by` that release."""
    for path in _candidates(say):
        release = _release_of(path)
        if release and release.version >= OLDEST_SUPPORTED and (not written_by or release.reads(written_by)):
            return RedisBinary(path, release)
    if written_by:
        raise CannotStart(
            f"This data folder was written by {written_by}, and no server here can read it. "
            f"Put {written_by} or newer on PATH, or choose another --data-dir."
        )
    raise _nothing_to_run("conda-forge's build does not run on this machine")


def _candidates(say: Callable[[str], None]) -> Iterator[Path]:
    for name in ("redis-server", "valkey-server"):
        if found := shutil.which(name):
            yield Path(found).absolute()
    cache = Path(os.environ.get("TRICKLEFIT_CACHE_DIR") or user_cache_path("tricklefit")).absolute()
    prefix = cache / "redis"
    if not prefix.exists():
        say(f"No suitable Redis is on PATH. Installing conda-forge's build, once, into {prefix}")
        try:
            _install(prefix)
        except Exception as error:  # rattler's errors share no base class.
            raise _nothing_to_run(f"conda-forge's build could not be installed ({error})") from error
    yield prefix / "bin" / "redis-server"


def _release_of(path: Path) -> Release | None:
    try:
        return Release.parse(subprocess.run([path, "--version"], capture_output=True, text=True).stdout)
    except OSError:
        return None


def _install(prefix: Path) -> None:
    import rattler

    async def install_into(folder: Path) -> None:
        packages = await rattler.solve(
            ["conda-forge"], [CONDA_PACKAGE], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(packages, folder, alternative_target_prefix=prefix, show_progress=False)

    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(prefix.with_suffix(".lock")):
        if not prefix.exists():
            # The rename makes an interrupted install look like none at all.
            partial = prefix.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            asyncio.run(install_into(partial))
            partial.rename(prefix)


def _nothing_to_run(reason: str) -> CannotStart:
    return CannotStart(
        f"Tricklefit needs redis-server or valkey-server 7 or newer. None is on PATH, and {reason}.\n"
        "Install one (`sudo apt install redis-server`, `sudo dnf install valkey` or `brew install redis`), "
        "or pass --redis-url."
    )
