"""A multilayer perceptron (Rumelhart, Hinton and Williams 1986) over numbers and categories.

After each round it trains on that round's rows, mixed with rows drawn from the memory. What it serves is a running
average of its weights, which is steadier than the weights themselves.
"""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from tricklefit.batch import Floats
from tricklefit.core.features.binning import MOST_VALUES, FrequentValues, sorted_columns
from tricklefit.core.features.stage import Rows
from tricklefit.core.jit.layers import WIDTH, aligned_layers
from tricklefit.core.learners.mlp import backprop
from tricklefit.core.learners.mlp.backprop import (
    BATCH,
    FARTHEST,
    FIRST_RAMP_INPUT,
    RAMPS,
    Layers,
    Net,
    Training,
)
from tricklefit.core.learners.protocol import Candidate, Learner, Parts, Round, Rule, RuleParams, Setup
from tricklefit.core.learners.targets import MOST_CLASSES, Targets, add_outputs, check_base, targets_of
from tricklefit.core.state import require, within

SCALE, STEPS, CODED_AT = range(3)

# Beyond this age fresh rows teach as much as old ones would, so the passes fall.
_YOUTH, _FEWEST_PASSES = 20_000, 0.5
_FEWEST_STEPS = 4
# The served average spans this share of all steps, up to a limit that lets it follow drift.
_AVERAGED_SHARE, _MOST_AVERAGED = 0.1, 500
# Quantiles and categories are taken anew when the stream has grown by this factor.
_RECODE_GROWTH = 1.5
_RAMP_COUNT = 8
# With more rows than these there are more steps and more evidence, so both the rate and the decay fall.
_FEW_ROWS = 1000
_WIDEST_WITH_RAMPS = 100
_ROWS_AT_ONCE = 256
_COPIES = 3


class Params(RuleParams):
    learning_rate: float = Field(0.01, ge=1e-6, le=0.1, description="The length of Adam's steps.")
    weight_decay: float = Field(0.3, ge=0, le=10, description="Larger gives a smoother function.")
    passes: float = Field(12.0, ge=1, le=100, description="How often a young model goes over each sample.")


