"""What a model asks of its learners, and how a rule says which learners a model gets."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tricklefit.batch import Floats
from tricklefit.core.features.memory import RowMemory
from tricklefit.core.features.stage import FeatureStage, Rows
from tricklefit.core.jit.compiled import Bytes, InputVector
from tricklefit.core.state import State
from tricklefit.core.tasks import Task
from tricklefit.schema import ModelSpec, Strict
from tricklefit.schema import Task as TaskName
from tricklefit.values import Label

UNDECIDED, NEGATIVE, POSITIVE = -1, 0, 1


class Labels(NamedTuple):
    targets: InputVector
    weights: InputVector
    """Empty if all are 1."""
    skipped: Bytes
    """Set by a learner for each row whose step would have overflowed."""


class Parts(NamedTuple):
    """One output's score for each row, split into terms that add up to it."""

    bias: Floats
    inputs: Floats
    """(rows, numbers + categories and texts): what an input adds as a whole."""
    features: Floats
    """What each entry of `Rows.sparse` adds on top of that."""


class Round(NamedTuple):
    """What a learner may go over again when a round of samples ends."""

    memory: RowMemory
    rows: int
    """How many samples this round had. Those that found room are the memory's last."""
    age: int
    """The count of samples. Drift that outdates the memory sets it back to the rows that stay."""
    effort: float
    """From 0 to 1: how much of its usual work the learner's share pays for."""
    random: np.random.Generator
    """Seeded by the count of samples, so that the same stream gives the same bits."""
    last: bool = False
    """This round ends a fit, so work that would wait for more samples is done now."""
    new_values: bool = False
    """An input has moved on, or the rows that have an added one have doubled: it is time to take its values in."""


@dataclass(frozen=True)
class Setup:
    """What a learner is built from."""

    state: State
    task: Task
    features: FeatureStage
    budget: int
    """The bytes that this learner's growing arrays may take."""
    blended: bool
    """The model works in rounds, and so needs `add_frozen_scores`."""


class Learner(ABC):
    """Keeps all that it has learned in arrays of the model's `State`, under its own name.

    It learns row by row in `learn`, or from remembered rows in `end_round`, or both.
    """

    def __init__(self, setup: Setup, name: str, candidate: "Candidate") -> None:
        self.name, self.rule, self.corrects = name, candidate.rule, candidate.corrects
        self.replays = candidate.replays
        self.set_params(candidate.params)

    def set_params(self, params: "RuleParams") -> None:
        self.params = params

    @abstractmethod
    def add_scores(self, rows: Rows, factor: float, scores: Floats) -> bool:
        """Adds `factor` times its scores, which are (rows, outputs), and says whether all are finite."""

    @abstractmethod
    def explain(self, rows: Rows, outputs: NDArray[np.intp]) -> Parts:
        """Splits the score of one output for each row."""

    @abstractmethod
    def renumber(self, new_numbers: NDArray[np.int32]) -> None:
        """The vocabulary has dropped the features marked -1, and closed the gaps."""

    @abstractmethod
    def check(self) -> None:
        """Refuses stored state that a kernel could not trust."""

    def add_frozen_scores(self, rows: Rows, scores: Floats) -> None:
        """The scores of the learner as it was when the round began."""
        self.add_scores(rows, 1.0, scores)

    def grow(self) -> None:  # noqa: B027
        """The task may have new classes, and the vocabulary new features."""

    def learn(self, rows: Rows, labels: Labels, first: int, end: int, scores: Floats) -> None:  # noqa: B027
        """Scores each row and then learns it. In a blend, `scores` come filled with the frozen ones."""

    def rescale(self, jump: Floats) -> None:  # noqa: B027
        """The standardisation of `Rows.numbers` has changed."""

    def end_round(self, ended: Round) -> None:  # noqa: B027
        """In a blend: the time to learn from the memory, and to freeze."""

    def budget_shares(self) -> Floats | None:
        """The part of its budget that each feature of the vocabulary takes, if features take any."""
        return None

    @property
    def full(self) -> bool:
        """New features are being passed over for want of room."""
        return False

    @property
    def crowded(self) -> bool:
        """It is time for stale features to make room."""
        return False


class RuleParams(Strict):
    fixed: ClassVar[set[str]] = {"init", "seed", "average", "covariance", "prior_variance", "sparse_variance"}
    """Params that shape the state, so that they cannot change after creation."""

    @property
    def boundary(self) -> float:
        """The score that divides the two classes of a binary task."""
        return 0.0

    def output_bytes(self, width: int, blended: bool) -> int:
        """What each class takes outside the learner's budget, with so many number features."""
        return 0


class Candidate(NamedTuple):
    """A learner of a model, as it is stored with the model."""

    rule: "Rule"
    params: RuleParams
    replays: bool = False
    """It needs the memory of rows."""
    corrects: str | None = None
    """The learner whose errors it learns in place of the labels. The blend weighs the sum of the two."""


@dataclass(kw_only=True)
class Rule:
    """What users name in a spec: one learner, or a blend of several."""

    name: str
    summary: str
    params: type[RuleParams]
    tasks: tuple[TaskName, ...] = ("binary", "multiclass", "regression")
    """The first is the default, unless the rule is blended."""
    learner: Callable[[Setup, str, Candidate], Learner] | None = None
    candidates: Callable[[ModelSpec], dict[str, Candidate]] | None = None
    """In place of `learner`: those that run side by side."""
    replays: bool = False
    """Its learner works from the memory of rows. Alone it is a blend of one, which calibrates it."""
    most_classes: int | None = None
    reads_text: bool = True
    classes: tuple[Label, Label] = (0, 1)
    on_boundary: int = POSITIVE
    scale: bool = True
    probabilities: bool = False
    """The scores are log-odds."""
    stops_when_clean: bool = False
    """`fit` ends after an epoch without an update, rather than when the weights stand still."""

    @property
    def blended(self) -> bool:
        return self.replays or self.candidates is not None
