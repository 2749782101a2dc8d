"""The `tricklefit` program."""

import sys

from tricklefit.cli import main


class _KeepOut:
    """pyarrow and numba import these wherever they are installed, which would cost time and memory for nothing."""

    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> None:
        if name in ("pandas", "scipy"):
            raise ModuleNotFoundError(name=name)


sys.meta_path.insert(0, _KeepOut())

if __name__ == "__main__":
    main(prog_name="tricklefit")
