"""scikit-learn estimators over `tricklefit.local`. They need the extra `sklearn`."""

from tricklefit.sklearn.estimators import TricklefitClassifier, TricklefitRegressor

__all__ = ["TricklefitClassifier", "TricklefitRegressor"]
