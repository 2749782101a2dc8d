"""A local model behind scikit-learn's estimator protocol."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from tricklefit.batch import Floats
from tricklefit.core.specs import RULES
from tricklefit.errors import Invalid
from tricklefit.in_process import LocalModel, local
from tricklefit.ingest.arrow_writing import take_rows
from tricklefit.ingest.places import located, rows_at
from tricklefit.schema import FeatureType
from tricklefit.sklearn import tables

# A fit holds its rows as one request, whose size is limited.
_VALUES_A_FIT, _ROWS_A_FIT = 4_000_000, 100_000
# A blend weighs each row as evidence, so a second pass would make it too sure. Single rules need several.
_EPOCHS_OF_A_SINGLE_RULE = 100


@contextmanager
def _as_value_errors() -> Iterator[None]:
    """scikit-learn and its users expect those for bad data and bad parameters."""
    try:
        yield
    except Invalid as error:
        raise ValueError(error.detail) from error


class _Estimator(BaseEstimator):  # type: ignore[misc]
    model_: LocalModel

    def __init__(
        self,
        rule: str = "auto",
        *,
        params: Mapping[str, Any] | None = None,
        features: Mapping[str | int, FeatureType] | None = None,
        scale: bool | None = None,
        crosses: Sequence[Sequence[str]] | None = None,
        time: str | None = None,
        per: str | None = None,
        max_epochs: int | None = None,
        shuffle: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.rule, self.params, self.features, self.scale = rule, params, features, scale
        self.crosses, self.time, self.per, self.max_epochs = crosses, time, per, max_epochs
        self.shuffle, self.random_state = shuffle, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _forget(self) -> None:
        """A fit that fails must not leave an old model beside new features."""
        if self.__sklearn_is_fitted__():
            del self.model_

    def _start(self, X: Any, **task: Any) -> tuple[LocalModel, Any]:
        """An untrained model for these columns, and the rows as it takes them."""
        rows = tables.checked(self, X, reset=True)
        self.feature_types_ = tables.feature_types(rows, self.features or {})
        spec = {name: getattr(self, name) for name in ("rule", "params", "scale", "crosses", "time", "per")}
        return local(self.feature_types_, **spec, **task), tables.named(rows, list(self.feature_types_))

    def _rows(self, X: Any) -> Any:
        check_is_fitted(self)
        return tables.named(tables.checked(self, X, reset=False), list(self.feature_types_))

    def _order(self, rows: Any) -> NDArray[np.intp]:
        if self.time:
            return tables.time_order(rows, self.time, self.feature_types_)
        places = np.arange(len(rows))
        return check_random_state(self.random_state).permutation(places) if self.shuffle else places

    def _fit(self, model: LocalModel, rows: Any, y: NDArray[Any], weights: Floats | None) -> Self:
        check_consistent_length(rows, y)
        if weights is not None and not weights.any():
            raise ValueError("every sample weight is zero")
        epochs = self.max_epochs
        if epochs is None:
            epochs = 1 if RULES[self.rule].blended else _EPOCHS_OF_A_SINGLE_RULE
        order = self._order(rows)
        most_rows = max(min(_VALUES_A_FIT // len(self.feature_types_), _ROWS_A_FIT), 1)
        parts = np.array_split(order, -(-len(order) // most_rows))

        def fit_part(part: NDArray[np.intp], epochs: int) -> bool | None:
            own = None if weights is None else weights[part]
            with located(rows_at(part)):
                return model.fit(
                    take_rows(rows, part), y[part], weight=own, max_epochs=epochs, shuffle=False
                ).converged

        if len(parts) == 1 or epochs < 1:
            fit_part(order, epochs)
        else:
            for _ in range(epochs):
                if all([fit_part(part, 1) for part in parts]):  # noqa: C419 (every part must be learned)
                    break
        self.model_ = model
        return self

    def _learn(self, model: LocalModel, rows: Any, y: NDArray[Any], weights: Floats | None) -> Self:
        check_consistent_length(rows, y)
        order = self._order(rows)
        with located(rows_at(order)):
            own = None if weights is None else weights[order]
            model.learn(take_rows(rows, order), y[order], weight=own, shuffle=False)
        self.model_ = model
        return self


def _gives_probabilities(estimator: _Estimator) -> bool:
    return estimator.rule in RULES and RULES[estimator.rule].probabilities


class TricklefitClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """An online classifier that takes numbers, categories, text, dates and missing values as they are.

    `rule`, `params`, `scale`, `crosses`, `time` and `per` are those of a model's spec. `features` gives the types
    of columns, by name or by place, where their dtypes would mislead. `fit` makes at most `max_epochs` passes. Each
    call's rows are shuffled by `random_state`, unless `shuffle` is false or there is a `time`, which sorts them.

    Once fitted, `model_` is the `tricklefit.local` model, and `feature_types_` has its features.

    >>> TricklefitClassifier("linear").fit([[0], [1], [8], [9]], ["a", "a", "b", "b"]).predict([[9]])
    array(['b'], dtype='<U1')
    """

    def __init__(
        self,
        rule: str = "auto",
        *,
        params: Mapping[str, Any] | None = None,
        features: Mapping[str | int, FeatureType] | None = None,
        scale: bool | None = None,
        crosses: Sequence[Sequence[str]] | None = None,
        time: str | None = None,
        per: str | None = None,
        max_epochs: int | None = None,
        shuffle: bool = True,
        random_state: Any = 0,
        class_weight: Mapping[Any, float] | str | None = None,
    ) -> None:
        super().__init__(
            rule, params=params, features=features, scale=scale, crosses=crosses, time=time, per=per,
            max_epochs=max_epochs, shuffle=shuffle, random_state=random_state,
        )  # fmt: skip
        self.class_weight = class_weight

    @_as_value_errors()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._forget()
        y = self._checked(y)
        return self._fit(*self._start_with(X, y), self._as_known(y), self._weights(y, sample_weight))

    @_as_value_errors()
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learns each row once. The first call needs all the `classes` that will ever come."""
        y = self._checked(y)
        if self.class_weight == "balanced":
            raise ValueError('one batch cannot tell what is "balanced": give class_weight as a dict')
        if not self.__sklearn_is_fitted__():
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit")
            model, rows = self._start_with(X, classes)
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} is not the same as on the first call: {self.classes_!r}")
        else:
            model, rows = self.model_, self._rows(X)
        return self._learn(model, rows, self._as_known(y), self._weights(y, sample_weight))

    @_as_value_errors()
    def predict(self, X: Any) -> NDArray[Any]:
        rows = self._rows(X)
        # A rule that is undecided answers None, and gets the first class.
        places = {label: place for place, label in enumerate(self._labels)} | {None: 0}
        return np.asarray(self.classes_[list(map(places.__getitem__, self.model_.predict(rows).y))])

    @available_if(_gives_probabilities)  # type: ignore[untyped-decorator]
    @_as_value_errors()
    def predict_proba(self, X: Any) -> Floats:
        rows = self._rows(X)
        return self.model_.probabilities(rows)

    @available_if(lambda estimator: not _gives_probabilities(estimator))  # type: ignore[untyped-decorator]
    @_as_value_errors()
    def decision_function(self, X: Any) -> Floats:
        """For the rules that give no probabilities."""
        rows = self._rows(X)
        return np.array(self.model_.predict(rows, output="identity").y, np.float64)

    def _checked(self, y: Any) -> NDArray[Any]:
        labels: NDArray[Any] = check_array(_one_column(self, y), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(labels)
        return labels

    def _start_with(self, X: Any, labels: Any) -> tuple[LocalModel, Any]:
        self.classes_ = np.unique(labels)
        if len(self.classes_) < 2:
            raise ValueError(f"a classifier needs two classes or more, got {len(self.classes_)} class")
        self._labels = tables.model_labels(self.classes_)
        tasks = RULES[self.rule].tasks if self.rule in RULES else ()
        task = "binary" if len(self.classes_) == 2 and "binary" in tasks else "multiclass"
        return self._start(X, task=task, classes=self._labels)

    def _as_known(self, y: NDArray[Any]) -> NDArray[Any]:
        """The labels as the model knows them."""
        if len(unknown := np.setdiff1d(y, self.classes_)):
            raise ValueError(f"y has labels that are not among the classes: {unknown[:10]!r}")
        return np.array(self._labels)[np.searchsorted(self.classes_, y)]

    def _weights(self, y: NDArray[Any], sample_weight: Any) -> Floats | None:
        weights = _checked_weights(sample_weight, y)
        if self.class_weight is None:
            return weights
        if isinstance(self.class_weight, Mapping):
            by_class = np.array([self.class_weight.get(label, 1.0) for label in self.classes_.tolist()])
            factors = by_class[np.searchsorted(self.classes_, y)]
        else:
            factors = compute_sample_weight(self.class_weight, y)
        return np.asarray(factors if weights is None else factors * weights, np.float64)


class TricklefitRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """An online regressor, with the parameters of `TricklefitClassifier` but for `class_weight`."""

    @_as_value_errors()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._forget()
        y = self._checked(y)
        return self._fit(*self._start(X, task="regression"), y, _checked_weights(sample_weight, y))

    @_as_value_errors()
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learns each row once."""
        y = self._checked(y)
        begun = self.__sklearn_is_fitted__()
        model, rows = (self.model_, self._rows(X)) if begun else self._start(X, task="regression")
        return self._learn(model, rows, y, _checked_weights(sample_weight, y))

    @_as_value_errors()
    def predict(self, X: Any) -> Floats:
        rows = self._rows(X)
        return np.array(self.model_.predict(rows).y, np.float64)

    def _checked(self, y: Any) -> Floats:
        values: Floats = check_array(_one_column(self, y), ensure_2d=False, dtype=np.float64, input_name="y")
        return values


def _one_column(estimator: _Estimator, y: Any) -> Any:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None")
    return column_or_1d(y, warn=True)


def _checked_weights(sample_weight: Any, y: NDArray[Any]) -> Floats | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, int | float):
        return np.full(len(y), float(sample_weight))
    weights: Floats = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != y.shape:
        raise ValueError(f"sample_weight has the shape {weights.shape}, and y {y.shape}")
    return weights
