"""What a back-test gives."""

from typing import Any

from pydantic import Field

from tricklefit.replies.metrics import Scores
from tricklefit.replies.tabular import Columns, Tabular
from tricklefit.values import Label


class Backtest(Tabular):
    """The lists have an item for each row, in the order that the rows were given."""

    y: list[Any] = Field(description="What was predicted at the row's time.")
    score: list[float | None]
    probability: list[float | None] | None = None
    interval: list[list[float]] | None = None
    label: list[Label | None] = Field(description="What `y` is scored against; None if the row has none.")
    labels_known: list[int] = Field(description="How many of these rows' labels the model had by then.")
    metrics: Scores
    expired: int = Field(description="Rows whose label did not come within `wait_seconds`.")

    def _by_row(self) -> Columns:
        return {name: values for name, values in self if isinstance(values, list)}
