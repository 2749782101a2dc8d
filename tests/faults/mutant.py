"""`python mutant.py FOLDER ARGUMENTS...` is `tricklefit ARGUMENTS...` with the Lua scripts of that folder."""

import sys
from collections.abc import Callable
from pathlib import Path

from tricklefit.cli import main
from tricklefit.store import scripts


def reader_of(folder: Path) -> Callable[[str], str]:
    return lambda name: (folder / f"{name}.lua").read_text()


if __name__ == "__main__":
    scripts.read_lua = reader_of(Path(sys.argv[1]))
    main(sys.argv[2:])
