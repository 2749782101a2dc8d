import re

import numpy as np
from playwright.sync_api import expect

from tests.dashboard.tabs import button, card, look_now, stat, tooltip, traces

MARKUP = "<img src=x onerror=alert(1)>"


def test_a_classifier_shows_its_curve_marks_weights_and_matrix(visit, create, name):
    model = create(rule="logistic", features=["signal", "noise"], classes=["no", "yes"])
    x = np.random.default_rng(0).normal(size=(3000, 2))
    model.learn({"x": x.tolist(), "y": np.where(x[:, 0] > 0, "yes", "no").tolist()})
    model.post("snapshots")
    model.learn({"x": x.tolist(), "y": np.where(x[:, 0] < 0, "yes", "no").tolist()})
    report = model.get("metrics")
    assert report["drift"]

    page = visit(f"models/{name}")
    expect(stat(page, "Recent accuracy")).to_have_text(f"{report['metrics']['recent']['accuracy']:.1%}")
    expect(
        card(page, "Learning curve").get_by_role("img", name=re.compile(r"[1-9] snapshot"))
    ).to_be_visible()
    curve = {trace["name"]: trace for trace in traces(page, "Learning curve")}
    for title, field in {"Model": "model", "Majority class": "naive", "Last label": "last_label"}.items():
        assert curve[title]["y"][:-1] == [point[field] for point in report["history"][:-2]]
    assert curve["Drift"]["x"] == [event["samples"] for event in report["drift"]]
    assert 3000 in curve["Snapshot"]["x"]

    # The two marks are a few pixels apart, and each tooltip is of its own.
    chart, [drift] = card(page, "Learning curve"), report["drift"]
    words = f"Drift at {drift['samples']:,} samples: accuracy went from {drift['before']:.1%} to {drift['after']:.1%}"
    expect(page.get_by_role("list", name="Events").get_by_role("listitem")).to_have_text([words])
    assert tooltip(chart, chart.locator(".point").first) == words.replace(":", "")

    expect(card(page, "Strongest weights").locator(".name")).to_have_text(["signal", "noise"])
    page.get_by_label("Lifetime").check()
    counts = [f"{count:,}" for row in report["metrics"]["confusion"] for count in row]
    expect(card(page, "Confusion matrix").locator(".annotation")).to_have_text(counts)


def test_a_regression_shows_its_errors_and_explains_a_prediction(visit, create, name):
    init = {"weights": [2, -3], "bias": 10}
    model = create(rule="adaline", features=["load", "wind"], params={"init": init})
    model.learn({"x": [[1, 1], [2, 0]], "y": [9, 14]})
    page = visit(f"models/{name}")

    points = traces(page, "Error plot")[0]
    assert points["x"] == points["y"] == [9, 14]
    page.get_by_label("wind").fill("2")
    page.get_by_label("load").fill("1,500")
    expect(page.get_by_label("load")).to_have_js_property("validationMessage", "Write 1500 or 1.500.")
    page.get_by_label("load").clear()
    page.get_by_label("load").press_sequentially("1,5")
    button(page, "Predict").click()
    answer = card(page, "Try a prediction")
    expect(answer.locator(".verdict")).to_have_text("7")
    parts = ["wind2, measured from 0\u22126", "load1.5, measured from 0+3", "Biasbefore any input+10"]
    expect(answer.locator(".bars li")).to_have_text(parts)

    expect(answer.get_by_text("has moved on")).to_be_hidden()
    model.learn({"x": [1, 1], "y": 0})
    look_now(page)
    expect(answer.get_by_text("has moved on")).to_be_visible()


def test_a_wide_model_takes_its_row_as_json(visit, create, name):
    create(rule="adaline", features=500, params={"init": {"weights": list(range(500)), "bias": 0}})
    page = visit(f"models/{name}", refusals=[422])
    expect(card(page, "Strongest weights").locator(".name").first).to_have_text("x500")
    for row, shown in [("[1, 2]", "500"), ('{"x11": 2}', "20")]:
        page.get_by_label("The 500 features").fill(row)
        button(page, "Predict").click()
        expect(page.locator(".answer > :first-child")).to_contain_text(shown)
    expect(page.locator(".verdict")).to_have_text("20")


def test_markup_shows_as_text(visit, create, name):
    labels = ["<b>bold</b>", "<a href='x'>a", "&amp; %{z}"]
    model = create(rule="linear", task="multiclass", features={MARKUP: "category", "__proto__": "number"})
    model.learn([{"x": [label, 1], "y": label} for label in labels * 5])
    model.post("snapshots", {"note": MARKUP})
    page = visit(f"models/{name}")

    matrix = card(page, "Confusion matrix")
    expect(matrix.locator(".xtick")).to_have_text(labels)
    assert tooltip(matrix, matrix.locator(".annotation").first).startswith(f"True: {labels[0]}")
    expect(card(page, "Snapshots")).to_contain_text(MARKUP)
    page.get_by_label("Class", exact=True).select_option(labels[1])
    expect(card(page, "Strongest weights").locator(".name").first).to_have_text(f"{MARKUP}={labels[1]}")
    page.get_by_label(MARKUP).fill(labels[0])
    button(page, "Predict").click()
    expect(page.locator(".verdict strong")).to_have_text(labels[0])
    expect(page.locator("main :is(img, b, svg a)")).to_have_count(0)


def test_the_default_rule_shows_its_cautious_score_its_parts_and_its_reasons(visit, create, name):
    model = create(features={"body": "text", "age": "number", "plan": "category"}, classes=["no", "yes"])
    pairs = [("refund", "yes"), ("wait", "no")] * 30
    model.learn([{"x": [f"please {word}", 30, MARKUP], "y": y} for word, y in pairs])
    info, page = model.get(), visit(f"models/{name}")
    expect(page.locator("main .notice.good")).to_contain_text(info["metrics"]["verdict"], ignore_case=True)
    expect(card(page, "Learning curve")).to_contain_text("predicted well before its label")
    expect(card(page, "Most important inputs").locator(".name")).to_have_text(["body"])
    shares = [f"{one['share']:.1%}" for one in info["candidates"]]
    expect(card(page, "Learners in the blend").locator(".number")).to_have_text(shares)

    trial = card(page, "Try a prediction")
    for label, value in {"body": "refund please", "age": "41", "plan": "gold"}.items():
        trial.get_by_label(label, exact=True).fill(value)
    expect(trial.locator("datalist option")).to_have_attribute("value", MARKUP)
    button(page, "Predict").click()
    expect(trial.locator(".name bdi")).to_have_text(["body", "age", "plan", "Bias", "refund", "please"])
    expect(trial.locator(".legend li")).to_have_text(["+ Towards “yes”", "\u2212 Towards “no”"])
    expect(trial).to_contain_text("41, measured from 30")
    expect(trial.locator(".notice")).to_have_text(
        re.compile(f"not learned “gold”.*knows “{re.escape(MARKUP)}”")
    )


def test_a_full_model_says_so(visit, create, name):
    model = create(rule="perceptron", features={"visitor": "category"}, max_state_bytes=1 << 20)
    model.learn([{"x": [f"{row:0>1000}"], "y": 1} for row in range(1500)])
    page = visit(f"models/{name}")
    expect(
        page.get_by_text("size limit of 1 MiB, so new words and categories are passed over")
    ).to_be_visible()
