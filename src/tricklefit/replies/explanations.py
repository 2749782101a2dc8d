"""What a score is made of: weights, importance and explanations."""

from typing import Any

from pydantic import BaseModel, Field

from tricklefit.replies.tabular import Columns, Tabular
from tricklefit.values import Label


class InputPart(BaseModel):
    input: str
    part: float
    words: dict[str, float] | None = Field(None, description="Text: the same part, word by word.")
    usual: float | None = Field(
        None, description="A scaled number: the value that its part is measured from. Others count from 0."
    )
    unknown: bool | None = Field(
        None, description="Present if the model has not learned this category's value."
    )


class Explanation(BaseModel):
    """`bias` plus the inputs' parts is the score (multiclass: of the predicted class). The largest come first."""

    bias: float
    inputs: list[InputPart]
    contributions: dict[str, float] = Field(
        description="The same sum by feature: numbers, values and n-grams."
    )


class Categories(BaseModel):
    values: list[str] = Field(description="In the order that they were first learned.")
    total: int = Field(description="How many values of the feature the model knows.")
    position: int


class Series(BaseModel):
    """As the model keeps them: rows of one time are averaged, and a lone wild label is held back."""

    key: str | None = None
    times: list[float] = Field(description="The oldest first; Unix time for a `datetime`.")
    labels: list[float]
    position: int


class Weights(Tabular):
    weights: list[float] | list[list[float]]
    bias: float | list[float]
    features: list[str]
    classes: list[Label] | None = None
    position: int
    unspelled: int | None = Field(None, description="Pieces of text that are too rare to be listed.")
    next_offset: int | None = Field(None, description="Present when more features follow.")

    def _by_row(self) -> Columns:
        weights: list[Any] = self.weights
        if not isinstance(self.bias, list):
            return {"features": self.features, "weights": weights}
        by_class = zip(self.classes or (), weights, strict=True)
        return {"features": self.features} | {f"weights.{label}": own for label, own in by_class}


class StrongWeight(BaseModel):
    feature: str
    label: Label | None = None
    weight: float = Field(description="In the feature's own units.")
    strength: float = Field(description="The weight for one typical step of the feature; the sort key.")


class StrongestWeights(BaseModel):
    weights: list[StrongWeight]
    position: int


class InputImportance(BaseModel):
    input: str
    effect: float = Field(description="The typical size of its part in the score.")
    share: float = Field(description="Of the sum of all effects.")


class Importance(BaseModel):
    inputs: list[InputImportance]
    position: int
