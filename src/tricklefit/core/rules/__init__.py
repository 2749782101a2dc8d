"""The rules, one file each."""

from tricklefit.core.rules import (
    adaline,
    arow,
    auto,
    logistic,
    multiclass_perceptron,
    passive_aggressive,
    perceptron,
    rls,
    threshold_perceptron,
)

RULES = {
    module.RULE.name: module.RULE
    for module in (
        auto,
        perceptron,
        threshold_perceptron,
        adaline,
        multiclass_perceptron,
        passive_aggressive,
        logistic,
        arow,
        rls,
    )
}
