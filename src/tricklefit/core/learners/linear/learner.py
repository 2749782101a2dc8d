"""A linear rule with its weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tricklefit.batch import Floats
from tricklefit.core.features.encoding import Encoded
from tricklefit.core.features.stage import Rows
from tricklefit.core.features.vocabulary import CROWDED
from tricklefit.core.jit.compiled import Kernel
from tricklefit.core.learners.linear import gaussian, loops, rebasing
from tricklefit.core.learners.linear import table as layout
from tricklefit.core.learners.linear.params import GaussianParams, InitialWeights, LinearParams, record_type
from tricklefit.core.learners.linear.table import Table, Weights
from tricklefit.core.learners.protocol import (
    Candidate,
    Labels,
    Learner,
    Parts,
    Round,
    Rule,
    RuleParams,
    Setup,
)
from tricklefit.core.state import require, within
from tricklefit.schema import Task

_RANDOM_WEIGHTS = 0.05
# A run that grows to n cells has moved through rooms that add up to less than 4n.
_ROOM_PER_CELL = 4
# No budget counts the scratch of a kept table.
_LARGEST_KEPT_ROOM = 1024
# Up to this age each round ends with a whole epoch. Later one pass is nearly as good, and far cheaper.
_REPLAY_YOUTH = 1500


@dataclass(kw_only=True)
class LinearRule(Rule):
    params: type[LinearParams]
    steps: Mapping[Task, loops.Step]
    """By task; the first is the default."""
    reach: Callable[[Floats, float], float] | None = None
    """For prediction intervals: from the statistics and a coverage, the error in units of sqrt(1 + x·Σx)."""
    cheap: bool = False
    """A step costs so little that the loop around it counts, and is worth compiling twice."""
    kernels: dict[Task, Kernel[..., int]] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.tasks, self.learner = tuple(self.steps), LinearLearner
        by_step: dict[loops.Step, Kernel[..., int]] = {}
        for task, step in self.steps.items():
            if step not in by_step:
                by_step[step] = loops.learning_kernel(
                    f"{self.name}_{task}", step, record_type(self.params), task == "multiclass", self.cheap
                )
            self.kernels[task] = by_step[step]


class LinearLearner(Learner):
    rule: LinearRule
    params: LinearParams

    def __init__(self, setup: Setup, name: str, candidate: Candidate, width: int | None = None) -> None:
        """`width` is given where the numbers are not the model's own."""
        super().__init__(setup, name, candidate)
        state, params, width = setup.state, self.params, setup.features.width if width is None else width
        self._task, self._features = setup.task, setup.features
        self._kernel = self.rule.kernels[setup.task.name]
        self._blank = np.array(params.blank_fields())
        blank_dense, self._blank_covariance = params.blank_output(width)
        self._blank_dense = np.pad(blank_dense, ((0, int(setup.blended)), (0, 0)))
        fields = len(self._blank_dense)
        self._cell_budget = max(setup.budget // (8 * fields + 4), 1)
        self._dense = state.add(f"{name}.dense", np.empty((0, fields, width + 1)), "mark")
        self._covariance = state.add(f"{name}.covariance", self._blank_covariance[None][:0], "mark")
        self._runs = state.add(f"{name}.runs", np.empty((0, 2), np.int32), "mark")
        self._owners = state.add(f"{name}.owners", np.empty(0, np.int32), "mark")
        self._cells = state.add(f"{name}.cells", np.empty((0, fields)), "mark")
        self._statistics = state.add(f"{name}.statistics", np.zeros(params.statistics))
        self._counters = state.add(f"{name}.counters", np.zeros(layout.FULL + 1, np.int64))
        self._table_made_for: tuple[int, ...] = ()
        setup.features.vocabulary.charge(self._runs.row_bytes)
        self._start()

    def set_params(self, params: RuleParams) -> None:
        super().set_params(params)
        self._record = self.params.record()
        self._averaged = self.params.averaged
        self._table: Table | None = None

    def _start(self) -> None:
        """Gives the outputs that are known from the start their initial weights."""
        self.grow()
        self._counters.data[layout.OUTPUTS] = self._dense.size
        weights, init = self._dense.used[:, 0], self.params.init
        if isinstance(init, InitialWeights):
            weights[:, :-1], weights[:, -1] = init.weights, init.bias
        elif init == "random":
            generator = np.random.default_rng(self.params.seed)
            weights[:] = generator.uniform(-_RANDOM_WEIGHTS, _RANDOM_WEIGHTS, weights.shape)
            weights[:, -1] *= self.params.learn_bias

    def grow(self) -> None:
        if new := self._task.outputs - self._dense.size:
            self._dense.extend(np.repeat(self._blank_dense[None], new, axis=0))
            self._covariance.extend(np.repeat(self._blank_covariance[None], new, axis=0))
        if len(self._features.vocabulary) > self._runs.size:
            self._runs.grow(len(self._features.vocabulary))

    def counter(self, which: int) -> int:
        return int(self._counters.data[which])

    @property
    def full(self) -> bool:
        return bool(self.counter(layout.FULL))

    @property
    def crowded(self) -> bool:
        return self.full or self._cells.size > CROWDED * self._cell_budget

    def learn(self, rows: Rows, labels: Labels, first: int, end: int, scores: Floats) -> None:
        _, numbers, sparse = rows
        widest = _widest(sparse, first, end)
        row_cells = widest * self._dense.size * _ROOM_PER_CELL
        while first < end:
            if row_cells:
                self._owners.reserve(min(self._owners.size + row_cells, self._cell_budget))
                self._cells.reserve(len(self._owners.data))
            table = self._kept_table(widest)
            first = self._kernel(table, self._record, numbers, sparse, *labels, first, end, row_cells, scores)
            if row_cells:
                self._owners.size = self._cells.size = self.counter(layout.CELLS)

    def add_scores(self, rows: Rows, factor: float, scores: Floats) -> bool:
        return loops.add_scores(
            self._weights(), rows.numbers, rows.sparse, 0, self._averaged_over(), factor, scores
        )

    def add_frozen_scores(self, rows: Rows, scores: Floats) -> None:
        loops.add_scores(self._weights(), rows.numbers, rows.sparse, len(self._blank), 0, 1.0, scores)

    def end_round(self, ended: Round) -> None:
        if self.replays and len(ended.memory):
            self._replay(ended)
        dense, cells = self._dense, self._cells
        loops.freeze(dense.used, dense.marks, cells.used, cells.marks)

    def _replay(self, ended: Round) -> None:
        """One pass learns too little from a few texts a class, so a young model goes over them again."""
        memory = ended.memory
        count = int(len(memory) * ended.effort * min(_REPLAY_YOUTH / ended.age, 1) ** 3)
        chosen = ended.random.permutation(len(memory))[:count]
        rows = self._features.rows_from(*memory.rows_at(chosen))
        labels = Labels(memory.targets[chosen], memory.weights[chosen], np.zeros(count, np.uint8))
        self.learn(rows, labels, 0, count, np.empty((count, self._task.outputs)))

    def explain(self, rows: Rows, outputs: NDArray[np.intp]) -> Parts:
        dense, sparse = self.dense_weights()[outputs], rows.sparse
        inputs = np.zeros((len(outputs), dense.shape[1] - 1 + self._features.vocabulary.columns))
        inputs[:, : dense.shape[1] - 1] = dense[:, :-1] * np.nan_to_num(rows.numbers)
        entries, owners, weights = self.sparse_weights(sparse.ids[: sparse.entries])
        wanted, features = owners == outputs[sparse.owners()[entries]], np.zeros(sparse.entries)
        features[entries[wanted]] = weights[wanted] * sparse.values[entries[wanted]]
        return Parts(dense[:, -1], inputs, features)

    def budget_shares(self) -> Floats:
        return _rooms(self._runs.used[:, layout.LENGTH]) / self._cell_budget

    def renumber(self, new_numbers: NDArray[np.int32]) -> None:
        starts, lengths = self._runs.used[new_numbers >= 0].T
        rooms = _rooms(lengths)
        cells = _spans(starts, rooms)
        self._runs.replace(np.column_stack([np.cumsum(rooms) - rooms, lengths]).astype(np.int32))
        self._owners.replace(self._owners.data[cells])
        self._cells.replace(self._cells.data[cells])
        self._counters.data[[layout.CELLS, layout.FULL]] = len(cells), 0

    def reach(self, coverage: float) -> float:
        """How far a prediction interval goes to either side, in its row's `spreads`."""
        assert self.rule.reach
        return self.rule.reach(self._statistics.data, coverage)

    def spreads(self, rows: Rows) -> Floats:
        _, numbers, sparse = rows
        params, variances = self.params, np.empty(len(numbers))
        assert isinstance(params, GaussianParams)
        table = self._new_table(_widest(sparse, 0, len(numbers)))
        gaussian.net_variances(table, numbers, sparse, params.drift, params.bias_drift, variances)
        return np.sqrt(1 + variances)

    def rescale(self, jump: Floats) -> None:
        """Keeps the same function of the raw numbers."""
        outputs, bias_input = self.counter(layout.OUTPUTS), float(self.params.learn_bias)
        dense, self._dense.marks[:] = self._dense.data[:outputs], 0xFF
        if isinstance(self.params, GaussianParams):
            prior, gain = self.params.prior_variance, np.empty(dense.shape[2])
            rebasing.rebase_beliefs(dense, self._covariance.data, prior, bias_input, jump, gain)
        else:
            rebasing.rebase_weights(dense, self._blank, 1 + self._averaged, bias_input, jump)

    def dense_weights(self) -> Floats:
        """(outputs, number features + 1), as served."""
        return self._served(self._dense.used.swapaxes(1, 2))

    def sparse_weights(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray, Floats]:
        """The cells of these features, as served: their places in `features`, outputs and weights."""
        starts, lengths = self._runs.data[features].T
        places = np.repeat(np.arange(len(features)), lengths)
        cells = _spans(starts, lengths)
        return places, self._owners.data[cells], self._served(self._cells.data[cells])

    def check(self) -> None:
        outputs, sparse_features = self._task.outputs, len(self._features.vocabulary)
        sizes = (self._dense.size, self._covariance.size, self._runs.size, self._statistics.size)
        require(
            sizes == (outputs, outputs, sparse_features, self.params.statistics), f"the size of {self.name}"
        )
        self.params.check_statistics(self._statistics.used)
        counters, cells = self._counters.used, self._cells.size
        require(len(counters) == layout.FULL + 1 and within(counters, 0, 2**62), "a counter")
        require(counters[layout.OUTPUTS] == outputs, "the number of outputs")
        require(counters[layout.CELLS] == cells == self._owners.size, "the cell count")
        taken, met_at = np.zeros(cells, np.uint8), np.zeros(outputs, np.int32)
        require(layout.runs_are_sound(self._weights(), taken, met_at), "a feature's run")

    def _served(self, fields: Floats) -> Floats:
        samples = self._averaged_over()
        return fields[..., 0] - fields[..., 1] / samples if samples else fields[..., 0]

    def _averaged_over(self) -> int:
        return self.counter(layout.SAMPLES) if self._averaged else 0

    def _weights(self) -> Weights:
        return Weights(self._dense.data, self._runs.data, self._owners.data, self._cells.data)

    def _kept_table(self, widest: int) -> Table:
        """Making a table costs more than learning a row, so it is kept until one of its arrays is replaced."""
        room = 1 << widest.bit_length()
        # The kept table keeps its arrays alive, so no other array can have their ids.
        made_for = (
            room, id(self._dense.data), id(self._covariance.data), id(self._runs.data), id(self._owners.data),
            id(self._cells.data), id(self._statistics.data), id(self._counters.data),
        )  # fmt: skip
        if self._table is None or made_for != self._table_made_for:
            # Arrays whose rows change together share one set of marks.
            self._covariance.marks, self._owners.marks = self._dense.marks, self._cells.marks
            if room > _LARGEST_KEPT_ROOM:
                return self._new_table(widest)
            self._table, self._table_made_for = self._new_table(room), made_for
        return self._table

    def _new_table(self, widest: int) -> Table:
        slots, outputs = layout.COMPETITORS + 1, len(self._dense.data)
        return Table(
            weights=self._weights(),
            covariance=self._covariance.data,
            statistics=self._statistics.data,
            counters=self._counters.data,
            blank=self._blank,
            changed_outputs=self._dense.marks,
            changed_runs=self._runs.marks,
            changed_cells=self._cells.marks,
            cell_budget=self._cell_budget,
            averaged=self._averaged,
            bias_input=float(self.params.learn_bias),
            nets=np.empty(outputs),
            scratch=np.empty((slots, len(self._blank) + 3, self._blank_dense.shape[1] + widest)),
            involved=np.empty(max(slots, outputs), np.int32),
            variances=np.empty(slots),
            met_at=np.empty(outputs, np.int32),
        )


def _rooms(lengths: NDArray[np.int32]) -> NDArray[np.int64]:
    """The cells set aside for each run, as `table.py` counts them."""
    return np.asarray((lengths > 0) * 2 ** np.frexp(np.maximum(lengths - 1, 0))[1].astype(np.int64))


def _spans(starts: NDArray[np.integer], lengths: NDArray[np.integer]) -> NDArray[np.int64]:
    """The numbers of all these ranges, one after another."""
    return np.asarray(np.arange(lengths.sum()) + np.repeat(starts - np.cumsum(lengths) + lengths, lengths))


def _widest(sparse: Encoded, first: int, end: int) -> int:
    if not len(sparse.starts):
        return 0
    return int((sparse.starts[first + 1 : end + 1] - sparse.starts[first:end]).max(initial=0))