class Network(Learner):
    params: Params

    def __init__(self, setup: Setup, name: str, candidate: Candidate) -> None:
        super().__init__(setup, name, candidate)
        state, self._task, self._width = setup.state, setup.task, setup.features.width
        self._columns, room = setup.features.vocabulary.columns, setup.budget // (4 * WIDTH * _COPIES)
        roomy = (
            self._width <= _WIDEST_WITH_RAMPS and self._width * (FIRST_RAMP_INPUT + _RAMP_COUNT) <= room / 2
        )
        self._ramps = _RAMP_COUNT * roomy
        self._inputs = self._width * (FIRST_RAMP_INPUT + self._ramps) + 1
        self._most_values = min(max(room - self._inputs - WIDTH, 0) // max(self._columns, 1), MOST_VALUES)
        self._values = FrequentValues(state, name, setup.features.vocabulary)
        self._coding = state.add(f"{name}.coding", np.empty((0, RAMPS + 3 * self._ramps)), "append")
        self._weights, self._average, self._squares = (
            state.add(f"{name}.{part}", np.empty((0, WIDTH), np.float32), "append")
            for part in ("weights", "average", "squares")
        )
        self._base = state.add(f"{name}.base", np.empty(0), "append")
        self._facts = state.add(f"{name}.facts", np.zeros(CODED_AT + 1))

    @property
    def _outputs(self) -> int:
        return min(self._base.size, MOST_CLASSES)

    def add_scores(self, rows: Rows, factor: float, scores: Floats) -> bool:
        base, scale, count = self._base.data, self._facts.data[SCALE], len(scores)
        if not self._average.size:
            scores[:, : len(base)] += factor * base
            return True
        net = self._net(self._average.data)
        for start in range(0, count, _ROWS_AT_ONCE):
            chosen = np.arange(start, min(start + _ROWS_AT_ONCE, count))
            layers = self._layers(len(chosen))
            backprop.forward(net, rows.raw, rows.sparse, chosen, layers)
            add_outputs(layers.outputs, base, scale, factor, scores[start:])
        return True

    def explain(self, rows: Rows, outputs: NDArray[np.intp]) -> Parts:
        """Against a usual row, by the rescale rule of DeepLIFT (Shrikumar, Greenside and Kundaje 2017)."""
        count, known = len(outputs), outputs < self._outputs
        parts = Parts(
            np.zeros(count), np.zeros((count, self._width + self._columns)), np.zeros(rows.sparse.entries)
        )
        parts.bias[:] = np.append(self._base.data, 0)[outputs.clip(max=self._base.size)]
        if not self._average.size:
            return parts
        layers, scale = self._layers(count), self._facts.data[SCALE]
        backprop.forward(self._net(self._average.data), rows.raw, rows.sparse, np.arange(count), layers)
        ends = np.cumsum([self._inputs, WIDTH, self._outputs])
        to_first, to_second, to_outputs, values = np.split(self._average.data.astype(np.float64), ends)
        places, owners = self._values.places_of(rows.sparse.ids[: rows.sparse.entries]), rows.sparse.owners()
        used = places >= 0
        values, owners = values[places[used]], owners[used]
        first = layers.inputs @ to_first
        np.add.at(first, owners, values)
        first_slopes, usual_first = _rectified(first, to_first[-1])
        second_slopes, usual_second = _rectified(layers.first @ to_second, usual_first @ to_second)
        to_output = scale * to_outputs[outputs * known] * known[:, None]
        slopes = (to_output * second_slopes) @ to_second.T * first_slopes
        by_input = (slopes @ to_first[:-1].T) * layers.inputs[:, :-1]
        parts.inputs[:, : self._width] = by_input.reshape(
            count, self._width, FIRST_RAMP_INPUT + self._ramps
        ).sum(2)
        parts.features[used] = (slopes[owners] * values).sum(axis=1)
        parts.bias[:] += to_output @ usual_second
        return parts

    def end_round(self, ended: Round) -> None:
        facts, memory, outputs = self._facts.data, ended.memory, min(self._task.outputs, MOST_CLASSES)
        if not len(memory):
            self._forget()
            return
        targets = targets_of(memory, self._task)
        # The age has gone back if drift has outdated what was learned.
        if ended.age <= facts[CODED_AT] and not ended.last:
            self._forget()
        if ended.effort or self._weights.size:
            if (
                ended.new_values
                or outputs != self._outputs
                or not ended.age < min(_RECODE_GROWTH * facts[CODED_AT], facts[CODED_AT] + len(memory))
            ):
                self._recode(ended, targets)
            self._train(ended, targets)
        self._base.replace(targets.base)
        facts[SCALE] = targets.scale

    def renumber(self, new_numbers: NDArray[np.int32]) -> None:
        self._values.renumber(new_numbers)

    def check(self) -> None:
        facts, rows, coding = self._facts.used, self._weights.size, self._coding.used
        require(len(facts) == CODED_AT + 1 and within(facts[STEPS:], 0, 2**53), "a fact about the network")
        require(self._base.size <= self._task.outputs, "the number of outputs")
        expected = self._inputs + WIDTH + self._outputs + len(self._values), self._width
        require((rows, len(coding)) == expected or not (rows or facts[CODED_AT]), "the size of the network")
        require(self._average.size == self._squares.size == rows, "the size of the network")
        require(within(self._weights.used, -100, 100) and within(self._average.used, -101, 101), "a weight")
        require(within(self._squares.used, 0, 1e36), "a squared gradient")
        require(
            within(coding[:, 1], 0, 1e301) and within(coding[:, FARTHEST:], -1e7, 1e7), "a number's coding"
        )
        check_base(self._base.used, facts[SCALE])
        self._values.check()

    def _net(self, weights: NDArray[np.float32], base: Floats | None = None) -> Net:
        return Net(
            weights, self._coding.data, self._values.categories, self._base.data if base is None else base
        )

    def _layers(self, rows: int, outputs: int | None = None) -> Layers:
        return Layers(
            np.empty((rows, self._inputs), np.float32),
            np.empty((rows, WIDTH), np.float32),
            np.empty((rows, WIDTH), np.float32),
            np.empty((rows, outputs or self._outputs), np.float32),
        )

    def _forget(self) -> None:
        for buffer in (self._weights, self._average, self._squares, self._base):
            buffer.replace(buffer.data[:0])
        self._facts.data[:] = 0

    def _recode(self, ended: Round, targets: Targets) -> None:
        """Takes new quantiles, categories and classes. Their weights start at zero, and the others stay."""
        coding = [_coding_of(values, self._ramps) for values in sorted_columns(ended.memory)]
        self._coding.replace(np.reshape(coding, (self._width, RAMPS + 3 * self._ramps)))
        before = self._values.fit(ended.memory, targets.leading, self._most_values)
        hidden, outputs = self._inputs + WIDTH, len(targets.values)
        if self._weights.size:
            old = self._outputs
            sources = np.concatenate(
                [
                    np.arange(hidden + old),
                    np.full(outputs - old, -1),
                    np.where(before < 0, -1, hidden + old + before),
                ]
            )
            for buffer in (self._weights, self._average, self._squares):
                buffer.replace(np.vstack([buffer.used, np.zeros(WIDTH, np.float32)])[sources])
        else:
            weights = np.zeros((hidden + outputs + len(before), WIDTH), np.float32)
            weights[:hidden] = ended.random.normal(0, WIDTH**-0.5, (hidden, WIDTH))
            weights[: self._inputs] *= (WIDTH / (2 * self._width + self._columns + 1)) ** 0.5
            weights[1 : self._inputs - 1 : FIRST_RAMP_INPUT + self._ramps] = (
                0  # Missing means usual, at first.
            )
            for buffer in (self._weights, self._average):
                buffer.replace(weights)
            self._squares.replace(np.zeros_like(weights))
        self._facts.data[CODED_AT] = ended.age

    def _train(self, ended: Round, targets: Targets) -> None:
        facts, params, remembered = self._facts.data, self.params, len(ended.memory)
        passes = max(params.passes * ended.effort * min(_YOUTH / ended.age, 1) ** 2, _FEWEST_PASSES)
        steps = max(round(passes * ended.rows / BATCH), _FEWEST_STEPS, 300 * ended.last * (remembered < 50))
        drawn = ended.random.integers(remembered, size=steps * BATCH)
        fresh = min(ended.rows, remembered, len(drawn) // 2)
        drawn[:fresh] = np.arange(remembered - fresh, remembered)
        ended.random.shuffle(drawn)

        count = self._weights.size
        weights, average, squares, momentum, gradient, transposed, first_errors, second_errors = (
            aligned_layers(*[count] * 5, WIDTH, BATCH, BATCH)
        )
        weights[:], average[:], squares[:] = self._weights.used, self._average.used, self._squares.used
        training = Training(average, squares, momentum, gradient, transposed, first_errors, second_errors)
        net, layers = self._net(weights, targets.base), self._layers(BATCH, len(targets.values))
        calm = min(_FEW_ROWS / remembered, 1) ** 0.5
        raw, sparse = ended.memory.raw, ended.memory.sparse
        for step, batch in enumerate(drawn.reshape(steps, BATCH), int(facts[STEPS]) + 1):
            backprop.forward(net, raw, sparse, batch, layers)
            backprop.backward(
                net, sparse, batch, layers, training, targets.values, targets.weights, self._task.kind,
                calm * params.learning_rate, calm * params.weight_decay,
                1 / min(max(_AVERAGED_SHARE * step, 1), _MOST_AVERAGED),
                1 / (1 - backprop.SQUARES_KEPT**step),
            )  # fmt: skip
        facts[STEPS] += steps
        self._weights.replace(weights)
        self._average.replace(average)
        self._squares.replace(squares)


def _coding_of(values: Floats, ramps: int) -> Floats:
    """From a number's sorted values."""
    coding = np.zeros(RAMPS + 3 * ramps)
    if len(values) and values[-1] > values[0]:
        halves, centre = values / 2, values[len(values) // 2]
        ends = len(values) // 40
        spread = (halves[-1 - ends] - halves[ends]) / 2 or halves[-1] - halves[0]
        inverse = 1 / max(spread, 1e-300)
        with np.errstate(over="ignore"):
            knots = (
                (halves[np.linspace(0, len(values) - 1, max(ramps, 1) + 1).astype(int)] - centre / 2)
                * inverse
                * 2
            )
        knots = np.unique(knots.clip(-1e3, 1e3).round(6))
        coding[:RAMPS] = centre, inverse, 1.5 * np.abs(knots).max()
        starts, inverses, usual = coding[RAMPS:].reshape(3, ramps)[:, : len(knots) - 1]
        starts[:], inverses[:] = knots[:-1][:ramps], 1 / np.diff(knots)[:ramps]
        usual[:] = (-starts * inverses).clip(0, 1)
    return coding


def _rectified(nets: Floats, usual: Floats) -> tuple[Floats, Floats]:
    """Each unit's mean slope between its usual net and each row's, and its usual value."""
    usual_units, gaps = np.maximum(usual, 0), nets - usual
    slopes = (np.maximum(nets, 0) - usual_units) / np.where(gaps == 0, 1, gaps)
    slopes[:, -1], usual_units[-1] = 0, 1
    return slopes, usual_units


RULE = Rule(
    name="mlp",
    summary="A multilayer perceptron, which learns curves and interactions.",
    params=Params,
    learner=Network,
    replays=True,
    most_classes=MOST_CLASSES,
    reads_text=False,
    probabilities=True,
)
