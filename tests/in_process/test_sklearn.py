import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_diabetes, load_iris
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import tricklefit
from tricklefit.sklearn import TricklefitClassifier, TricklefitRegressor, estimators

CANNOT_APPLY = {
    "check_sample_weight_equivalence_on_dense_data": (
        "an online model depends on the order of its rows, and the check permutes them; "
        "a row of weight 2 is also one step and not two"
    ),
}


@pytest.mark.parametrize(
    "estimator",
    [
        TricklefitClassifier("linear"),
        TricklefitRegressor("linear"),
        pytest.param(TricklefitClassifier(), marks=pytest.mark.slow),
        pytest.param(TricklefitRegressor(), marks=pytest.mark.slow),
    ],
    ids=repr,
)
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator, expected_failed_checks=CANNOT_APPLY, on_fail=None, on_skip=None)
    by_status = {
        status: {one["check_name"]: one["exception"] for one in results if one["status"] == status}
        for status in ("passed", "failed", "xfail", "skipped")
    }
    assert by_status["failed"] == {}
    assert by_status["xfail"].keys() == CANNOT_APPLY.keys()
    # It runs only where SciPy was imported with SCIPY_ARRAY_API set.
    assert by_status["skipped"].keys() <= {"check_array_api_input"}
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_sorted_rows_give_a_good_model_in_a_pipeline():
    x, y = load_iris(return_X_y=True)
    assert (np.diff(y) >= 0).all()
    scores = cross_val_score(make_pipeline(StandardScaler(), TricklefitClassifier()), x, y, cv=3)
    assert scores.mean() > 0.92


def test_a_grid_search_on_rows_sorted_by_their_target():
    x, y = load_diabetes(return_X_y=True)
    order = np.argsort(y)
    grid = {"rule": ["linear", "rls"]}
    search = GridSearchCV(TricklefitRegressor(), grid, cv=KFold(3, shuffle=True, random_state=0))
    assert search.fit(x[order], y[order]).cv_results_["mean_test_score"].min() > 0.4


def tickets(count, seed):
    random = np.random.default_rng(seed)
    topic, plan = random.choice(["invoice", "crash"], count), random.choice([1, 2, 3], count)
    words = ["please", "help", "with", "the", "today", "again", "our", "team", "now"]
    frame = pd.DataFrame(
        {
            "body": [" ".join([*random.choice(words, 6), word]) for word in topic],
            "plan": pd.Categorical(plan),
            "city": random.choice(["Oslo", "Rome", None], count),
            "age": np.where(random.random(count) < 0.1, np.nan, random.normal(size=count)),
            "opened": pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(count), "h"),
        }
    )
    return frame, np.where(topic == "crash", "support", np.where(plan == 2, "sales", "billing"))


def test_a_frame_with_text_and_categories_and_its_export():
    (x, y), (later, truth) = tickets(400, 0), tickets(100, 1)
    fitted = TricklefitClassifier("linear").fit(x, y)
    assert list(fitted.feature_types_.values()) == ["text", "category", "category", "number", "datetime"]
    assert fitted.score(later, truth) > 0.95
    chances = fitted.predict_proba(later)
    assert list(fitted.classes_[chances.argmax(axis=1)]) == list(fitted.predict(later))
    assert tricklefit.import_local(fitted.model_.export()).predict(later).y == list(fitted.predict(later))
    polars = pl.from_pandas(later.astype({"plan": str}))
    assert (fitted.predict_proba(polars) == chances).all()
    with pytest.raises(ValueError, match=r"row 2.*age"):
        fitted.fit(x.assign(age=np.where(x.index == 2, np.inf, 0)), y)


def test_partial_fit_goes_on_after_a_pickle_as_one_stream():
    x, y = tickets(200, 0)
    options = {"shuffle": False, "features": {"body": "text", 1: "category"}}
    whole = TricklefitClassifier("linear", **options).partial_fit(x, y, classes=np.unique(y))
    parts = TricklefitClassifier("linear", **options).partial_fit(x[:1], y[:1], classes=np.unique(y))
    parts = pickle.loads(pickle.dumps(parts)).partial_fit(x[1:], y[1:])
    assert (parts.predict_proba(x) == whole.predict_proba(x)).all()
    with pytest.raises(ValueError, match="not among the classes"):
        parts.partial_fit(x[:1], ["legal"])


def test_weights_count_and_classes_that_differ_only_in_case_stay_apart():
    x, y = np.zeros((400, 1)), np.array(["a", "A"] * 200)
    fitted = TricklefitClassifier("linear").fit(x, y, sample_weight=np.where(y == "a", 4, 1))
    assert fitted.predict(x[:1]) == ["a"]
    assert fitted.predict_proba(x[:1])[0, 1] == pytest.approx(0.8, abs=0.12)


def test_a_rule_without_probabilities_gives_scores():
    x, y = load_iris(return_X_y=True)
    fitted = TricklefitClassifier("perceptron").fit(x, y == 0)
    assert not hasattr(fitted, "predict_proba")
    assert ((fitted.decision_function(x) > 0) == (y == 0)).all()


def test_a_large_table_is_fitted_in_parts_and_in_order_of_time(monkeypatch):
    hours = np.random.default_rng(0).permutation(300)
    x = pd.DataFrame({"at": pd.Timestamp("2025-01-01") + pd.to_timedelta(hours, "h")})
    monkeypatch.setattr(estimators, "_ROWS_A_FIT", 100)
    fitted = TricklefitRegressor("linear", time="at").fit(x, np.where(hours < 200, 5.0, 50.0))
    assert fitted.model_.info().position == 3
    assert fitted.predict(pd.DataFrame({"at": [x["at"].max() + pd.Timedelta(hours=1)]})) == pytest.approx(
        50, abs=5
    )
