"""The peers that speak HTTP, each on loopback with its best settings."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2

from tests.support.processes import Server

_ROOT = Path(__file__).parents[2]
# MLServer pins an old FastAPI, so it gets an environment of its own.
_MLSERVER = _ROOT / ".venv" / "mlserver"
_TRAIN = """
import sys, joblib, numpy
from sklearn.linear_model import Perceptron
x = numpy.random.default_rng(0).normal(size=(1000, 10))
joblib.dump(Perceptron().fit(x, (x.sum(axis=1) > 0).astype(int)), sys.argv[1])
"""


def _answers(url: str) -> bool:
    try:
        return httpx2.get(url, trust_env=False).status_code == 200
    except httpx2.TransportError:
        return False


@contextmanager
def _serving(server: Server, port: int, probe: str) -> Iterator[str]:
    with server:
        server.wait_for(lambda: _answers(f"http://127.0.0.1:{port}{probe}"), "it answers")
        yield f"http://127.0.0.1:{port}"


def asgi_app(name: str, folder: Path, http: str = "httptools"):
    """`name` is an app in river_app.py."""
    server = Server([], folder / f"{name}.log")
    port = server.reserve_port()
    options = f"--host 127.0.0.1 --port {port} --loop uvloop --http {http} --lifespan off --no-access-log"
    options += " --no-proxy-headers --no-server-header --no-date-header"
    app = f"benchmarks.peers.river_app:{name}"
    server.command = [sys.executable, "-m", "uvicorn", app, "--app-dir", str(_ROOT), *options.split()]
    return _serving(server, port, "/openapi.json")


def mlserver(folder: Path):
    """Serves a scikit-learn perceptron of 10 features as the model `m`."""
    python, home = _MLSERVER / "bin" / "python", folder / "mlserver"
    if not (_MLSERVER / "bin" / "mlserver").exists():
        subprocess.run([sys.executable, "-m", "venv", _MLSERVER], check=True)
        packages = ["mlserver==1.7.*", "mlserver-sklearn==1.7.*", "httptools"]
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
    home.mkdir(exist_ok=True)
    subprocess.run([python, "-c", _TRAIN, home / "model.joblib"], check=True)
    server = Server([str(_MLSERVER / "bin" / "mlserver"), "start", str(home)], home / "log")
    port = server.reserve_port()
    settings = {
        "host": "127.0.0.1",
        "http_port": port,
        "grpc_port": server.reserve_port(),
        "parallel_workers": 0,
    }
    settings |= {"metrics_endpoint": None, "gzip_enabled": False, "debug": False}
    model = {
        "name": "m",
        "implementation": "mlserver_sklearn.SKLearnModel",
        "parameters": {"uri": "model.joblib"},
    }
    (home / "settings.json").write_text(json.dumps(settings))
    (home / "model-settings.json").write_text(json.dumps(model))
    return _serving(server, port, "/v2/models/m/ready")


def mlserver_request(rows: list) -> dict:
    data = [value for row in rows for value in row]
    return {"inputs": [{"name": "x", "shape": [len(rows), len(rows[0])], "datatype": "FP64", "data": data}]}
