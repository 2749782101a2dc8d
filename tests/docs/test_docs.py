"""The manual's `sh` and `python` blocks run, page by page. Commands that start servers are in `shell` blocks.

A page shows what they print in `text` blocks, or as a comment that holds a JSON object.
"""

import os
import re
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest

from tests.support.processes import clean_environment
from tests.support.system import System
from tricklefit import Client

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
STRICT_SHELL = 'set -euo pipefail\ncurl() { command curl -sS --noproxy "*" --fail-with-body "$@"; echo; }\n'
RUNNERS = {"sh": (["bash"], STRICT_SHELL), "python": ([sys.executable], "")}
NUMBER = re.compile(r"(\d+(?:,\d{3})*(?:\.\d+)?)")


def blocks(page, *languages):
    return re.findall(rf"^```({'|'.join(languages)})\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def words_and_numbers(line):
    parts = NUMBER.split(" ".join(line.split()))
    return parts[::2], [float(number.replace(",", "")) for number in parts[1::2]]


def is_shown_as(printed, shown):
    """Another CPU rounds in other ways, and a model's figures then drift apart a little."""
    (words, numbers), (shown_words, shown_numbers) = words_and_numbers(printed), words_and_numbers(shown)
    return words == shown_words and numbers == pytest.approx(shown_numbers, rel=0.05)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with System(tmp_path_factory.mktemp("docs")) as system:
        yield system.url


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, *RUNNERS)], ids=lambda page: page.name
)
def test_the_code_runs_and_prints_what_it_shows(page, url, tmp_path):
    with Client(url) as client:
        for model in list(client.models()):
            client.model(model.name).delete()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = clean_environment(url=url) | {"PATH": path, "XDG_STATE_HOME": str(tmp_path)}
    printed = ""
    for language, run in groupby(blocks(page, *RUNNERS), key=lambda block: block[0]):
        (command, preamble), code = RUNNERS[language], "".join(text for _, text in run)
        here = preamble + code.replace("127.0.0.1:8000", url.removeprefix("http://"))
        done = subprocess.run(
            [*command, "-c", here],
            cwd=tmp_path,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0, done.stdout
        for shown in re.findall(r"^# (\{.*\})$", code, re.MULTILINE):
            assert shown in done.stdout
        printed += done.stdout

    # Each search goes on from the last, so the lines must come in the page's order.
    lines = iter(printed.splitlines())
    for shown in "".join(text for _, text in blocks(page, "text")).splitlines():
        assert any(is_shown_as(line, shown) for line in lines), f"{shown!r} is not in:\n{printed}"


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
