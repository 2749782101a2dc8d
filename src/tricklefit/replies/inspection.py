"""The model that a table calls for."""

from pydantic import BaseModel, Field

from tricklefit.replies.writes import TableLayout
from tricklefit.schema import FeatureType, Task
from tricklefit.values import Label


class InspectedColumn(BaseModel):
    name: str
    type: FeatureType | None = Field(None, description="Absent if the column is not a feature.")
    left_out: str | None = Field(None, description="Why it is not a feature.")
    examples: list[str]
    warning: str | None = Field(None, description="What in its values may not be read as it was meant.")


class Inspection(BaseModel):
    """`task`, `classes`, `missing`, `time`, `per` and the columns that have a `type` make up a model's spec."""

    columns: list[InspectedColumn]
    target: str
    task: Task
    classes: list[Label] | None = Field(
        None, description="Binary: [negative, positive]. Multiclass: only where some label means missing."
    )
    missing: list[str] = Field(description="Markers for a missing value that were seen among numbers.")
    rows: int
    layout: TableLayout | None = None
    sorted_by_label: bool = Field(
        description="The order is tied to the labels and to no time, so learn the rows with `?shuffle=true`."
    )
    ordered_by: str | None = Field(None, description="The times that explain such a tie, and keep the order.")
    time: str | None = Field(None, description="The column that seems to say when each row happened.")
    per: str | None = Field(
        None, description="The column whose values each seem to have a series of their own."
    )

    @property
    def features(self) -> dict[str, FeatureType]:
        return {column.name: column.type for column in self.columns if column.type}
