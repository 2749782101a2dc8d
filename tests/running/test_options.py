"""Settings as options and variables."""

import subprocess
import sys

import pytest
from click.testing import CliRunner

from tests.support.processes import clean_environment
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


def test_the_variables_that_kubernetes_sets_for_a_service_are_passed_over(served, monkeypatch):
    for service in ("TRICKLEFIT", "TRICKLEFIT_API", "TRICKLEFIT_REDIS", "TRICKLEFIT_WORKER"):
        link = "tcp://127.0.0.1:80"
        variables = {"PORT": link, "PORT_80_TCP": link, "SERVICE_HOST": "127.0.0.1", "SERVICE_PORT": "80"}
        for name, value in variables.items():
            monkeypatch.setenv(f"{service}_{name}", value)
    monkeypatch.setattr("tricklefit_worker.main.run", served.append)
    monkeypatch.setattr(
        "tricklefit.cli.supervisor.supervision.run_system", lambda given, *_: served.append(given)
    )
    for command in (["api"], ["worker"], ["up"], ["api", "--port", "2"]):
        assert CliRunner().invoke(main, command).exit_code == 0
    assert [settings.port for settings in served] == [8000, 8000, 8000, 2]
    assert CliRunner().invoke(main, ["api", "--port", link]).exit_code == 2


def test_the_client_and_the_data_commands_need_nothing_of_the_servers_or_of_unix(live_url, tmp_path):
    (tmp_path / "t.csv").write_text("p,y\n" + "".join(f"{row},{row}.5\n" for row in range(30)))
    program = """
import sys
sys.modules.update(dict.fromkeys("numba redis fastapi uvloop fcntl resource pwd grp termios".split()))
import numpy as np, tricklefit
from tricklefit.__main__ import main
for verb in ("learn", "predict", "evaluate"):
    main([verb, "portable", "t.csv"], standalone_mode=False)
print(tricklefit.Client().model("portable").learn({"p": np.arange(9), "y": np.arange(9)}).accepted, "rows")
import asyncio
sys.platform = "win32"
main(["up"])
"""
    env = clean_environment(url=live_url) | {"XDG_STATE_HOME": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.stdout.endswith("9 rows\n"), done.stderr
    assert done.stderr.endswith("on Windows, use WSL or Docker.\n")


def test_help_loads_nothing_heavy():
    program = (
        "import sys; from tricklefit.cli import main; main(['--help'], standalone_mode=False);"
        "heavy = 'httpx2 pydantic numpy pyarrow rich numba redis fastapi'.split();"
        "sys.exit(', '.join(sys.modules.keys() & heavy) or None)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
