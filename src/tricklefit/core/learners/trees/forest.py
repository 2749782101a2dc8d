"""Gradient-boosted trees (Friedman 2001) that keep up with a stream.

They are grown anew from the remembered rows whenever the stream has grown by a good part. In between they keep
their splits, refit their leaves and gain a few trees, which costs far less.
"""

import math

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from tricklefit.batch import Floats
from tricklefit.core.features.binning import COLUMN, FrequentValues, sorted_columns
from tricklefit.core.features.encoding import Encoded
from tricklefit.core.features.stage import Rows
from tricklefit.core.learners.protocol import Candidate, Learner, Parts, Round, Rule, RuleParams, Setup
from tricklefit.core.learners.targets import MOST_CLASSES, Targets, add_outputs, check_base, targets_of
from tricklefit.core.learners.trees import boosting, scoring
from tricklefit.core.learners.trees.boosting import Sample
from tricklefit.core.learners.trees.scoring import BINS, DEPTH, Trees
from tricklefit.core.state import require, within
from tricklefit.core.tasks import REGRESSION

SCALE, RATE, LEAVES, GROWN_AT, REFITTED_AT = range(5)

# By what share the stream grows before the trees are grown anew, and at full effort before their leaves are refitted.
_REGROW_SHARE, _REFIT_SHARE = 0.5, 0.05
# An old stream counts as only so many times the memory, so that slow drift is still followed.
_LONGEST_WAIT = 10
# A split is chosen on a part of the rows and of the inputs, which is faster and makes the trees differ.
_BAG_SHARE, _LARGEST_BAG = 0.8, 4096
_INPUT_SHARE, _MANY_INPUTS = 0.5, 36
# More and smaller steps are a little more accurate, and cost in proportion.
_WANTED_TREES = 200
_L2 = 2.0
# The trees are counted without the held-out rows, and all rows bear a few more.
_EXTRA_TREES = 1.15
# In visits of a row: about a third of a second.
_MOST_WORK = 6e8
BEYOND = np.finfo(np.float64).max


class Params(RuleParams):
    depth: int = Field(DEPTH, ge=1, le=DEPTH, description="The most levels of a tree; few rows get fewer.")
    max_trees: int = Field(600, ge=1, le=2000, description="Held-out rows choose how many, up to this.")


