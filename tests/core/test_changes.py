"""A model whose features and classes change, and one with a challenger."""

import numpy as np
import orjson
import pytest

from tests.core.streams import bits, new_model, reloaded
from tricklefit.core import predicting, reports
from tricklefit.core.changes import applying, revising
from tricklefit.core.persistence import patches
from tricklefit.errors import Invalid
from tricklefit.ingest.bodies import read_rows
from tricklefit.schema import LabelledOptions, ModelChange, PredictOptions

TYPES = {"a": "number", "b": "number", "shop": "category", "at": "datetime"}
MORE = {"c": "number", "plan": "category"}


def draw(count, seed=0):
    random = np.random.default_rng(seed)
    a, b, c = random.normal(size=(3, count))
    shop, plan = random.integers(4, size=(2, count))
    hours = np.datetime64("2024-01-01T00") + (seed * 5000 + np.arange(count))
    columns = {"a": a, "b": b, "c": c, "shop": shop, "plan": plan, "at": hours.astype("M8[s]").astype(str)}
    rows = [
        dict(zip(columns, row, strict=True))
        for row in zip(*(one.tolist() for one in columns.values()), strict=True)
    ]
    return rows, a + shop / 2 + 1.5 * np.abs(c) + (plan == 1) + 0.1 * random.normal(size=count)


def labels_for(model, values):
    if model.regression:
        return values.tolist()
    return (
        [f"k{number}" for number in np.digitize(values, [1, 2, 3])]
        if model.multiclass
        else (1 * (values > 2)).tolist()
    )


def read(model, rows, labels=None):
    known = model.spec.feature_types.keys() | model.plan.columns.dropped
    body = {"x": [{name: row[name] for name in row.keys() & known} for row in rows]}
    options = PredictOptions() if labels is None else LabelledOptions()
    body |= {} if labels is None else {"y": labels}
    return read_rows(orjson.dumps(body), "application/json", model.plan.columns, options).batch


def teach(model, count, seed=0):
    rows, values = draw(count, seed)
    model.learn(read(model, rows, labels_for(model, values)))
    return model


def ask(model, rows, **options):
    return predicting.predict(model, read(model, rows), PredictOptions(**options)).fields


def change(model, **fields):
    return applying.changed(reloaded(model), ModelChange(**fields))


SPECS = [
    {"task": "regression"},
    {"task": "multiclass"},
    {"task": "binary", "per": "shop"},
    {"task": "regression", "time": "at", "per": "shop"},
    {"task": "binary", "rule": "linear", "scale": False},
    {"task": "regression", "rule": "rls"},
    {"task": "multiclass", "rule": "multiclass_perceptron", "params": {"average": True}, "scale": True},
]


@pytest.mark.parametrize("spec", SPECS, ids=str)
def test_a_new_feature_starts_with_no_effect_and_is_then_learned(spec):
    before, (rows, values) = teach(new_model(TYPES, **spec), 600), draw(300, 2)
    model = change(before, add_features=MORE)
    np.testing.assert_allclose(ask(model, rows)["score"], ask(before, rows)["score"], rtol=1e-5, atol=1e-6)

    def loss(one):
        scores = predicting.evaluate(one, read(one, rows, labels_for(one, values)))
        return scores.mae if one.regression else 1 - scores.accuracy

    gain = 0.6 if "rule" not in spec else 0.98
    assert loss(teach(model, 2500, 1)) < gain * loss(teach(before, 2500, 1))
    assert bits(reloaded(model)) == bits(model)


@pytest.mark.parametrize("spec", SPECS, ids=str)
def test_a_dropped_feature_is_ignored_and_leaves_no_value_behind(spec):
    before = teach(new_model(TYPES | MORE, crosses=[["shop", "plan"]], **spec), 600)
    model, (rows, _) = change(before, drop_features=["b", "plan"]), draw(100, 1)
    others = [row | {"b": 50, "plan": 1} for row in rows]
    assert np.array_equal(ask(model, rows)["score"], ask(model, others)["score"])
    assert np.corrcoef(ask(model, rows)["score"], ask(before, rows)["score"])[0, 1] > 0.7
    vocabulary = model.features.vocabulary
    assert {vocabulary.name(number)[:5] for number in vocabulary.spelled} == {"shop="}
    assert bits(reloaded(teach(model, 100, 2))) == bits(model)


