"""Fits and trials, with their traces."""

from typing import Literal

from pydantic import BaseModel, Field

from tricklefit.replies.writes import BodyNotes, Queued
from tricklefit.values import Label


class TraceStep(BaseModel):
    """`net` and `output` are from before the step, `weights` and `bias` from after it."""

    epoch: int
    x: list[float | None]
    target: Label
    net: float | list[float]
    output: Label | None
    weights: list[float] | list[list[float]]
    bias: float | list[float]


class FitOutcome(BaseModel):
    converged: bool | None = None
    epochs: int | None = None
    skipped_steps: int | None = Field(None, description="Steps left out because they would overflow.")
    classes: list[Label] | None = None
    trace: list[TraceStep] | None = None
    trace_truncated: bool | None = None


class FitResult(FitOutcome, Queued, BodyNotes):
    status: Literal["queued", "done", "cancelled"]
    poll: str | None = Field(None, description="Where to ask for the result.")


class DenseWeights(BaseModel):
    weights: list[float] | list[list[float]]
    bias: float | list[float]


class TrialResult(FitOutcome):
    initial: DenseWeights
    final: DenseWeights
