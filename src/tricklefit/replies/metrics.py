"""Scores, the learning curve and drift events."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from tricklefit.replies.tabular import Columns, Tabular, columns_of
from tricklefit.values import Label


class NextSample(BaseModel):
    """What holds only if every label is learned before the next prediction is asked for."""

    accuracy: float | None = None
    mae: float | None = None
    last_label: float = Field(description="The same score for repeating the previous sample's label.")


class ClassScores(BaseModel):
    label: Label
    support: int
    precision: float
    recall: float
    f1: float


class Scores(Tabular):
    samples: int
    accuracy: float | None = None
    macro_f1: float | None = None
    log_loss: float | None = None
    baseline_log_loss: float | None = Field(
        None, description="That of always giving each class's overall rate."
    )
    auc: float | None = None
    predicted_rate: float | None = Field(
        None, description="Binary: the mean probability of the positive class."
    )
    actual_rate: float | None = Field(
        None, description="Binary: the share of the samples that were positive."
    )
    mae: float | None = None
    rmse: float | None = None
    r2: float | None = None
    interval_coverage: float | None = Field(None, description="How often the 90% interval held the label.")
    next_sample: NextSample | None = None
    baselines: dict[str, float] = Field(
        {}, description="Accuracy of `majority` and `last_label`, or MAE of `mean` and `last_label`."
    )
    per_class: list[ClassScores] | None = None
    confusion: list[list[int]] | None = Field(
        None, description="Rows are true classes and columns predicted ones, in the order of `per_class`."
    )


class DistanceScores(BaseModel):
    """Recent MAE or accuracy of forecasts that reach so far beyond the last label."""

    up_to: float = Field(description="In seconds, or in the unit of a `time` that is a number.")
    samples: int
    model: float
    last_label: float
    seasonal: float = Field(description="The same for repeating the label of the last like day or week.")
    interval_coverage: float | None = None


class Metrics(Scores):
    scored_on: Literal["rows_ahead", "next_sample"] = Field(
        description="`rows_ahead`: on predictions made up to 1,000 samples before their label."
    )
    beats_baseline: bool | None = Field(None, description="Absent while there are too few samples to say.")
    verdict: str | None = Field(None, description="The recent score beside its baseline, in words.")
    recent: Scores | None = None
    by_distance: list[DistanceScores] | None = Field(None, description="With `time`; the nearest first.")


class CurvePoint(BaseModel):
    """Accuracy or MAE over the stretch that ends at `samples`."""

    samples: int
    model: float
    naive: float = Field(description="The majority class, or the mean.")
    last_label: float


class DriftEvent(BaseModel):
    """Accuracy or MAE before and after a change noticed at `samples`."""

    samples: int
    before: float
    after: float


class RestoreMark(BaseModel):
    """A restore or reset in the model's present history."""

    samples: int = Field(description="Its place on the learning curve.")
    position: int
    undid_after: int = Field(description="It undid what was learned after this position; -1 for a reset.")
    reset: bool


class ChallengerReport(Tabular):
    rule: str
    spec: dict[str, Any] = Field(description="The fields that differ from the model's.")
    samples: int = Field(
        description="The latest ones that both were scored on: about half of all that they share."
    )
    scored_on: Literal["rows_ahead", "next_sample"]
    metric: Literal["accuracy", "mae"]
    model: float | None = None
    challenger: float | None = None
    better: Literal["model", "challenger"] | None = Field(None, description="Absent while it may be chance.")
    verdict: str


class MetricsReport(Tabular):
    metrics: Metrics
    history: list[CurvePoint]
    drift: list[DriftEvent]
    restores: list[RestoreMark] = Field([])
    recent_predictions: list[tuple[float, float]] | None = Field(
        None, description="Regression: the latest (target, prediction) pairs."
    )
    position: int

    def _main_table(self) -> Columns:
        return columns_of(self.history)


class KeyScores(BaseModel):
    key: str
    samples: int
    mae: float | None = Field(None, description="Over about its last 50 samples, as is `accuracy`.")
    accuracy: float | None = None
    noise: float | None = Field(
        None, description="Regression: the usual size of its errors, without outliers."
    )


class KeyMetrics(Tabular):
    keys: list[KeyScores] = Field(description="Those that do worst come first.")
    total: int = Field(description="How many keys the model holds.")
    dropped: int = Field(description="Idle ones that have made room for new ones.")
    position: int

    def _main_table(self) -> Columns:
        return columns_of(self.keys)
