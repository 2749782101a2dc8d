"""Fits and trials, with their traces."""

from typing import Literal

from pydantic import BaseModel, Field

from tricklefit.replies.tabular import Columns, Tabular, columns_of
from tricklefit.replies.writes import BodyNotes, Queued
from tricklefit.values import Label


class TraceStep(BaseModel):
    """`net` and `output` are from before the step, `weights` and `bias` from after it."""

    epoch: int
    x: list[float | None]
    target: Label
    net: float | list[float]
    output: Label | None
    error: float | None = Field(
        None,
        description="Target minus net (`threshold_perceptron`: minus output), where the rule's formula has it.",
    )
    rate: float | None = Field(None, description="Adaline: the rate used, if this step was shortened.")
    weights: list[float] | list[list[float]]
    bias: float | list[float]


class FitOutcome(BaseModel):
    converged: bool | None = Field(None, description="The rule has stopped moving, with or without mistakes.")
    epochs: int | None = None
    mistakes: int | None = Field(None, description="The rows that get a wrong class from the fitted model.")
    mae: float | None = Field(None, description="Regression: the fitted model's mean error on the rows.")
    skipped_steps: int | None = Field(None, description="Steps left out because they would overflow.")
    classes: list[Label] | None = None
    trace: list[TraceStep] | None = None
    trace_truncated: bool | None = None


class FitResult(FitOutcome, Queued, BodyNotes, Tabular):
    status: Literal["queued", "done", "cancelled"]
    poll: str | None = Field(None, description="Where to ask for the result.")

    def _main_table(self) -> Columns:
        return columns_of(self.trace or [self])


class DenseWeights(BaseModel):
    weights: list[float] | list[list[float]]
    bias: float | list[float]


class NetworkEpoch(BaseModel):
    """How a network does after an epoch."""

    epoch: int
    mistakes: int | None = None
    log_loss: float | None = None
    mae: float | None = None
    scores: list[float] | list[list[float]] = Field(description="For each of the `probes`.")


class TrialResult(FitOutcome):
    """A linear rule gives its weights. No weights describe `mlp`, which gives its `history`."""

    initial: DenseWeights | None = None
    final: DenseWeights | None = None
    history: list[NetworkEpoch] | None = None
