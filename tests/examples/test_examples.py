"""The example runs as a user would run it. The guides are run by tests/docs."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_sensor_stream(live_url):
    command = [sys.executable, "-W", "error", str(EXAMPLES / "sensor_stream.py")]
    done = subprocess.run(
        command, env=os.environ | {"TRICKLEFIT_URL": live_url}, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert list(map(float, re.findall(r"\d+\.\d+", done.stdout))) == pytest.approx([50, 65], abs=1)
