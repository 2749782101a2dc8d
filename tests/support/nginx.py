"""A real nginx on loopback, with its defaults, in front of a service at a sub-path."""

import shutil
import socket
from contextlib import suppress
from pathlib import Path

from tests.support.processes import Server

# One process, with all its files in its folder, so that it needs no root and leaves nothing behind.
CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    log_format short '$status $request_uri';
    access_log access.log short;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port};
        {locations}
    }}
}}
"""
PLAIN = "location /tricklefit/ { proxy_pass http://127.0.0.1:8000/; }"


class Nginx(Server):
    """In `locations`, http://127.0.0.1:8000 stands for `upstream`."""

    def __init__(self, folder: Path, upstream: str, locations: str = PLAIN) -> None:
        program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
        assert program, "these tests need nginx: apt-get install nginx"
        super().__init__(
            [program, "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"], folder / "nginx.log"
        )
        self.folder, self.port = folder, self.reserve_port()
        self.origin = f"http://127.0.0.1:{self.port}"
        self.url = f"{self.origin}/tricklefit"
        folder.mkdir(parents=True, exist_ok=True)
        locations = locations.replace("http://127.0.0.1:8000", upstream)
        (folder / "nginx.conf").write_text(CONFIG.format(port=self.port, locations=locations))

    def is_ready(self) -> bool:
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False

    def refusals(self) -> int:
        return sum(line.startswith("413 ") for line in (self.folder / "access.log").read_text().splitlines())