@pytest.mark.parametrize(
    ("first", "second"),
    [({"a": "number"}, {"shop": "category"}), ({"shop": "category"}, {"at": "datetime"})],
    ids=["numbers to categories", "categories to dates"],
)
def test_the_only_feature_of_a_kind_can_come_and_go(first, second):
    model = teach(new_model(first, task="regression"), 200)
    model = teach(change(model, add_features=second), 200, 1)
    model = teach(change(model, drop_features=list(first)), 200, 2)
    assert bits(reloaded(model)) == bits(model) and model.spec.features == second


def test_what_a_dropped_feature_explained_goes_to_its_twin():
    twins = [
        {"a": value, "b": value + 0.01 * (-1) ** at}
        for at, value in enumerate(np.linspace(-2, 2, 200).tolist())
    ]
    model = new_model(["a", "b"], rule="rls", task="regression", scale=False)
    model.learn(read(model, twins, [3 * row["b"] for row in twins]))
    assert ask(change(model, drop_features=["b"]), [{"a": 1}])["y"][0] == pytest.approx(3, abs=0.05)


def test_rows_that_were_read_before_a_change_are_learned_by_name():
    old, (rows, values) = new_model(TYPES | {"note": "text"}, task="regression"), draw(50)
    rows = [row | {"note": f"word{row['plan']}"} for row in rows]
    late, fresh = (change(old, drop_features=["a", "shop"], add_features=MORE) for _ in range(2))
    late.learn(read(old, rows, values.tolist()))
    fresh.learn(
        read(fresh, [{name: row[name] for name in old.spec.features} for row in rows], values.tolist())
    )
    assert bits(late) == bits(fresh)


@pytest.mark.parametrize("rule", ["auto", "linear", "multiclass_perceptron"])
@pytest.mark.parametrize("classes", [None, ["k0", "k1", "k2", "k3"]], ids=["growing", "declared"])
def test_changes_of_classes_hold_at_once_and_move_no_other_row(rule, classes):
    before, (rows, _) = (
        teach(new_model(TYPES, rule=rule, task="multiclass", classes=classes), 500),
        draw(300, 1),
    )
    model = change(before, rename_classes={"k0": "k3", "K1": "low"}, retire_classes=["k2"])
    names = {"k0": "k3", "k1": "low", "k3": "k3"}
    pairs = list(zip(ask(before, rows)["y"], ask(model, rows)["y"], strict=True))
    assert all(new == names.get(old, new) and new != "k2" for old, new in pairs)
    assert sorted(model.classes) == ["k3", "low"] and len({old for old, _ in pairs}) > 2
    assert {one["y"] for one in ask(model, rows[:1], top_k=9)["top"][0]} == {"k3", "low"}
    explained = ask(model, rows, explain=True)
    sums = [one["bias"] + sum(one["contributions"].values()) for one in explained["explanation"]]
    np.testing.assert_allclose(sums, explained["score"], rtol=1e-4, atol=1e-4)

    # Old names, in one batch, teach what new names do a few rows at a time.
    twin, (rows, values) = reloaded(model), draw(200, 2)
    labels = labels_for(model, values)
    batch = read(before, rows, labels)
    assert model.retired_rows(batch) == labels.count("k2")
    model.learn(batch)
    for part in read(twin, rows, [names.get(label, label) for label in labels]).split(7):
        twin.learn(part)
    assert bits(twin) == bits(model)
    per_class = reports.metrics(model, by_class=True).per_class
    assert sum(one.support for one in per_class) == 700 - (labels_for(model, draw(500)[1]) + labels).count(
        "k2"
    )


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"drop_features": ["nothing"]}, "no feature 'nothing'"),
        ({"drop_features": ["shop"]}, "the model's per"),
        ({"add_features": {"a": "category"}}, "already"),
        ({"rename_classes": {"c": "d"}}, "no class 'c'"),
        ({"rename_classes": {"x": "y", "y": "z"}}, "two steps"),
        ({"retire_classes": ["x", "y"]}, "no class"),
    ],
)
def test_an_impossible_change_names_its_cause(fields, cause):
    with pytest.raises(Invalid, match=cause):
        revising.checked(
            new_model(TYPES, task="multiclass", per="shop").spec, ModelChange(**fields), ["x", "y"]
        )


