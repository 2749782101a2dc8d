import re
import shlex

import pytest
from playwright.sync_api import expect

from tests.dashboard.tabs import NO_ANSWER, button, card, choose_file, traces
from tests.support.fake import Handle
from tests.support.nginx import Nginx
from tests.tables.bodies import workbook

NOTES = 'a 5"" pipe, and a line of words that goes on\n' * 200
CITIES = ["Oslo", "<i>Bergen</i>"]


def rents(rows=60, faulty=None):
    lines = [
        f"{row},{'big' if row == faulty else 20 + row},{CITIES[row % 2]},{500 + 7.5 * row}"
        for row in range(rows)
    ]
    return "\n".join(["id,area,<u>city</u>,rent", *lines, ""])


def learn(page):
    button(page, "Learn").click()
    expect(page.get_by_role("heading", name="has learned the file")).to_be_visible()


def test_a_dropped_file_is_learned_with_the_users_choices(visit, http, name):
    page = visit("file")
    page.get_by_text("Drop a CSV file here").wait_for()
    dropped = page.evaluate_handle(
        "([name, text]) => { const drop = new DataTransfer(); drop.items.add(new File([text], name)); return drop }",
        [f"{name}.csv", rents()],
    )
    page.dispatch_event(".drop", "drop", {"dataTransfer": dropped})
    expect(page.get_by_label("Type of id")).to_have_value("")
    expect(page.get_by_label("Type of <u>city</u>")).to_have_value("category")
    expect(page.get_by_label("It predicts")).to_have_value("regression")
    expect(page.get_by_text(CITIES[1])).to_be_visible()

    page.get_by_label("Type of area").select_option("category")
    page.get_by_label("Target").select_option("<u>city</u>")
    expect(page.get_by_label("It predicts")).to_have_value("binary")
    learn(page)

    expect(page.get_by_role("progressbar")).to_have_js_property("position", 1)
    assert traces(page, "Learning curve")[0]["x"][-1] == 60
    info = Handle(http, name).get()
    assert (info["learned"], info["features"]) == (60, {"area": "category", "rent": "number"})
    assert sorted(info["classes"]) == sorted(CITIES)


def test_choices_outlast_another_format_and_what_was_found_is_shown(visit, name):
    page = visit("file", refusals=[400, 422])
    choose_file(page, f"{name}.csv", rents())
    expect(page.get_by_text("order is tied to its labels")).to_be_visible()
    expect(page.get_by_label("Shuffle the rows")).to_be_checked()
    page.get_by_text("File format").click()
    separator = page.get_by_role("combobox", name="Separator")
    expect(separator.locator(":checked")).to_have_text("Comma (found)")

    def reread(label, value):
        with page.expect_response("**/inspect?*"):
            page.get_by_role("combobox", name=label).select_option(value)

    reread("Target", "area")
    expect(page.get_by_label("Type of rent")).to_be_visible()
    page.get_by_label("Shuffle the rows").uncheck()
    reread("Separator", ";")
    expect(page.get_by_label("Type of rent")).to_be_hidden()
    reread("Separator", ",")
    with page.expect_request("**/samples?*") as sent:
        learn(page)
    assert "target=area&shuffle=false" in sent.value.url


def test_a_fault_shows_its_line_and_can_be_left_out(visit, http, name):
    page = visit("file", refusals=[422])
    choose_file(page, f"{name}.csv", rents().replace("30,50,Oslo,", "30,50,Oslo,725,"))
    button(page, "Learn").click()
    expect(page.locator("main").get_by_role("alert")).to_contain_text(
        "Line 32: The table has 4 columns and this row 5"
    )
    assert http.get(f"/v1/models/{name}").status_code == 404

    page.get_by_label("Leave out rows with faults").check()
    learn(page)
    expect(page.get_by_role("table", name="Rows left out").get_by_role("cell")).to_contain_text(
        ["32", "needs quotes"]
    )
    assert Handle(http, name).get()["learned"] == 59


def test_a_file_that_is_mended_is_chosen_again_with_the_same_choices(visit, http, name, tmp_path):
    (path := tmp_path / f"{name}.csv").write_text(rents().replace("30,50,Oslo,", "30,50,Oslo,725,"))
    page = visit("file", refusals=[422])
    page.locator("input[type=file]").set_input_files(path)
    page.get_by_label("Type of area").select_option("category")
    button(page, "Learn").click()
    expect(page.locator("main").get_by_role("alert")).to_contain_text("Line 32")

    path.write_text(rents())
    button(page, "Learn").click()
    expect(page.locator("main").get_by_role("alert")).to_contain_text("The file has changed")
    assert http.get(f"/v1/models/{name}").status_code == 404
    with page.expect_file_chooser() as chooser:
        button(page, "Choose the mended file").click()
    with page.expect_response("**/inspect*"):
        chooser.value.set_files(path)
    with page.expect_request("**/samples?*shuffle=true*"):
        learn(page)
    info = Handle(http, name).get()
    assert (info["learned"], info["features"]["area"]) == (60, "category")


def test_a_cut_upload_neither_blocks_its_name_nor_is_learned_twice(visit, http, name):
    page = visit("file", refusals=[NO_ANSWER])
    choose_file(page, f"{name}.csv", rents())
    page.route(f"**/models/{name}**", lambda route: route.abort())
    page.route("**/samples?*", lambda route: route.abort())
    button(page, "Learn").click()
    expect(page.locator("main").get_by_role("alert")).to_contain_text("The upload was cut off")
    assert Handle(http, name).get()["accepted"] == 0

    def lose_the_reply(route):
        route.fetch()
        route.abort()

    page.unroute_all()
    page.route("**/samples?*", lose_the_reply)
    learn(page)
    assert Handle(http, name).get()["accepted"] == 60


