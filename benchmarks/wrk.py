"""HTTP load from wrk."""

import json
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

# NUMBER in the path or the body counts up from `first`, and round to it again after `cycle` requests.
# "RANDOM" and "COIN" in the body become a random number, and 0 or 1.
_SCRIPT = """
local file = io.open(os.getenv("BODY"))
local body, path = file:read("*a"), os.getenv("REQUEST_PATH")
local first, cycle, sent = tonumber(os.getenv("FIRST")), tonumber(os.getenv("CYCLE")), 0
wrk.method, wrk.body, wrk.headers["Content-Type"] = "POST", body, "application/json"
local random = body:find('"RANDOM"')
if random or (path .. body):find("NUMBER") then
  function request()
    local number = tostring(first + sent % cycle)
    sent = sent + 1
    local own = body:gsub("NUMBER", number)
    if random then own = own:gsub('"RANDOM"', math.random()):gsub('"COIN"', math.random(0, 1)) end
    return wrk.format(nil, (path:gsub("NUMBER", number)), nil, own)
  end
end
function done(summary, latency)
  io.write(string.format("RESULT %d %d %d", summary.requests - summary.errors.status, summary.duration,
    latency:percentile(99)))
end
"""


@dataclass
class Load:
    answered: int
    """With 2xx."""
    seconds: float
    p99_ms: float

    @property
    def rate(self) -> float:
        return self.answered / self.seconds


def load(
    url: str, path: str, body: object, connections: int, seconds: int = 4, first: int = 0, cycle: int = 2**40
) -> Load:
    with tempfile.TemporaryDirectory() as folder:
        script, body_file = Path(folder, "post.lua"), Path(folder, "body")
        script.write_text(_SCRIPT)
        body_file.write_text(json.dumps(body, separators=(",", ":")))
        variables = [f"BODY={body_file}", f"REQUEST_PATH={path}", f"FIRST={first}", f"CYCLE={cycle}"]
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s", "-s", script]
        done = subprocess.run(
            ["env", *variables, "wrk", *options, url + path], capture_output=True, text=True, check=True
        )
    answered, microseconds, p99 = map(int, re.search(r"RESULT (\d+) (\d+) (\d+)", done.stdout).groups())
    assert answered, done.stdout
    return Load(answered, microseconds / 1e6, p99 / 1000)
