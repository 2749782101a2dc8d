"""A browser tab that notes whatever goes wrong in it, and ways to find and do things on the page."""

import re

from playwright.sync_api import Browser, Locator, Page

from tests.support.waiting import PATIENCE_SECONDS, wait_until

NO_ANSWER = "net::ERR_"


class Tab:
    """`refusals` are the statuses, or `NO_ANSWER`, that the test provokes: Chromium logs each as an error."""

    def __init__(self, browser: Browser, url: str, refusals: tuple, context: dict) -> None:
        self._faults: list[str] = []
        self._expected = [re.compile(f"Failed to load resource: .*{refusal}") for refusal in refusals]
        self._url = url
        self.page = browser.new_context(**{"reduced_motion": "reduce"} | context).new_page()
        self.page.set_default_timeout(PATIENCE_SECONDS * 1000)
        self.page.on("pageerror", lambda error: self._faults.append(str(error)))
        self.page.on("console", self._hear)
        self.page.on("request", self._check_origin)

    def _hear(self, message) -> None:
        """A breach of the content security policy is logged as an error too."""
        if message.type == "error" and not any(known.match(message.text) for known in self._expected):
            self._faults.append(f"{message.text} ({message.location['url']})")

    def _check_origin(self, request) -> None:
        if not request.url.startswith((self._url, "data:", "blob:")):
            self._faults.append(f"asked for {request.url}")

    def close(self) -> list[str]:
        self.page.context.close()
        return self._faults


def button(within: Page | Locator, name: str) -> Locator:
    return within.get_by_role("button", name=name, exact=True)


def card(page: Page, title: str) -> Locator:
    return page.get_by_role("region", name=title, exact=True)


def stat(page: Page, title: str) -> Locator:
    return page.locator(".stat", has=page.get_by_text(title, exact=True)).locator("strong")


def traces(page: Page, title: str) -> list[dict]:
    """What the chart of a card holds, once it is drawn."""
    plot = card(page, title).locator(".js-plotly-plot")
    plot.locator(".main-svg").first.wait_for()
    return plot.evaluate("plot => plot.data")


def tooltip(chart: Locator, target: Locator) -> str:
    def hover() -> str:
        """Asked again if need be, since a redraw of the chart takes it away."""
        target.hover(force=True)
        return " ".join(chart.locator(".hovertext tspan.line").all_text_contents())

    return wait_until(hover, "a tooltip shows")


def confirm(page: Page, verb: str) -> None:
    button(page.get_by_role("dialog"), verb).click()


def look_now(page: Page) -> None:
    """Spares a test the wait for the page's next reads."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def choose_file(page: Page, name: str, content: str | bytes) -> None:
    buffer = content.encode() if isinstance(content, str) else content
    page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "text/csv", "buffer": buffer})


def tab_to(page: Page, target: Locator) -> None:
    target.wait_for()
    for _ in range(60):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {target}")
