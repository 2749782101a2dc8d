"""Compiles kernels ahead of their first call, which would otherwise hold up an event loop for seconds.

A first start takes a minute for all of them. So a server does that in the background, and lets a model's own go first.
"""

import threading
from collections.abc import Callable, Iterable
from typing import Any

from tricklefit.core import model  # noqa: F401  (It imports every kernel.)
from tricklefit.core.jit.compiled import KERNELS, Kernel
from tricklefit.core.learners.linear.learner import LinearRule
from tricklefit.core.learners.linear.rules import RULES, rls
from tricklefit.core.specs import Plan, plan_for
from tricklefit.schema import ModelSpec

LOAD_SECONDS = 3
"""How long a server waits for its kernels before it starts without them. Loading compiled ones takes less."""
# What newcomers are likeliest to try, in this order.
_FIRST_MODELS: list[dict[str, Any]] = [
    {"rule": "perceptron", "features": 1},
    {"task": "multiclass", "features": {"body": "text"}},
    {"task": "regression", "features": 1},
    {"task": "binary", "features": 1},
]
_urgent = threading.Lock()


def needed_by(plan: Plan) -> list[Kernel[..., Any]]:
    """One that this misses is simply compiled when it is called."""
    rules, spec = [candidate.rule for candidate in plan.blueprint.learners.values()], plan.spec
    rules += [rls.RULE] if plan.rule.blended and plan.task == "regression" else []
    own = [rule.kernels[plan.task] for rule in rules if isinstance(rule, LinearRule)]
    gives_odds = plan.rule.probabilities and plan.task != "regression"
    wanted = {
        "features.encoding": plan.columns.strings,
        "features.calendar": plan.columns.datetimes,
        "features.scaler": spec.scale and plan.columns.numbers,
        "learners.linear.loops.freeze": plan.rule.blended,
        "learners.linear.rebasing": spec.scale and plan.columns.numbers,
        "learners.linear.gaussian": spec.rule == "rls",
        "learners.mlp": any(rule.name == "mlp" for rule in rules),
        "learners.targets": any(rule.replays for rule in rules),
        "learners.trees": any(rule.replays for rule in rules),
        "ensemble": plan.rule.blended,
        "ensemble.intervals": plan.task == "regression",
        "metrics.next_sample": plan.rule.blended,
        "metrics.tally.tally_values": plan.task == "regression",
        "metrics.tally.tally_classes": plan.task != "regression",
        "metrics.tally.tally_odds": gives_odds,
        "odds.probabilities": gives_odds,
        "panel": plan.has_panel,
        "panel.trials": plan.task == "regression",
        "panel.horizons": spec.time,
        "panel.origins": spec.time,
    }
    unwanted = tuple(f"tricklefit.core.{part}" for part, is_wanted in wanted.items() if not is_wanted)
    of_rules = {kernel for rule in RULES.values() for kernel in rule.kernels.values()}
    return own + [
        kernel for kernel in KERNELS if not (kernel in of_rules or kernel.name.startswith(unwanted))
    ]


def is_ready_for(plan: Plan) -> bool:
    return compiled_share() == 1 or all(kernel.is_compiled for kernel in needed_by(plan))


def compiled_share() -> float:
    return sum(kernel.is_compiled for kernel in KERNELS) / len(KERNELS)


def compile_for(plan: Plan) -> None:
    with _urgent:
        for kernel, wait in _sharing(needed_by(plan)):
            kernel.compile(wait=wait)


def compile_rest(give_up: Callable[[], bool]) -> None:
    likeliest = [needed_by(plan_for(ModelSpec(name="m", **fields))) for fields in _FIRST_MODELS]
    for kernel, wait in _sharing([kernel for kernels in (*likeliest, KERNELS) for kernel in kernels]):
        with _urgent:
            if give_up():
                return
        kernel.compile(wait=wait)


def _sharing(kernels: list[Kernel[..., Any]]) -> Iterable[tuple[Kernel[..., Any], bool]]:
    """First those that no other process is at, and only then the ones that must be waited for."""
    return ((kernel, wait) for wait in (False, True) for kernel in kernels)
