"""The checks that every registered rule passes, for each of its tasks and each kind of feature."""

import importlib.util
import re
import sys
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import xxhash

from tests.core import obvious
from tests.core.streams import FEATURES, PANELS, Stream, batch_for, bits, predicted, reloaded
from tricklefit import limits
from tricklefit.core import explaining, specs, weights
from tricklefit.core.persistence import exporting, patches
from tricklefit.core.specs import RULES
from tricklefit.errors import Conflict

CASES = [
    (name, task, kind)
    for name, rule in RULES.items()
    for task in rule.tasks
    for kind in FEATURES
    # To a learner, the parts of a datetime are numbers like any other.
    if (rule.reads_text or kind != "text")
    and (name in ("auto", "linear") or kind not in (*PANELS, "datetimes"))
]
every_case = pytest.mark.parametrize(("rule", "task", "kind"), CASES)
CUTS = [0, 1, 2, 3, 10, 11, 47, 74, 80, 81, 150]


@pytest.mark.parametrize(("rule", "task", "kind"), [case for case in CASES if case[0] in obvious.STEPS])
def test_equals_the_obvious_version(rule, task, kind):
    stream = Stream(kind, task, rows=80)
    for params in obvious.PARAMS[rule]:
        model = stream.model(rule, params=params, scale=False, private_text=False)
        model.learn(stream.batch(model))
        slow = obvious.Obvious(stream, rule, model.spec.params)
        page = weights.weights_page(model, 0, None, 0)
        found = np.zeros(slow.served.shape)
        found[:, [slow.names.index(name) for name in page.features]] = page.weights
        found[:, slow.bias] = page.bias
        assert np.abs(found).max() > 0.01
        # The free bias of rls costs eight digits.
        np.testing.assert_allclose(found, slow.served, rtol=0, atol=1e-5 if rule == "rls" else 1e-9)


def same_bits_however_it_is_fed(stream, rule, **spec):
    whole, saved, patched, exported = (stream.model(rule, **spec) for _ in range(4))
    whole.learn(stream.batch(whole))
    changes, replica = patches.Changes(patched), reloaded(patched)
    for start, end in pairwise(CUTS):
        for model in (saved, patched, exported):
            model.learn(stream.batch(model, start, end))
        patches.apply_patches(replica, [changes.patch()])
        changes.mark_saved()
        assert bits(replica) == bits(patched)
        if end in (2, 74):
            saved, exported = reloaded(saved), exporting.import_model(exporting.export_model(exported), "m")
        if end == 47:
            # As a worker that takes over goes on from the checkpoint and its patches.
            patched, replica = replica, patched
            changes = patches.Changes(patched)
    for model in (saved, patched, exported):
        assert bits(model) == bits(whole)
    rows = stream.batch(whole)
    assert replica.scores(rows).tobytes() == whole.scores(rows).tobytes()
    return whole


@every_case
def test_same_bits_across_splits_restarts_patches_and_exports(rule, task, kind):
    same_bits_however_it_is_fed(Stream(kind, task), rule, scale=True)


@pytest.mark.parametrize(("rule", "task"), [case[:2] for case in CASES if case[2] == "text"])
def test_same_bits_at_the_byte_budget(rule, task, monkeypatch):
    monkeypatch.setattr(specs, "VOCABULARY_SHARE", 4000 / limits.STATE_BYTES)
    monkeypatch.setattr(specs, "CELL_SHARE", 900 / limits.STATE_BYTES)
    monkeypatch.setattr(specs, "_MEMORY_SHARE", 200 / limits.STATE_BYTES)
    monkeypatch.setattr(specs, "_REPLAYER_SHARE", 50 / limits.STATE_BYTES)
    params = {"average": True} if "average" in RULES[rule].params.model_fields else {}
    stream = Stream("text", task)
    model = same_bits_however_it_is_fed(stream, rule, params=params)
    assert model.full
    assert model.scoreboard.samples == np.count_nonzero(stream.weights)
    growing = ("vocabulary.", ".runs", ".cells", ".owners")
    arrays = model.state.arrays()
    assert sum(arrays[name].nbytes for name in arrays if any(part in name for part in growing)) <= 4916


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_same_bits_with_late_labels_and_class_weights(task):
    stream = Stream("text", task)
    spec = {"late_labels": {"wait_seconds": 1, "default": stream.labels[0]}}
    if task != "regression":
        spec["class_weights"] = {stream.labels[0]: 40}
    same_bits_however_it_is_fed(stream, "auto", **spec)


@every_case
def test_no_weights_are_weights_of_one_row_by_row(rule, task, kind):
    stream = Stream(kind, task, rows=40)
    stream.weights[:] = 1
    together, apart = stream.model(rule), stream.model(rule)
    together.learn(stream.batch(together, weighted=False))
    for row in range(stream.rows):
        apart.learn(stream.batch(apart, row, row + 1))
    assert bits(apart) == bits(together)


