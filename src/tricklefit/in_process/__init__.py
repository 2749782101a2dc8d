"""A model in the user's own process. The client's code shapes each call, and a `Host` answers it."""

from tricklefit.in_process.handle import LocalModel, import_local, local

__all__ = ["LocalModel", "import_local", "local"]
