"""Predictions and evaluations."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, WithJsonSchema

from tricklefit.replies.explanations import Explanation
from tricklefit.replies.metrics import Scores
from tricklefit.replies.tabular import Columns, Tabular, columns_of
from tricklefit.replies.writes import BodyNotes
from tricklefit.values import Label

IdStatus = Literal["kept", "repeated", "conflict"]
# A Python caller knows which of these its model gives, so only the OpenAPI document spells them out.
_Predicted = Annotated[
    Any, WithJsonSchema(TypeAdapter(Label | list[Label | list[float] | None] | None).json_schema())
]
PER_ROW = ("y", "score", "probability", "top", "explanation", "interval", "id_status")
"""The fields of a `Prediction` that have an item for each row of a batch."""


class RankedClass(BaseModel):
    y: Label
    score: float
    probability: float | None = None


class Prediction(Tabular):
    """Each field but `position`, `classes` and the two about columns is a list for a batch."""

    y: _Predicted = Field(
        description="A label, a number, or null if undecided or not likely enough; all scores for multiclass identity."
    )
    score: float | list[float | None] | None = Field(description="The net (multiclass: of the best class).")
    position: int
    probability: float | list[float | None] | None = Field(
        None, description="Of the positive class (multiclass: of the best class)."
    )
    classes: list[Label] | None = None
    top: list[RankedClass] | list[list[RankedClass]] | None = None
    explanation: Explanation | list[Explanation] | None = None
    interval: list[float] | list[list[float]] | None = None
    id_status: IdStatus | list[IdStatus] | None = None
    ignored_columns: list[str] | None = None
    absent_columns: list[str] | None = Field(
        None, description="With `time`: features that the table lacks, taken as missing."
    )

    def _by_row(self) -> Columns:
        if not isinstance(self.score, list):
            return {}
        return {name: values for name in PER_ROW if (values := getattr(self, name)) is not None}


class EvaluatedRows(Tabular):
    """An item for each row that was scored, in the body's order."""

    y: list[Label | None] = Field(description="The prediction.")
    tail: list[float] | None = Field(
        None,
        description="The chance of a label at least this far off. Absent for rules that give no chances.",
    )

    def _by_row(self) -> Columns:
        return {name: values for name, values in self if values is not None}


class Evaluation(BodyNotes, Tabular):
    metrics: Scores
    rows: EvaluatedRows | None = None
    position: int

    def _main_table(self) -> Columns:
        return self.rows._by_row() if self.rows else columns_of([self.metrics])
