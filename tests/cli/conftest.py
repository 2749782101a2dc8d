import uuid

import pytest
from click.testing import CliRunner

from tricklefit.cli import journal, main


@pytest.fixture
def name():
    return f"cli-{uuid.uuid4().hex}"


@pytest.fixture
def model(client, name):
    return client.model(name)


@pytest.fixture
def run(live_url, tmp_path, monkeypatch):
    """Runs a command in an empty folder, and checks its exit code."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRICKLEFIT_URL", live_url)
    monkeypatch.setattr(journal, "user_state_path", lambda *_, **__: tmp_path)

    def invoke(*arguments, stdin=None, code=0):
        result = CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return invoke


@pytest.fixture
def learn(run):
    """`tricklefit learn` with `linear`, which treats a file as the default rule does and learns ten times as fast."""
    return lambda *arguments, **options: run("learn", *arguments, "--rule", "linear", **options)
