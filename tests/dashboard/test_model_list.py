import re

from playwright.sync_api import expect

from tests.dashboard.tabs import button
from tests.support.main_job import AND


def test_search_and_paging_and_the_way_back(visit, create, name):
    for number in range(27):
        create(f"-{number:02}")
    page = visit()
    links = page.get_by_role("table").get_by_role("link")

    page.get_by_label("Search models").fill(name.upper())
    expect(links).to_have_text([f"{name}-{number:02}" for number in range(25)])
    button(page, "Next").click()
    expect(links).to_have_text([f"{name}-25", f"{name}-26"])
    expect(page.locator("footer")).to_contain_text("27 of 27")
    expect(button(page, "Next")).to_be_disabled()
    page.reload()
    expect(links).to_have_count(2)
    button(page, "Previous").click()
    expect(links).to_have_count(25)

    links.last.scroll_into_view_if_needed()
    scrolled = page.evaluate("scrollY")
    links.last.click()
    page.locator(".back").click()
    expect(links.last).to_be_focused()
    assert page.evaluate("scrollY") == scrolled > 0

    page.get_by_label("Search models").fill("<b>nothing")
    expect(page.get_by_text("No model has “<b>nothing” in its name.")).to_be_visible()


def test_a_row_follows_its_model_and_keeps_the_focus(visit, create, name):
    model = create()
    model.ok("pause")
    assert model.post("samples", AND).status_code == 202
    page = visit()
    page.get_by_label("Search models").fill(name)
    row = page.get_by_role("row").filter(has_text=name)
    cells = row.get_by_role("cell")
    expect(cells).to_have_text(["perceptron binary", "0", "0", "4", re.compile(r"^\D$"), "Paused"])
    row.get_by_role("link").focus()

    model.ok("resume")
    expect(cells).to_have_text(["perceptron binary", "4", re.compile(r"[\d.]+"), "0", "25.0%", "Up to date"])
    expect(row.get_by_role("link")).to_be_focused()


def test_speed_comes_from_successive_counts(visit):
    speeds = visit().evaluate(
        """async (readings) => {
            const speedAt = (await import("./static/js/speedometer.js")).speedometer();
            return readings.map(([now, learned]) => speedAt(learned, now));
        }""",
        [[0, 100], [1000, 400], [2000, 500], [9000, 500], [10_000, 7], [10_500, 17]],
    )
    assert speeds == [None, 300, 200, 0, None, 20]