class Forest(Learner):
    params: Params

    def __init__(self, setup: Setup, name: str, candidate: Candidate) -> None:
        super().__init__(setup, name, candidate)
        state, self._task, self._budget = setup.state, setup.task, setup.budget
        self._width = setup.features.width
        self._inputs = self._width + setup.features.vocabulary.columns
        self._values = FrequentValues(state, name, setup.features.vocabulary)
        self._edges = state.add(f"{name}.edges", np.empty((0, BINS - 1)), "append")
        self._splits = state.add(f"{name}.inputs", np.empty((0, DEPTH), np.int32), "append")
        self._masks = state.add(f"{name}.masks", np.empty((0, DEPTH), np.uint64), "append")
        self._leaves = state.add(f"{name}.leaves", np.empty(0, np.float32), "append")
        self._base = state.add(f"{name}.base", np.empty(0), "append")
        self._facts = state.add(f"{name}.facts", np.array([0.0, 0.1, 2, 0, 0]))
        self._kept_trees = self._blank(0, 0, 2)

    @property
    def _trees(self) -> Trees:
        # The arrays are only ever replaced whole and together, so identity tells whether the view is current.
        if self._kept_trees.leaves.base is not self._leaves.data:
            shape = self._splits.size, self._outputs + 1, int(self._facts.data[LEAVES])
            self._kept_trees = Trees(self._splits.data, self._masks.data, self._leaves.data.reshape(shape))
        return self._kept_trees

    @property
    def known_outputs(self) -> int:
        return self._base.size

    @property
    def _outputs(self) -> int:
        return min(self._base.size, MOST_CLASSES)

    def add_scores(self, rows: Rows, factor: float, scores: Floats) -> bool:
        sums = np.zeros((self._outputs, len(scores)), np.float32)
        if self._splits.size:
            leaf_of = np.empty(scoring.BLOCK_ROWS, np.uint8)
            scoring.sum_leaves(self._trees, self._bins(rows.raw, rows.sparse), leaf_of, sums)
        add_outputs(sums.T, self._base.data, self._facts.data[SCALE], factor, scores)
        return True

    def explain(self, rows: Rows, outputs: NDArray[np.intp]) -> Parts:
        """Each split is credited with the change that it makes to the mean of the leaves below (Saabas 2014)."""
        bias = np.append(self._base.data, 0)[outputs.clip(max=self._base.size)]
        parts = np.zeros((len(outputs), self._inputs))
        if self._splits.size:
            bins = self._bins(rows.raw, rows.sparse)
            scoring.credit_splits(
                self._trees, self._node_means(), bins, outputs.astype(np.int64), bias, parts
            )
        return Parts(bias, parts, np.zeros(rows.sparse.entries))

    def end_round(self, ended: Round) -> None:
        facts, outputs = self._facts.data, min(self._task.outputs, MOST_CLASSES)
        if not len(ended.memory):
            self._store(self._blank(0, 0, 2), np.empty(0))
            return
        # Once the memory is full, later rows are no more rows. Growing anew then only follows drift, and is rarer.
        calm = min(max(ended.age / len(ended.memory), 1) ** 2, 4)
        since_growth, since_refit = (
            (ended.age - then) / calm / max(min(then, _LONGEST_WAIT * len(ended.memory)), 1)
            for then in facts[[GROWN_AT, REFITTED_AT]].tolist()
        )
        pause = _REFIT_SHARE / max(ended.effort, 0.1)
        regrow = (
            ended.last or ended.new_values or outputs != self._outputs or not 0 < since_growth < _REGROW_SHARE
        )
        if not (regrow or since_refit >= pause):
            return
        regrow = regrow or (since_growth >= 3 * pause and self._has_moved_on(ended))
        targets = targets_of(ended.memory, self._task)
        facts[SCALE] = targets.scale
        if not (ended.effort or self._splits.size):
            self._store(self._blank(0, outputs, 2), targets.base)
            return
        if regrow:
            self._rebin(ended, targets)
        order = ended.random.permutation(len(ended.memory))
        sample = self._sample(ended, targets, order)
        if regrow:
            trees = self._grow(sample, ended)
            count = math.ceil(_EXTRA_TREES * len(trees.inputs))
            facts[GROWN_AT] = ended.age
        else:
            trees = self._trees
            # More trees pay only while the memory still grows.
            count = math.ceil(len(trees.inputs) * max(min(ended.age, len(order)) / facts[REFITTED_AT], 1))
        facts[REFITTED_AT] = ended.age
        self._store(self._refit(trees, min(count, self._most_trees(sample)), sample, ended), targets.base)

    def renumber(self, new_numbers: NDArray[np.int32]) -> None:
        self._values.renumber(new_numbers)

    def check(self) -> None:
        facts, count, outputs = self._facts.used, self._splits.size, self._outputs
        require(
            len(facts) == REFITTED_AT + 1
            and within(facts[RATE:], 0, 2**53)
            and not (facts[LEAVES:] % 1).any(),
            "a fact about the trees",
        )
        require(
            facts[LEAVES] in 2 ** np.arange(1, DEPTH + 1) and 0.01 < facts[RATE] <= 1, "the shape of a tree"
        )
        require(self._base.size <= self._task.outputs and self._masks.size == count, "the number of trees")
        require(self._leaves.size == count * (outputs + 1) * facts[LEAVES], "the number of leaves")
        require(
            self._edges.size == self._width or not (count or facts[GROWN_AT]), "the number of binned inputs"
        )
        require(facts[REFITTED_AT] >= facts[GROWN_AT], "the age of the trees")
        require(np.all(self._edges.used[:, -1] == BEYOND), "the last bin")
        require(within(self._splits.used, 0, self._inputs - 1), "a split's input")
        require(not self._masks.used[:, int(math.log2(facts[LEAVES])) :].any(), "the depth of a tree")
        require(
            within(self._leaves.used, -1e12, 1e12) and within(self._trees.leaves[:, -1], 0, 1e12), "a leaf"
        )
        check_base(self._base.used, facts[SCALE])
        self._values.check()

    def _bins(self, raw: Floats, sparse: Encoded) -> NDArray[np.uint8]:
        bins = np.zeros((self._inputs, len(raw)), np.uint8)
        scoring.bin_rows(self._edges.data, self._values.categories, raw, sparse, bins)
        return bins

    def _has_moved_on(self, ended: Round) -> bool:
        """Whether a number, such as a date, has left the range in which the bins tell its values apart."""
        raw, edges = ended.memory.raw, self._edges.data
        highest = np.where(edges < BEYOND, edges, -np.inf).max(axis=1)
        earlier, latest = raw[: -ended.rows : len(raw) // 256 + 1], raw[-ended.rows :]
        if not len(earlier):
            return False
        before, now = (
            np.array([rows > highest, rows < edges[:, 0]]).sum(axis=1) / len(rows)
            for rows in (earlier, latest)
        )
        return bool((now - before > 0.5).any())

    def _rebin(self, ended: Round, targets: Targets) -> None:
        edges = np.full((self._width, BINS - 1), BEYOND)
        for own, values in zip(edges, sorted_columns(ended.memory), strict=True):
            # An edge lies half way between two values. Few distinct values each get a bin.
            steps = np.flatnonzero(values[1:] > values[:-1])
            if len(steps) > BINS - 2:
                wanted = np.linspace(0, len(values), BINS)[1:-1]
                steps = np.unique(steps[steps.searchsorted(wanted).clip(max=len(steps) - 1)])
            own[: len(steps)] = values[steps] / 2 + values[steps + 1] / 2
        self._edges.replace(edges)
        self._values.fit(ended.memory, targets.leading)

    def _sample(self, ended: Round, targets: Targets, order: NDArray[np.intp]) -> Sample:
        bins = self._bins(ended.memory.raw, ended.memory.sparse).take(order, axis=1)
        truths, weights = targets.values.take(order, axis=1), targets.weights[order]
        values = np.bincount(self._values.categories.known[:, COLUMN], minlength=self._inputs - self._width)
        counts = np.concatenate(
            [(self._edges.data < BEYOND).sum(axis=1) + 2, values.clip(max=BINS - 1) + 1]
        ).astype(np.int32)
        middles = np.full(self._inputs, -1, np.int32)
        some = np.sort(bins[: self._width, :255].astype(np.int32))
        middles[: self._width] = (some[:, (some.shape[1] - 1) // 2] + some[:, some.shape[1] // 2]) // 2
        gaps = (bins.min(axis=1) == scoring.MISSING_BIN).astype(np.uint8)
        return Sample(bins, truths, np.empty(truths.shape), weights, counts, middles, gaps)

    def _grow(self, sample: Sample, ended: Round) -> Trees:
        """A seventh of the rows says how many trees pay. The rate moves so that the next count is as wanted."""
        rows, facts, most = len(sample.weights), self._facts.data, self._most_trees(sample)
        depth = min(max(rows.bit_length() - 3, 2), self.params.depth)
        wanted = min(_WANTED_TREES * max(ended.effort, 0.1) ** 0.5, most / 2)
        if facts[GROWN_AT]:
            facts[RATE] = min(max(facts[RATE] * (self._splits.size / 1.5 / wanted) ** 0.7, 0.03), 0.3)
        trees = self._blank(int(min(most, 2 * wanted + 1)), len(sample.truths), 1 << depth)
        count = self._boost(trees, sample, 0, rows - rows // 7 * (rows > 50), ended)
        return Trees(trees.inputs[:count], trees.masks[:count], trees.leaves[:count])

    def _refit(self, grown: Trees, count: int, sample: Sample, ended: Round) -> Trees:
        trees, kept = (
            self._blank(count, len(sample.truths), grown.leaves.shape[2]),
            min(len(grown.inputs), count),
        )
        trees.inputs[:kept], trees.masks[:kept] = grown.inputs[:kept], grown.masks[:kept]
        self._boost(trees, sample, kept, len(sample.weights), ended)
        return trees

    def _boost(self, trees: Trees, sample: Sample, grown: int, rows: int, ended: Round) -> int:
        regression, total, rate = self._task.kind == REGRESSION, len(sample.weights), self._facts.data[RATE]
        counts = (sample.truths * sample.weights).sum(axis=1) + 0.5
        sample.fitted[:] = (
            0.0 if regression else counts[:, None] / (sample.weights.sum() + max(len(counts), 2) / 2)
        )
        scratch = boosting.scratch_for(total, self._inputs)
        return boosting.boost(
            trees, sample, scratch, self._task.kind, grown, rows, self._bag(rows), self._input_share, rate,
            _L2, int(10 + 2 / rate), int(ended.random.integers(1, 2**62)),
        )  # fmt: skip

    @property
    def _input_share(self) -> float:
        return min(max(_INPUT_SHARE * min(_MANY_INPUTS / self._inputs, 1) ** 0.5, 2 / self._inputs), 1.0)

    @staticmethod
    def _bag(rows: int) -> int:
        return min(max(int(_BAG_SHARE * rows), min(rows, 32)), _LARGEST_BAG)

    def _most_trees(self, sample: Sample) -> int:
        """As many as fit in the budget, and in a step that is short enough not to delay the next samples."""
        (outputs, rows), searched = sample.truths.shape, self._inputs * self._input_share
        work = searched * (DEPTH * self._bag(rows) + 2 * BINS * BINS) + rows * (
            8 * outputs + self._inputs - self._width
        )
        tree_bytes = 4 * BINS * (outputs + 1) + 12 * DEPTH
        return max(int(min(self.params.max_trees, _MOST_WORK / work, self._budget / tree_bytes)), 1)

    @staticmethod
    def _blank(count: int, outputs: int, leaves: int) -> Trees:
        splits = np.zeros((count, DEPTH), np.int32)
        return Trees(splits, splits.astype(np.uint64), np.zeros((count, outputs + 1, leaves), np.float32))

    def _store(self, trees: Trees, base: Floats) -> None:
        self._splits.replace(trees.inputs)
        self._masks.replace(trees.masks)
        self._leaves.replace(trees.leaves.reshape(-1))
        self._base.replace(base)
        self._facts.data[LEAVES] = trees.leaves.shape[2]

    def _node_means(self) -> Floats:
        """(trees, outputs, nodes), level by level from the root down, in the units of the score."""
        leaves = self._trees.leaves.astype(np.float64)
        means, weights = [self._facts.data[SCALE] * leaves[:, :-1]], leaves[:, -1:] + 1e-12
        while half := weights.shape[2] // 2:
            right = weights[..., half:] / (weights[..., :half] + weights[..., half:])
            means.append(means[-1][..., :half] * (1 - right) + means[-1][..., half:] * right)
            weights = weights[..., :half] + weights[..., half:]
        return np.concatenate(means[::-1], axis=2)


RULE = Rule(
    name="trees",
    summary="Boosted trees, grown again and again from the latest samples.",
    params=Params,
    learner=Forest,
    replays=True,
    most_classes=MOST_CLASSES,
    reads_text=False,
    probabilities=True,
)
