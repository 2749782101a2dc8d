"""Vowpal Wabbit's daemon, fed through one pipelined connection.

The daemon listens on every interface, so it and its client run in a network namespace with only loopback.
"""

import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pyarrow as pa

from benchmarks import tables

_PORT = 26542


def lines_of(table: pa.Table) -> bytes:
    rows, labels = tables.rows_of(table), table["y"].to_pylist()
    joint = ":" if table.column_names[0].startswith("x") else "="
    return "".join(
        f"{2 * y - 1} | {' '.join(f'{column}{joint}{value}' for column, value in enumerate(row))}\n"
        for row, y in zip(rows, labels, strict=True)
    ).encode()


def rate(file: Path) -> float:
    inside = f'ip link set lo up && exec "$0" -m {__name__} "$1"'
    command = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "sh", "-c", inside]
    return float(subprocess.run([*command, sys.executable, file], stdout=subprocess.PIPE, check=True).stdout)


def _connect() -> socket.socket:
    for _ in range(600):
        try:
            return socket.create_connection(("127.0.0.1", _PORT))
        except ConnectionRefusedError:
            time.sleep(0.05)
    raise TimeoutError("the daemon did not start")


def _feed(lines: bytes) -> float:
    """The daemon ends with this process, which is the first of its namespace."""
    options = f"--daemon --foreground --port {_PORT} --passes 1 --num_children 1 --sgd -l 0.001 --quiet"
    subprocess.Popen([sys.executable, "-m", "vowpalwabbit", *options.split()], stdout=subprocess.DEVNULL)
    with _connect() as connection:
        count = waiting = lines.count(b"\n")
        started = time.perf_counter()
        threading.Thread(target=connection.sendall, args=[lines]).start()
        while waiting:
            answers = connection.recv(1 << 20)
            assert answers, "the daemon hung up"
            waiting -= answers.count(b"\n")
            # Waking this process for every answer would slow the daemon.
            time.sleep(0.002)
        return count / (time.perf_counter() - started)


if __name__ == "__main__":
    print(_feed(Path(sys.argv[1]).read_bytes()))
