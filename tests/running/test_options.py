"""Settings as options and variables."""

import subprocess
import sys

import pytest
from click.testing import CliRunner

from tricklefit.cli import main
from tricklefit.settings import Settings


@pytest.fixture
def served(monkeypatch) -> list[Settings]:
    calls = []
    monkeypatch.setattr("tricklefit_service.server.serve", calls.append)
    return calls


@pytest.mark.parametrize("command", ["up", "api", "worker"])
def test_every_setting_is_an_option(command):
    text = CliRunner().invoke(main, [command, "--help"]).output
    assert [name for name in Settings.model_fields if f"--{name.replace('_', '-')} " not in text] == []


def test_an_option_beats_a_variable_which_beats_the_default(served):
    variables = {"TRICKLEFIT_PORT": "1", "TRICKLEFIT_PROCESSES": "3", "TRICKLEFIT_ALLOW_OPEN": "true"}
    CliRunner().invoke(main, ["api", "--port", "2", "--no-allow-open"], env=variables, catch_exceptions=False)
    assert (served[0].port, served[0].processes, served[0].allow_open) == (2, 3, False)
    assert served[0].lease_seconds == Settings.model_fields["lease_seconds"].default


def test_a_wrong_value_names_its_option_and_variable(served):
    result = CliRunner().invoke(main, ["api"], env={"TRICKLEFIT_PORT": "eighty"})
    assert result.exit_code == 2
    assert "--port (TRICKLEFIT_PORT)" in result.output
    assert not served


def test_help_loads_nothing_heavy():
    program = (
        "import sys; from tricklefit.cli import main; main(['--help'], standalone_mode=False);"
        "sys.exit(', '.join({'pydantic', 'numpy', 'numba', 'redis', 'fastapi'} & set(sys.modules)) or None)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