def test_the_format_can_be_put_right(visit, http, name):
    page = visit("file", refusals=[400])
    choose_file(page, f"{name}.csv", rents(faulty=30).replace("Oslo", "Tromsø").encode("cp1252"))
    expect(page.locator("main").get_by_role("alert")).to_contain_text(re.compile("Line 2.*set “Encoding”"))
    page.get_by_label("Encoding").select_option("cp1252")
    expect(page.get_by_text("Tromsø")).to_be_visible()
    page.get_by_label("More values that mean missing").fill("-99,0, none")
    learn(page)
    info = Handle(http, name).get()
    assert (info["learned"], info["missing"]) == (60, ["big", "-99,0", "none"])


def test_a_workbook_without_a_header_is_learned_and_accounted_for(visit, http, name):
    page = visit("file")
    rows = [[row % 7 + 0.5, None if row == 5 else "ab"[row % 2]] for row in range(30)]
    choose_file(page, f"{name}.xlsx", workbook(Notes=[["none"]], Data=rows))
    expect(page.get_by_text("Sheet: Data. Other sheets: Notes. No header")).to_be_visible()
    learn(page)
    expect(page.get_by_text("Left out 1 row without a label.")).to_be_visible()
    assert Handle(http, name).get()["learned"] == 29


def test_a_taken_name_leaves_its_model_alone(visit, create, name):
    model = create()
    page = visit("file", refusals=[409])
    choose_file(page, f"{name}.csv", rents())
    button(page, "Learn").click()
    expect(page.locator("main").get_by_role("alert")).to_contain_text(name)
    assert model.get()["rule"] == "perceptron"


def test_a_file_past_the_body_limit_gets_a_command(visit, live_url, tmp_path):
    path = tmp_path / "it's large.csv"
    with path.open("w") as file:
        # The start that is inspected ends within a cell.
        file.write("area,notes,rent\n")
        file.writelines(f'{row % 9}.5,"{NOTES}",{row % 70}.5\n' for row in range(500))
        file.truncate(65 << 20)
    page = visit("file")
    page.locator("input[type=file]").set_input_files(path)
    page.get_by_label("Type of area").select_option("")

    expect(button(page, "Learn")).to_be_hidden()
    words = [
        "tricklefit",
        "learn",
        "it-s-large",
        path.name,
        "--target",
        "rent",
        "--ignore",
        "area",
        "--url",
        live_url,
    ]
    assert shlex.split(page.locator(".command code").inner_text()) == words
    expect(page.locator("main").get_by_role("alert")).to_have_count(0)


def test_a_proxy_that_refuses_a_file_is_named(visit, live_url, tmp_path):
    with Nginx(tmp_path, live_url) as nginx:
        page = visit("file", url=nginx.url, refusals=[413, NO_ANSWER])
        choose_file(page, "rents.csv", rents(50_000))
        expect(page.locator("main .notice")).to_contain_text("A proxy in front of the service refuses")
        expect(page.locator(".command")).to_contain_text(f"--target rent --url {nginx.url}")


def test_the_target_can_be_named_when_the_last_column_will_not_do(visit):
    page = visit("file", refusals=[422])
    rows = "".join(f"{['Oslo', 'Oslo.', 'Bergen'][row % 3]},{row}.5,\n" for row in range(30))
    choose_file(page, "rents.csv", f"city,rent,notes\n{rows}")
    expect(page.locator("main").get_by_role("alert")).to_contain_text("'notes' has no labels")
    page.get_by_label("Target").fill("rent")
    page.keyboard.press("Enter")
    expect(page.get_by_role("combobox", name="Target")).to_have_value("rent")
    expect(page.get_by_role("row").filter(has_text="city")).to_contain_text("count as different values")


def test_a_file_by_device_gets_time_and_per_and_a_forecast_can_be_tried(visit, http, name):
    rows = [
        f"{day} Mar 2024,{shop},{size + day / 100}"
        for shop, size in [("a", 5), ("b", 90)]
        for day in range(1, 31)
    ]
    page = visit("file")
    choose_file(page, f"{name}.csv", "\n".join(["day,shop,sales", *rows, ""]))
    expect(page.get_by_text("“day” says when each row happened")).to_be_visible()
    expect(page.get_by_text("Each “shop” has a series")).to_be_visible()
    with page.expect_request("**/samples?*") as sent:
        learn(page)
    assert "sort=true" in sent.value.url
    info = Handle(http, name).get()
    assert (info["time"], info["per"], info["learned"]) == ("day", "shop", 60)

    page.get_by_role("link", name="Open the model").click()
    keys = [scores["key"] for scores in Handle(http, name).get("metrics/keys")["keys"]]
    expect(card(page, "Worst keys").locator("bdi")).to_have_text(keys)
    page.get_by_label("Forecast for shop").fill("b")
    page.keyboard.press("Enter")
    expect(card(page, "Forecast").get_by_role("img", name=re.compile(r"the next is (8|9)\d"))).to_be_visible()
    low, high, past, ahead = traces(page, "Forecast")
    assert (past["y"][-1], ahead["x"][0]) == (pytest.approx(90.3), "2024-03-31T00:00:00.000")
    assert low["y"][0] < ahead["y"][0] < high["y"][0]

    page.get_by_label("day", exact=True).fill("2024-03-31T00:00")
    page.get_by_label("shop", exact=True).fill("b")
    button(page, "Predict").click()
    expect(page.locator(".verdict")).to_have_text(re.compile(r"^(8[5-9]|9[0-4])\b.*90% likely between"))
