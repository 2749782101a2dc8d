"""The manual's `sh` and `python` blocks run, page by page. Commands that start servers are in `shell` blocks."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import clean_environment
from tests.support.system import System
from tricklefit import Client

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
STRICT_SHELL = 'set -euo pipefail\ncurl() { command curl -sS --noproxy "*" --fail-with-body "$@"; echo; }\n'


def blocks(page, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with System(tmp_path_factory.mktemp("docs")) as system:
        yield system.url


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "sh") or blocks(page, "python")],
    ids=lambda page: page.name,
)
def test_the_code_runs_and_prints_what_it_shows(page, url, tmp_path):
    with Client(url) as client:
        for model in list(client.models()):
            client.model(model.name).delete()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = clean_environment(url=url) | {"PATH": path, "XDG_STATE_HOME": str(tmp_path)}
    for command, code in (
        (["bash"], STRICT_SHELL + blocks(page, "sh")),
        ([sys.executable], blocks(page, "python")),
    ):
        here = code.replace("127.0.0.1:8000", url.removeprefix("http://"))
        done = subprocess.run([*command, "-c", here], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        for shown in re.findall(r"^# (\{.*\})$", code, re.MULTILINE):
            assert shown in done.stdout


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / link if link else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ], link
