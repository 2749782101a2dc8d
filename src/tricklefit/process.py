"""How a process is set up. A server logs one JSON object a line, on standard error."""

import gc
import json
import logging
import signal
import sys
from datetime import UTC, datetime

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
        }
        line |= {name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS}
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def settle_memory() -> None:
    """At the start, and again once the kernels are loaded: walking numba's objects would stall every request."""
    gc.freeze()
    gc.set_threshold(20_000)
    # Once glibc has freed a block of this size, it reuses smaller ones instead of mapping fresh pages for each.
    bytes(24 << 20)


def prepare_process(log_level: str) -> None:
    # The event loop must get its turn quickly while a thread runs Python.
    sys.setswitchinterval(0.001)
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for package in ("tricklefit", "tricklefit_service", "tricklefit_worker", "uvicorn"):
        logging.getLogger(package).setLevel(log_level.upper())
    logging.captureWarnings(True)