@every_case
def test_scores_agree_with_weights_and_explanations(rule, task, kind):
    stream = Stream(kind, task)
    stream.numbers = np.nan_to_num(stream.numbers) * 30 + 500
    model = stream.model(rule, scale=True, private_text=False)
    model.learn(stream.batch(model))
    rows, before = stream.batch(model, 0, 12), bits(model)
    scores = model.scores(rows)
    assert b"".join(model.scores(row).tobytes() for row in rows.split(1)) == scores.tobytes()

    if model.plan.linear:
        page = weights.weights_page(model, 0, None, 0)
        named = [obvious.named_values(stream, row) for row in range(12)]
        values = np.array([[row.get(name, 0) for name in page.features] for row in named])
        np.testing.assert_allclose(values @ np.atleast_2d(page.weights).T + page.bias, scores, atol=1e-9)
    else:
        for read in (
            partial(weights.weights_page, model, 0, None, 0),
            partial(weights.strongest_weights, model, 5, None),
        ):
            with pytest.raises(Conflict, match="its importance"):
                read()

    # Trees and the network compute in single precision.
    same = partial(pytest.approx, abs=1e-9 if model.plan.linear else 1e-4)
    fields = predicted(model, stream.numbers[:12], stream.strings[:12], explain=True)
    for explanation, score in zip(fields["explanation"], fields["score"], strict=True):
        assert explanation["bias"] + sum(explanation["contributions"].values()) == same(score)
        assert explanation["bias"] + sum(one["part"] for one in explanation["inputs"]) == same(score)
        assert all(
            sum(one["words"].values()) == same(one["part"]) for one in explanation["inputs"] if "words" in one
        )
    importances = explaining.importances(model)
    assert {one.input for one in importances} >= FEATURES[kind].keys()
    assert sum(one.share for one in importances) == pytest.approx(1)
    assert bits(model) == before


@every_case
def test_metrics_score_what_would_have_been_predicted(rule, task, kind):
    stream = Stream(kind, task, rows=60)
    model, losses = stream.model(rule), []
    for row, label in enumerate(stream.labels):
        guess = predicted(model, stream.numbers[row : row + 1], stream.strings[row : row + 1])["y"][0]
        losses.append(abs(guess - label) if model.regression else guess != label)
        model.learn(stream.batch(model, row, row + 1, weighted=False))
    metrics = model.scoreboard.metrics()
    metrics = metrics.next_sample if model.ensemble else metrics
    assert (metrics.mae if model.regression else 1 - metrics.accuracy) == pytest.approx(np.mean(losses))


@pytest.mark.parametrize(("rule", "task", "kind"), [case for case in CASES if RULES[case[0]].blended])
def test_a_blends_metrics_score_what_it_served_when_the_round_began(rule, task, kind):
    stream, start, losses = Stream(kind, task), 0, []
    model = stream.model(rule)
    while start < stream.rows:
        rows = slice(start, start := start + model.ensemble.rows_left)
        guesses, labels = (
            predicted(model, stream.numbers[rows], stream.strings[rows])["y"],
            stream.labels[rows],
        )
        losses += list(abs(guesses - labels) if model.regression else np.not_equal(guesses, labels))
        model.learn(stream.batch(model, rows.start, rows.stop, weighted=False))
    metrics = model.scoreboard.metrics()
    # The labels are those known when the round began, but a key's size and the coefficients on lags move on a little.
    expected = pytest.approx(
        np.mean(losses), rel=0.08 if model.spec.time else 1e-3 if model.spec.per else 1e-6
    )
    assert (metrics.mae if model.regression else 1 - metrics.accuracy) == expected


def extreme_params(rule, random):
    params = {}
    for name, schema in rule.params.model_json_schema()["properties"].items():
        if schema.get("type") == "number":
            lowest = schema.get("minimum", 5e-324 if "exclusiveMinimum" in schema else -1e308)
            params[name] = float(random.choice([lowest, schema["default"], schema.get("maximum", 1e308)]))
        elif schema.get("type") == "boolean":
            params[name] = bool(random.integers(2))
    return params


@every_case
def test_extreme_inputs_and_params_leave_a_loadable_state(rule, task, kind):
    random = np.random.default_rng(list(f"{rule}{task}{kind}".encode()))
    wild = [1.7e308, -1.7e308, 1e200, -1e139, 1e60, 1e12, 1e-170, 5e-324, 0]
    for share in (0.01, 0.05, 0.3, 1):
        stream = Stream(kind, task)
        for values in (stream.numbers, *([labels := np.array(stream.labels)] * (task == "regression"))):
            hit = random.random(values.shape) < share
            values[hit] = random.choice(random.choice(wild, 3), hit.sum())
        stream.labels = labels.tolist()
        stream.weights = random.choice(
            random.choice([5e-324, 1e-12, 1, 1, limits.SAMPLE_WEIGHT], 2), stream.rows
        )
        model = stream.model(
            rule, params=extreme_params(RULES[rule], random), scale=bool(random.integers(3)) or kind in PANELS
        )
        model.learn(stream.batch(model))
        assert bits(reloaded(model)) == bits(model)
        replies = [
            *explaining.importances(model),
            model.scoreboard.metrics(by_class=True),
            *model.scoreboard.history(),
        ]
        if model.plan.linear:
            replies += weights.weights_page(model, 0, None, 0), *weights.strongest_weights(model, 5, None)
        assert not re.search(r"\b(nan|inf)\b", repr(replies))


def test_the_rule_in_the_contributing_guide_passes_the_checks(tmp_path, monkeypatch):
    guide = (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text()
    source = re.findall(r"```python\n(.*?)```", guide, re.DOTALL)[0]
    # A name for each version of the text, so that no kernel is reused after an edit.
    file = tmp_path / f"example_{xxhash.xxh3_64_hexdigest(source.encode())}.py"
    file.write_text(source)
    found = importlib.util.spec_from_file_location(file.stem, file)
    module = importlib.util.module_from_spec(found)
    monkeypatch.setitem(sys.modules, file.stem, module)
    monkeypatch.setattr("tricklefit.core.jit.compiled.KERNELS", [])
    found.loader.exec_module(module)
    monkeypatch.setitem(RULES, module.RULE.name, module.RULE)

    assert "margin" in specs.describe_rules()[-1].params
    model = same_bits_however_it_is_fed(Stream("text", "binary"), module.RULE.name)
    assert model.scoreboard.metrics().accuracy > 0.7
    assert model.scores(batch_for(model, [[0]], None, [["pay", "pay fee"]]))[0, 0] > 0
