"""What a page asks in order to explain a model: known categories, usual numbers, series, and its key's scope."""

import pytest

from tests.support.fake import fake_deployment, refusal

FEATURES = {"age": "number", "plan": "category", "city": "category"}
ROWS = [
    {"x": [30 + row % 3 * 10, ["Gold", "Basic", "Old"][row % 3], "Oslo"], "y": row % 3} for row in range(90)
]


@pytest.mark.parametrize("spec", [{}, {"per": "plan"}, {"crosses": [["plan", "city"]]}])
def test_known_values_are_listed_and_others_are_flagged(app, spec):
    model = app.create(rule="linear", task="regression", features=FEATURES, **spec)
    model.learn(ROWS)
    listed = model.get("categories", feature="plan")
    assert ([value.lower() for value in listed["values"]], listed["total"]) == (["gold", "basic", "old"], 3)
    found = model.get("categories", feature="plan", search="OLD", limit=1)
    assert (found["values"], found["total"]) == (listed["values"][:1], 3)
    refusal(app.http.get(f"{model.path}/categories?feature=age"), 422)

    rows = [[1, "GOLD", "Olso"], [1, "glod", "Oslo"], [1, None, None]]
    explanations = model.ok("predict", {"x": rows}, explain=True)["explanation"]
    unknown = [[one["input"] for one in each["inputs"] if "unknown" in one] for each in explanations]
    assert unknown == [["city"], ["plan"], []]


def test_a_scaled_number_says_where_its_part_is_zero(app):
    model = app.create(rule="rls", features=FEATURES)
    model.learn(ROWS)

    def age_at(age):
        inputs = model.ok("predict", {"x": [age, None, None]}, explain=True)["explanation"]["inputs"]
        return next(one for one in inputs if one["input"] == "age")

    assert age_at(50)["part"] > 0
    assert age_at(50)["usual"] == pytest.approx(40, abs=2)
    assert age_at(age_at(50)["usual"])["part"] == 0


def test_a_series_is_a_keys_latest_labels(app):
    model = app.create(rule="linear", task="regression", features=FEATURES, time="age", per="plan")
    assert model.get("series")["times"] == []
    model.learn(
        [{"x": [at, plan, None], "y": at * size} for at in range(5) for plan, size in [("a", 1), ("b", 2)]]
    )
    assert model.get("series", key="B", limit=2) == {
        "key": "b",
        "times": [3, 4],
        "labels": [6, 8],
        "position": 10,
    }
    assert model.get("series")["key"] == "a"
    refusal(app.http.get(f"{model.path}/series?key=c"), 404, "key_not_found")
    refusal(app.http.get(f"{app.create('plain').path}/series"), 422, "no_series")


def test_a_key_can_ask_what_it_may_do():
    with fake_deployment(api_key="admin-secret", worker=False) as locked:
        assert locked.http.get("/v1/access").json() == {"scope": "admin"}
        key = locked.http.post("/v1/keys", json={"scope": "predict", "models": ["b", "a"]}).json()["key"]
        reply = locked.http.get("/v1/access", headers={"authorization": f"Bearer {key}"})
        assert reply.json() == {"scope": "predict", "models": ["a", "b"]}
