"""What differs between regression, binary and multiclass models: their targets, and what scores mean."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from tricklefit.batch import Batch, Floats
from tricklefit.core import odds
from tricklefit.schema import ModelSpec
from tricklefit.schema import Task as TaskName
from tricklefit.values import Label

REGRESSION, BINARY, MULTICLASS = range(3)
"""How kernels are told the task."""


class Task:
    """Regression: one score, which is the value. The other tasks say how they differ."""

    name: ClassVar[TaskName] = "regression"
    kind: ClassVar[int] = REGRESSION

    def __init__(self, spec: ModelSpec, boundary: float, on_boundary: int) -> None:
        self._declared, self._retired = spec.classes or [], set(map(spec.key_of, spec.retired_classes))
        self._renamed = {spec.key_of(old): new for old, new in spec.renamed_classes.items()}
        self._boundary, self._on_boundary = boundary, on_boundary
        self.key_of = spec.key_of
        self.set_classes(spec.classes or [])

    @property
    def outputs(self) -> int:
        return 1

    @property
    def classes_grow(self) -> bool:
        return False

    def set_classes(self, classes: Sequence[Label | None]) -> None:
        """Learners keep every output for life. After a merge several have one label, and a retired one has None."""
        self.classes, self.class_numbers = list(classes), dict[str, int]()
        self.absorbed: dict[int, int] = {}
        """For each output that is no class of its own: its leader, which is the first with its label, or -1."""
        for number, label in enumerate(classes):
            leader = -1 if label is None else self.class_numbers.setdefault(self.key_of(label), number)
            if leader != number:
                self.absorbed[number] = leader

    @property
    def present(self) -> dict[int, Label]:
        """The classes that users see, by their leading outputs."""
        return {at: one for at, one in enumerate(self.classes) if one is not None and at not in self.absorbed}

    def leaders(self, numbers: Floats) -> Floats:
        """For each of these outputs. -1 stays -1."""
        if not self.absorbed:
            return numbers
        leaders = np.array([*(self.absorbed.get(at, at) for at in range(len(self.classes))), -1], np.float64)
        return leaders[numbers.astype(np.intp)]

    def fold(self, scores: Floats) -> Floats:
        """In place: a leader gets the best score of its class's outputs, and the others get -inf.

        The best rather than their sum, so that a merge takes no row from any other class.
        """
        for output, leader in self.absorbed.items():
            if leader >= 0:
                np.maximum(scores[:, leader], scores[:, output], out=scores[:, leader])
            scores[:, output] = -np.inf
        return scores

    def best_outputs(self, leaders: Floats, scores: Floats) -> Floats:
        """For each row, the output with the best score among those of its leader's class."""
        best, rows = leaders.astype(np.intp), np.arange(len(leaders))
        for output, leader in self.absorbed.items():
            best[(leaders == leader) & (scores[:, output] > scores[rows, best])] = output
        return best.astype(np.float64)

    def relabelled(self, batch: Batch, declared: Sequence[Label]) -> Batch:
        """With the present names for its labels. `declared` are the classes that it was read with."""
        return batch

    def learnable(self, batch: Batch) -> NDArray[np.bool] | None:
        """Which rows have a label that is not retired. None if all do."""
        return None

    def targets(self, batch: Batch) -> Floats:
        """As learners take them: the value, -1 or 1, or the class's number."""
        assert batch.targets is not None
        return batch.targets

    def target_of(self, label: Label) -> float | None:
        """None for a class that the model does not have yet."""
        return float(label)

    def truths(self, targets: Floats, most: int) -> Floats:
        """(outputs up to `most`, rows): the values or probabilities that would be exactly right."""
        return np.array(targets[None])

    def rates(self, targets: Floats, weights: Floats) -> Floats:
        """For classes: how often each output's is the true one, kept off 0 and 1."""
        counts = np.bincount(targets.astype(np.intp), weights, len(self.classes)) + 0.5
        return np.asarray(counts / counts.sum(), np.float64)

    def constant_scores(self, means: Floats) -> Floats:
        """The scores that always predict these means of the truths."""
        return means

    def choose(self, scores: Floats) -> Floats:
        """For each row its value, or the number of its class (-1 for none)."""
        return scores.reshape(-1)


class _Classification(Task):
    def target_of(self, label: Label) -> float | None:
        number = self.class_numbers.get(self.key_of(label))
        return number if number is None or self.kind == MULTICLASS else 2 * number - 1

    def choose(self, scores: Floats) -> Floats:
        chosen = np.empty(len(scores))
        odds.decide(scores, self.kind == MULTICLASS, self._boundary, self._on_boundary, chosen)
        return chosen


class Binary(_Classification):
    """One score, which speaks for the second class."""

    name, kind = "binary", BINARY

    def targets(self, batch: Batch) -> Floats:
        assert batch.targets is not None
        bipolar = batch.targets + batch.targets
        bipolar -= 1.0
        return bipolar

    def truths(self, targets: Floats, most: int) -> Floats:
        return (targets[None] > 0).astype(np.float64)

    def rates(self, targets: Floats, weights: Floats) -> Floats:
        return np.array([((weights * (targets > 0)).sum() + 0.5) / (weights.sum() + 1)])

    def constant_scores(self, means: Floats) -> Floats:
        return np.log(means / (1 - means))


class Multiclass(_Classification):
    """A score for each class. Undeclared classes join in the order of their first rows."""

    name, kind = "multiclass", MULTICLASS

    @property
    def outputs(self) -> int:
        return len(self.classes)

    @property
    def classes_grow(self) -> bool:
        return not self._declared

    def targets(self, batch: Batch) -> Floats:
        if not batch.labels:
            return super().targets(batch)
        codes, numbers = super().targets(batch).astype(np.intp), np.empty(len(batch.labels))
        for code in dict.fromkeys(codes.tolist()):
            label = batch.labels[code]
            numbers[code] = number = self.class_numbers.setdefault(self.key_of(label), len(self.classes))
            if number == len(self.classes):
                self.classes.append(label)
        return numbers[codes]

    def relabelled(self, batch: Batch, declared: Sequence[Label]) -> Batch:
        if not (self._renamed or self._retired or self.absorbed) and declared == self._declared:
            return batch
        return replace(
            batch, labels=[self._renamed.get(self.key_of(one), one) for one in batch.labels or declared]
        )

    def learnable(self, batch: Batch) -> NDArray[np.bool] | None:
        if not (batch.labels and (self._declared or self._retired)):
            return None
        keys = map(self.key_of, batch.labels)
        known = [key in self.class_numbers if self._declared else key not in self._retired for key in keys]
        return np.array(known)[super().targets(batch).astype(np.intp)]

    def truths(self, targets: Floats, most: int) -> Floats:
        return np.asarray(targets == np.arange(min(self.outputs, most))[:, None], np.float64)

    def constant_scores(self, means: Floats) -> Floats:
        return np.log(means * len(means))


TASKS = {task.name: task for task in (Task, Binary, Multiclass)}