def challenged(model, **differences):
    return applying.challenged(model, revising.challenger_spec(model.spec, differences))


def test_a_challenger_changes_nothing_until_it_is_promoted():
    alone = teach(new_model(TYPES | MORE, rule="linear", task="multiclass"), 300)
    model, (rows, values) = challenged(alone, rule="auto"), draw(1500, 1)
    stepwise, changes = reloaded(model), patches.Changes(model)
    for part in read(model, rows, labels_for(model, values)).split(97):
        model.learn(part)
        stepwise = patches.apply_patches(stepwise, [changes.patch()])
        changes.mark_saved()
    assert bits(model.copy()) == bits(teach(alone, 1500, 1))
    assert (
        bits(stepwise)
        == bits(model)
        == bits(teach(challenged(teach(new_model(**_like(alone)), 300), rule="auto"), 1500, 1))
    )

    report = reports.challenger(model)
    assert (report.better, report.spec, report.scored_on) == ("challenger", {"rule": "auto"}, "rows_ahead")
    assert bits(applying.promoted(model, 9)) == bits(
        teach(new_model(TYPES | MORE, task="multiclass"), 1500, 1)
    )


def _like(model):
    return model.spec.model_dump(include={"features", "rule", "task"})


def test_a_difference_of_chance_is_seldom_called_one():
    """The two differ only in a feature that is noise."""
    called = 0
    for seed in range(20):
        model = new_model(["a", "b", "c"], rule="linear", task="binary")
        report = reports.challenger(teach(challenged(model, features=["a", "c"]), 3000, seed))
        called += report.better is not None
    assert called <= 1 and report.samples > 1400


def test_a_rule_that_copies_the_last_label_is_not_called_better():
    model = challenged(
        new_model(1, rule="linear", task="regression"), rule="adaline", params={"learning_rate": 0.5}
    )
    random = np.random.default_rng(0)
    model.learn(read(model, [{"x1": 0.1}] * 3000, np.cumsum(random.normal(size=3000)).tolist()))
    report = reports.challenger(model)
    assert report.challenger < report.model and report.better is None and "copying" in report.verdict


def test_a_model_abstains_below_the_probability():
    (rows, _), binary = draw(200, 1), teach(new_model(TYPES, rule="linear", task="binary"), 300)
    for model in (binary, teach(new_model(TYPES, rule="linear", task="multiclass"), 300)):
        plain = ask(model, rows)
        chances = (
            plain["probability"]
            if model.multiclass
            else np.maximum(plain["probability"], 1 - plain["probability"])
        )
        expected = [
            label if chance >= 0.6 else None for label, chance in zip(plain["y"], chances, strict=True)
        ]
        assert ask(model, rows, min_probability=0.6)["y"] == expected and 0 < expected.count(None) < 200
    with pytest.raises(Invalid, match="perceptron gives none"):
        ask(new_model(TYPES, rule="perceptron"), rows, min_probability=0.6)


@pytest.mark.parametrize("spec", [{"task": "multiclass"}, {"task": "regression", "rule": "trees"}], ids=str)
def test_many_new_features_stay_within_the_budget(spec):
    model = teach(new_model(["a", "b"], max_state_bytes=2 << 20, **spec), 2000)
    assert change(model, add_features={f"n{at}": "number" for at in range(300)}).state.nbytes < 2 << 20


def test_a_retired_class_is_no_miss():
    model, (rows, values) = teach(new_model(TYPES, rule="linear", task="multiclass"), 200), draw(100, 1)
    labels, model = labels_for(model, values), change(model, retire_classes=["k2"])
    assert predicting.evaluate(model, read(model, rows, labels)).samples == 100 - labels.count("k2")
