"""The address that the service listens on, as seen from this machine."""

import errno
import http.client
import json
import socket
from dataclasses import dataclass
from typing import Any

from tricklefit.errors import CannotStart

LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def claim(cls, host: str, port: int) -> "Address":
        """Checks that the port is free before anything starts, and turns port 0 into a real one."""
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            with socket.create_server((host, port), family=family) as probe:
                bound, port = probe.getsockname()[:2]
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise CannotStart(
                    f"Port {port} is taken. Stop what is using it, or choose another with --port."
                ) from None
            raise CannotStart(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
        return cls(LOOPBACK_OF.get(bound, bound), port)

    @property
    def url(self) -> str:
        return f"http://[{self.host}]:{self.port}" if ":" in self.host else f"http://{self.host}:{self.port}"

    def is_ready(self, workers: int) -> bool:
        state = self.readiness()
        return bool(state.get("ready") and state["workers"] >= workers)

    def readiness(self) -> dict[str, Any]:
        """Empty if the service does not answer."""
        connection = http.client.HTTPConnection(self.host, self.port, timeout=2)
        try:
            connection.request("GET", "/readyz")
            return dict(json.load(connection.getresponse()))
        except (OSError, ValueError, http.client.HTTPException):
            return {}
        finally:
            connection.close()
