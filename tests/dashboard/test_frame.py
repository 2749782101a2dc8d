"""What holds in every view: the keyboard, a phone's width and the theme."""

from playwright.sync_api import expect

from tests.dashboard.tabs import button, card, choose_file, tab_to, traces
from tests.support.main_job import AND

LONG = "a_name_that_goes_on_" * 6


def test_the_keyboard_is_enough(visit, create, name):
    create().learn(AND)
    page = visit()
    keyboard = page.keyboard

    def press(target, *keys):
        tab_to(page, target)
        for key in keys:
            keyboard.press(key)

    press(page.get_by_label("Search models"), *name)
    expect(page.get_by_text("1 match")).to_be_visible()
    press(page.get_by_role("link", name=name), "Enter")
    press(button(page, "Delete"), "Enter")
    expect(button(page, "Cancel")).to_be_focused()
    keyboard.press("Escape")
    expect(button(page, "Delete")).to_be_focused()
    press(page.get_by_label("x1"), "1", "Tab", "1", "Enter")
    expect(page.locator(".verdict")).to_have_text("1")

    press(page.get_by_role("link", name="Playground"), "Enter")
    press(page.get_by_role("radio", name="AND"), "ArrowLeft")
    press(page.get_by_role("application"), "Shift+ArrowRight", "ArrowDown", "Enter")
    expect(page.locator(".classroom .opens").first.locator("td")).to_contain_text(["0.5", "\u22120.1"])

    press(page.get_by_role("link", name="From a file"), "Enter")
    with page.expect_file_chooser():
        press(page.locator("input[type=file]"), "Space")


def test_nothing_is_wider_than_a_phone_or_cut_off(visit, create, name):
    model = create(LONG[:60], task="multiclass", features={LONG: "category"})
    model.learn([{"x": [LONG + label], "y": LONG + label} for label in "abcabc"])
    page = visit(viewport={"width": 360, "height": 700})

    def assert_fits():
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.locator(".scroll").evaluate_all(
            "all => all.every(one => one.scrollWidth <= one.clientWidth)"
        )

    page.get_by_label("Search models").fill(name)
    expect(page.get_by_text("1 match")).to_be_visible()
    assert_fits()
    page.get_by_role("link", name=name).click()
    button(page, "Predict").click()
    expect(page.locator(".verdict")).to_contain_text(LONG)
    expect(card(page, "Most important inputs")).to_contain_text(LONG)
    traces(page, "Confusion matrix")
    assert_fits()
    page.get_by_role("link", name="From a file").click()
    choose_file(page, f"{LONG}.csv", f"{LONG},y\n1,a\n2,b\n")
    expect(page.get_by_role("table")).to_be_visible()
    assert_fits()
    page.get_by_role("link", name="Playground").click()
    page.get_by_label("Three clusters").check()
    expect(page.get_by_text("Net C")).to_be_attached()
    button(page, "To the end").click()
    assert_fits()
    page.get_by_label("Rule").select_option("adaline")
    expect(page.get_by_text("Error", exact=True)).to_be_attached()
    button(page, "To the end").click()
    assert_fits()


def test_the_theme_follows_the_system_until_it_is_chosen(visit, create, name):
    create().learn(AND)
    page = visit(f"models/{name}", color_scheme="dark")
    root, line = page.locator("html"), card(page, "Learning curve").locator(".point").first
    expect(root).to_have_css("color-scheme", "dark")
    dark_fill = line.evaluate("line => line.style.fill")

    button(page, "Dark theme").click()
    expect(line).not_to_have_css("fill", dark_fill)
    page.get_by_role("link", name="From a file").click()
    page.reload()
    expect(root).to_have_css("color-scheme", "light")
