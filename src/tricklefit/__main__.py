"""The `tricklefit` program."""

import atexit
import gc
import os
import sys

from tricklefit.cli import main
from tricklefit.process import settle_memory


class _KeepOut:
    """pyarrow and numba import these wherever they are installed, which would cost time and memory for nothing."""

    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> None:
        if name in ("pandas", "scipy"):
            raise ModuleNotFoundError(name=name)


sys.meta_path.insert(0, _KeepOut())
# Nothing here needs NumPy's threads, which would each spin for a tenth of a second after its import.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
settle_memory()
# Spares a last collection, which would walk all that was imported.
atexit.register(gc.freeze)

if __name__ == "__main__":
    main(prog_name="tricklefit")
