import json
from pathlib import Path

from playwright.sync_api import expect

from tests.dashboard.tabs import button, card

TABLES = json.loads((Path(__file__).parents[1] / "service" / "textbook.json").read_text())


def finish(page, steps):
    """The count of steps tells that the trace for the latest settings has come."""
    expect(card(page, "Classroom table")).to_contain_text(f"Before the first of {steps} steps")
    button(page, "To the end").click()


def worked_rows(page):
    rows = page.locator(".classroom tbody tr").evaluate_all("rows => rows.map(row => row.innerText)")
    return [[float(cell.replace("\u2212", "-")) for cell in row.split("\t")[1:]] for row in rows[1:]]


def classroom_rows(gate):
    steps = TABLES[gate]["trace"]
    errors = [[at["target"] - at["output"]] if gate == "or" else [] for at in steps]
    return [
        [*at["x"], at["target"], at["net"], at["output"], *error, *at["weights"], at["bias"]]
        for at, error in zip(steps, errors, strict=True)
    ]


def misplaced_points(page):
    return page.locator(".plane").evaluate(
        """plane => [...plane.querySelectorAll(".point")].filter((point) => {
            const { e, f } = point.transform.baseVal[0].matrix;
            return !plane.querySelector(`.region.${point.classList[1]}`).isPointInFill(new DOMPoint(e, f));
        }).length"""
    )


def test_and_steps_and_plays_through_the_textbooks_table(visit):
    page = visit("playground")
    for _ in range(2):
        button(page, "Step").click()
    expect(card(page, "Classroom table")).to_contain_text("Epoch 1 of 2 · step 2 of 8")
    assert misplaced_points(page) == 1
    button(page, "Play").click()
    expect(page.get_by_text("Converged in 2 epochs")).to_be_visible()
    assert worked_rows(page) == classroom_rows("and")
    assert misplaced_points(page) == 0


def test_or_with_a_threshold_is_the_textbooks_table(visit):
    page = visit("playground")
    page.get_by_label("OR", exact=True).check()
    page.get_by_label("Rule").select_option("threshold_perceptron")
    page.get_by_label("Learn the bias").uncheck()
    page.get_by_role("textbox", name="Threshold").fill("0.5")
    finish(page, 24)
    assert worked_rows(page) == classroom_rows("or")
    assert misplaced_points(page) == 0

    # By hand a net of 0.1 + 0.1 + 0.1 is on this threshold, and does not fire.
    page.get_by_role("textbox", name="Threshold").fill("0,3")
    finish(page, 16)
    assert worked_rows(page)[-1][-3:] == [0.4, 0.4, 0]


def test_how_lessons_end(visit):
    page = visit("playground")
    page.get_by_label("Three clusters").check()
    finish(page, 72)
    expect(page.locator("main .badge.good")).to_have_text("Converged in 3 epochs")
    assert misplaced_points(page) == 0

    page.get_by_label("XOR").check()
    page.get_by_label("Rule").select_option("perceptron")
    finish(page, 80)
    expect(page.locator("main .badge.warn")).to_contain_text("Not converged after 20 epochs")

    page.get_by_label("Rule").select_option("adaline")
    page.get_by_label("Learning rate").fill("1")
    finish(page, 20)
    expect(page.locator("main .badge.warn")).to_have_text("Settled after 5 epochs, 2 points wrong")
    assert misplaced_points(page) == 2
    # The error and the rate follow the output.
    assert worked_rows(page)[0] == [1, 1, -1, 0, 1, -1, 0.333, -0.333, -0.333, -0.333]
    expect(page.get_by_text("was shortened")).to_be_visible()

    button(page, "Try a multilayer perceptron").click()
    expect(page.get_by_text("Log loss")).to_be_visible()
    button(page, "To the end").click()
    expect(page.locator("main .badge.good")).to_contain_text("Converged")
    assert misplaced_points(page) == 0


def test_own_points_are_kept_in_the_tab_and_not_in_the_service(visit):
    page = visit("playground", refusals=[422])
    page.get_by_label("Your own").check()
    page.get_by_label("Rule").select_option("adaline")
    writes = set()
    page.on("request", lambda request: request.method != "GET" and writes.add(request.url.split("?")[0]))
    ground = page.locator(".plane .ground").bounding_box()

    def click_at(right, down):
        page.mouse.click(ground["x"] + right * ground["width"], ground["y"] + down * ground["height"])

    click_at(0.25, 0.25)
    click_at(0.5, 0.1)
    click_at(0.5, 0.1)
    expect(card(page, "Classroom table")).to_contain_text("step 20 of 20")
    page.get_by_role("radio", name="1", exact=True).check()
    with page.expect_request("**/v1/fit?*") as asked:
        click_at(0.75, 0.5)
    assert asked.value.post_data_json["samples"] == {"x": [[-1, 1], [1, 0]], "y": [-1, 1]}
    expect(card(page, "Classroom table")).to_contain_text("step 40 of 40")
    assert misplaced_points(page) == 0

    page.get_by_role("link", name="Models").click()
    page.go_back()
    expect(card(page, "Classroom table")).to_contain_text("step 40 of 40")
    expect(page.locator(".plane .point")).to_have_count(2)

    page.get_by_label("Learning rate").fill("0")
    expect(card(page, "Classroom table").get_by_role("alert")).to_contain_text("learning_rate")
    assert writes == {page.url.replace("#/playground", "v1/fit")}
