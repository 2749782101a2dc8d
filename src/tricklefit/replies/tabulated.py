"""The tables of a fit's trace and of a model's weights."""

from typing import Any

from tricklefit.replies import explanations, fits
from tricklefit.replies.tabular import Columns, Tabular, columns_of


class FitResult(fits.FitResult, Tabular):
    def _main_table(self) -> Columns:
        return columns_of(self.trace or [self])


class Weights(explanations.Weights, Tabular):
    def _by_row(self) -> Columns:
        weights: list[Any] = self.weights
        if not isinstance(self.bias, list):
            return {"features": self.features, "weights": weights}
        by_class = zip(self.classes or (), weights, strict=True)
        return {"features": self.features} | {f"weights.{label}": own for label, own in by_class}
