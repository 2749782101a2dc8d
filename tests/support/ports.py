"""Loopback ports that stay free while their server restarts."""

import random
import socket

# Below the range that systems hand to outgoing connections.
CANDIDATES = range(12_000, 30_000)


class ReservedPort:
    """Holds the UDP port of the same number, which keeps test runs on one machine apart."""

    def __init__(self) -> None:
        for number in random.SystemRandom().sample(CANDIDATES, 200):
            self._claim = socket.socket(type=socket.SOCK_DGRAM)
            try:
                self._claim.bind(("127.0.0.1", number))
                socket.create_server(("127.0.0.1", number)).close()
            except OSError:
                self._claim.close()
            else:
                self.number = number
                return
        raise RuntimeError("found no free port")

    def close(self) -> None:
        self._claim.close()
