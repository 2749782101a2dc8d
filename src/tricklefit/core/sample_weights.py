"""From the weights of samples and of their classes to those that learners get."""

from dataclasses import replace

import numpy as np

from tricklefit.batch import Batch, Floats
from tricklefit.core.ensemble.weighting import Weighting
from tricklefit.core.tasks import Task
from tricklefit.schema import ModelSpec
from tricklefit.values import Label

_EQUAL = np.empty(0)


class SampleWeights:
    def __init__(
        self, spec: ModelSpec, task: Task, default: Label | None, weighting: Weighting | None, *, scaled: bool
    ) -> None:
        """A blend has a `weighting`, and perhaps a `default` late label."""
        self._task, self._default, self._weighting, self._scaled = task, default, weighting, scaled
        self._by_class = {spec.key_of(label): weight for label, weight in spec.class_weights.items()}

    def with_classes(self, batch: Batch) -> Batch:
        """With class weights applied. A retired class weighs nothing."""
        weights, learnable = batch.weights, self._task.learnable(batch)
        if self._by_class:
            weights = self._class_factors(batch) * (1.0 if weights is None else weights)
        if learnable is not None and not learnable.all():
            weights = np.where(learnable, 1.0 if weights is None else weights, 0.0)
        return batch if weights is batch.weights else replace(batch, weights=weights)

    def for_learners(self, batch: Batch) -> Floats:
        """A copy, which the scaler may lower. Empty if all are 1 and stay so."""
        if batch.weights is not None:
            weights = batch.weights.copy()
        elif self._scaled or self._weighting:
            weights = np.empty(len(batch))
            weights.fill(1.0)
        else:
            return _EQUAL
        if self._weighting:
            self._weighting.relate(weights)
        return weights

    def beside_default(self, weights: Floats) -> Floats:
        """From weights with their classes', to ones in which a prediction that gets the default label weighs 1."""
        if self._default is None or not self._by_class:
            return weights
        return weights / max(self._of_class(self._default) or 1.0, 1e-12)

    def _class_factors(self, batch: Batch) -> Floats:
        assert batch.targets is not None
        by_code = np.array([self._of_class(label) for label in batch.labels or self._task.present.values()])
        return by_code[batch.targets.astype(np.intp)]

    def _of_class(self, label: Label) -> float:
        return self._by_class.get(self._task.key_of(label), 1.0)
