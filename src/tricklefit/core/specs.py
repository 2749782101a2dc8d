"""Checks a spec against its rule, fills in the defaults, and divides the model's byte budget."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from tricklefit import limits
from tricklefit.core.ensemble import candidates
from tricklefit.core.features.calendar import dense_width
from tricklefit.core.learners.linear import rules
from tricklefit.core.learners.linear.params import InitialWeights, LinearParams
from tricklefit.core.learners.mlp import network
from tricklefit.core.learners.protocol import Candidate, Rule, RuleParams
from tricklefit.core.learners.trees import forest
from tricklefit.core.state import require
from tricklefit.errors import Conflict, Invalid, from_validation, shown
from tricklefit.ingest.columns import Columns, Targets
from tricklefit.replies import RuleInfo
from tricklefit.schema import ModelSpec, Task

RULES: dict[str, Rule] = {
    rule.name: rule
    for rule in (candidates.AUTO, candidates.LINEAR, network.RULE, forest.RULE, *rules.RULES.values())
}

# Parts of a model's byte budget. What replays rows takes its part from that of the sparse weights.
VOCABULARY_SHARE, CELL_SHARE = 1 / 4, 1 / 2
_MEMORY_SHARE, _REPLAYER_SHARE = 0.1, 0.05
_HELD_SHARE = 0.1
_MOST_LEARNERS = 8


class _StoredLearner(BaseModel):
    rule: str
    params: dict[str, Any] = {}
    replays: bool = False
    corrects: str | None = None


class _StoredBlueprint(BaseModel):
    learners: dict[str, _StoredLearner] = Field(min_length=1, max_length=_MOST_LEARNERS)
    input_ids: dict[str, int]
    cross_ids: list[int]


class Blueprint(NamedTuple):
    """What a spec came to when its model was made. It is stored, so that later defaults leave the model alone."""

    learners: dict[str, Candidate]
    input_ids: dict[str, int]
    """Features are keyed by these, and not by their input's place in the spec."""
    cross_ids: list[int]

    def dump(self) -> dict[str, Any]:
        learners = {
            name: {"rule": rule.name, "params": params.model_dump(), "replays": replays, "corrects": corrects}
            for name, (rule, params, replays, corrects) in self.learners.items()
        }
        return {"learners": learners, "input_ids": self.input_ids, "cross_ids": self.cross_ids}

    @classmethod
    def parse(cls, spec: ModelSpec, dumped: Any) -> Self:
        stored, learners = _StoredBlueprint.model_validate(dumped), dict[str, Candidate]()
        for name, learner in stored.learners.items():
            rule = _rule(learner.rule)
            require(rule.learner and spec.task in rule.tasks and name.isalpha(), "a learner's rule")
            require(rule.name == spec.rule or _rule(spec.rule).candidates, "a learner's rule")
            if learner.corrects:
                base = learners.get(learner.corrects)
                require(base and base.rule.replays and spec.task == "regression", "what a learner corrects")
            params = _params(rule, learner.params)
            learners[name] = Candidate(rule, params, learner.replays or rule.replays, learner.corrects)
        require(len(learners) == 1 or _rule(spec.rule).candidates, "the number of learners")
        ids = set(stored.input_ids.values())
        require(
            stored.input_ids.keys() == spec.feature_types.keys() and len(ids) == len(stored.input_ids),
            "an id",
        )
        require(min(ids) >= 0 and max(ids) < 10 * limits.FEATURES, "an input's id")
        cross_ids = set(stored.cross_ids) & set(range(limits.CROSSES))
        require(len(cross_ids) == len(stored.cross_ids) == len(spec.crosses), "a cross's id")
        return cls(learners, stored.input_ids, stored.cross_ids)


class Budgets(NamedTuple):
    vocabulary: int
    sparse_weights: int
    """For each linear learner."""
    replayer: int
    """For each other learner."""
    memory: int
    panel: int
    """For keys and their histories."""
    held: int
    """For late labels that wait for the defaults before them."""
    rest: float
    """For the dense weights and the confusion matrix."""

    def of(self, candidate: Candidate) -> int:
        return self.replayer if candidate.rule.replays else self.sparse_weights


@dataclass(frozen=True)
class Plan:
    """A resolved spec, with what follows from it."""

    spec: ModelSpec
    task: Task
    rule: Rule
    params: RuleParams
    columns: Columns
    blueprint: Blueprint
    budgets: Budgets
    class_limit: int
    fits: bool

    @property
    def linear(self) -> bool:
        """The score is `weights · x + bias`."""
        learners = self.blueprint.learners.values()
        return not self.has_panel and all(isinstance(learner.params, LinearParams) for learner in learners)

    @property
    def has_panel(self) -> bool:
        return self.budgets.panel > 0

    def check_fit(self, samples: int, *, trace: bool) -> None:
        if not samples:
            raise Invalid("a fit needs at least one sample", code="no_samples")
        if trace:
            if self.columns.strings:
                raise Invalid("a trace needs a model with number features only").at(field="trace")
            self.check_linear()

    def check_linear(self) -> None:
        if self.has_panel:
            raise Conflict(
                "with time or per, a score depends on earlier labels or on its key, so no weights describe this "
                "model: read its importance, or explain a prediction",
                code="not_linear",
            )
        if not self.linear:
            raise Conflict(
                "this model has a network or trees, so no weights describe it: read its importance, "
                'explain a prediction, or create it with "rule": "linear"',
                code="not_linear",
            )

    def check_room(self) -> None:
        if not self.fits:
            raise Invalid(
                f"the weights would not fit in the model's {(self.spec.max_state_bytes or 0) / limits.MIB:.3g} MiB: "
                "use fewer features or classes, or a diagonal covariance",
                code="state_too_large",
                field="features",
            )


def describe_rules() -> list[RuleInfo]:
    return [
        RuleInfo(
            name=rule.name,
            summary=rule.summary,
            tasks=list(rule.tasks),
            scale=rule.scale,
            probabilities=rule.probabilities,
            params={name: _self_contained(schema) for name, schema in _param_schemas(rule).items()},
        )
        for rule in RULES.values()
    ]


def _param_schemas(rule: Rule) -> dict[str, Any]:
    return dict(rule.params.model_json_schema()["properties"])


def _self_contained(schema: dict[str, Any]) -> dict[str, Any]:
    options = [
        InitialWeights.model_json_schema() if "$ref" in one else one for one in schema.get("anyOf", [])
    ]
    return schema | {"anyOf": options} if options else schema


def _rule(name: str) -> Rule:
    if name not in RULES:
        raise Invalid(f"no rule {shown(name)}; there are {', '.join(RULES)}", field="rule")
    return RULES[name]


def plan_for(spec: ModelSpec, stored: Blueprint | None = None, *, revision: int = 0) -> Plan:
    rule = _rule(spec.rule)
    task, params = _task(spec, rule), _params(rule, spec.params)
    if task == "regression" and (spec.classes or spec.class_weights):
        raise Invalid("a regression model has no classes", field="classes")
    if task == "binary" and spec.retired_classes:
        raise Invalid("a binary model needs both its classes", field="retired_classes")
    if task == "binary" and len(spec.classes or rule.classes) != 2:
        raise Invalid("a binary model has two classes, [negative, positive]", field="classes")
    spec = spec.model_copy(
        update={
            "task": task,
            "classes": spec.classes or (list(rule.classes) if task == "binary" else None),
            "params": params.model_dump(),
            "max_state_bytes": spec.max_state_bytes or limits.STATE_BYTES,
            "scale": rule.scale if spec.scale is None else spec.scale,
        }
    )
    columns = Columns(spec, revision)
    _check_labels(spec, columns)
    _check_init(spec, params, dense_width(spec))
    _check_panel(spec, rule)
    if not rule.reads_text and "text" in columns.types.values():
        raise Invalid(
            f"{rule.name} learns from numbers and categories; for text use auto or linear", field="features"
        )
    if len(spec.classes or ()) > (rule.most_classes or limits.CLASSES):
        raise Invalid(
            f"{rule.name} learns at most {rule.most_classes} classes; use auto or linear", field="classes"
        )

    own = {rule.name if rule.replays else "learner": Candidate(rule, params, rule.replays)}
    ids = {name: place for place, name in enumerate(columns.strings + columns.numbers)}
    today = Blueprint(rule.candidates(spec) if rule.candidates else own, ids, list(range(len(spec.crosses))))
    blueprint = stored._replace(learners=stored.learners if rule.candidates else own) if stored else today
    # From the spec alone, since a process that only queues samples never loads the stored model.
    room = min(_classes_that_fit(spec, columns, today, rule.blended), rule.most_classes or limits.CLASSES)
    needed = (len(spec.classes or ()) or 2) if task == "multiclass" else 1
    budgets = _budgets(spec, columns, blueprint, rule.blended)
    return Plan(spec, task, rule, params, columns, blueprint, budgets, max(room, needed), room >= needed)


def with_params(spec: ModelSpec, changes: dict[str, Any]) -> ModelSpec:
    rule = RULES[spec.rule]
    params = _params(rule, spec.params | changes).model_dump()
    for name in rule.params.fixed & changes.keys():
        if params[name] != spec.params[name]:
            raise Invalid(f"{name} is set when a model is created", field=f"params.{name}")
    return spec.model_copy(update={"params": params})


def _task(spec: ModelSpec, rule: Rule) -> Task:
    if spec.task and spec.task not in rule.tasks:
        raise Invalid(f"{rule.name} learns {' or '.join(rule.tasks)}, not {spec.task}", field="task")
    if spec.task:
        return spec.task
    if spec.classes:
        suited = [task for task in rule.tasks if task == "multiclass" or len(spec.classes) == 2]
        return next((task for task in suited if task != "regression"), rule.tasks[0])
    if rule.blended:
        raise Invalid('say what to learn: "task" is binary, multiclass or regression', field="task")
    return rule.tasks[0]


def _params(rule: Rule, given: dict[str, Any]) -> RuleParams:
    for name in given.keys() - rule.params.model_fields.keys():
        known = ", ".join(rule.params.model_fields) or "none"
        raise Invalid(f"{rule.name} has no param {shown(name)}; it has {known}", field=f"params.{name[:60]}")
    try:
        return rule.params.model_validate(given)
    except ValidationError as error:
        raise from_validation(error.errors(), "params") from None


def _check_labels(spec: ModelSpec, columns: Columns) -> None:
    labels: list[tuple[str, object]] = [("class_weights", label) for label in spec.class_weights]
    if len({spec.key_of(label) for label in spec.class_weights}) < len(labels):
        hint = "" if spec.match_case else "; letter case tells classes apart only with match_case"
        raise Invalid(f"two class weights are for the same class{hint}", field="class_weights")
    if spec.late_labels and spec.late_labels.default is not None:
        labels.append(("late_labels.default", spec.late_labels.default))
    for field, label in labels:
        try:
            Targets(columns).code(label)
        except Invalid as error:
            raise error.at(field=field) from None


def _check_panel(spec: ModelSpec, rule: Rule) -> None:
    if not (field := "time" if spec.time else "per" if spec.per else None):
        return
    if not rule.blended:
        raise Invalid(f"{rule.name} takes no {field}; use auto, linear, mlp or trees", field=field)
    if not spec.scale:
        raise Invalid(f'{field} needs "scale": true', field=field)
    if candidates.labels_in_runs(spec):
        raise Invalid(
            f"{field} cannot go with a default late label, since defaults arrive long after the labels beside them",
            field=field,
        )


def _check_init(spec: ModelSpec, params: RuleParams, width: int) -> None:
    if not (isinstance(params, LinearParams) and isinstance(params.init, InitialWeights)):
        return
    if spec.scale:
        raise Invalid('initial weights need "scale": false, as no scale is known yet', field="params.init")
    if spec.task == "multiclass" and not spec.classes:
        raise Invalid('initial weights need the list of "classes"', field="params.init")
    outputs = (len(spec.classes or []),) if spec.task == "multiclass" else ()
    rows = params.init.weights
    ragged = len({np.shape(row) for row in rows}) > 1
    if ragged or np.shape(rows) != (*outputs, width) or np.shape(params.init.bias) not in ((), outputs):
        each = " for each class" if outputs else ""
        raise Invalid(f"expected {width} weights and a bias{each}", field="params.init")


def _budgets(spec: ModelSpec, columns: Columns, blueprint: Blueprint, blended: bool) -> Budgets:
    total, learners = spec.max_state_bytes or limits.STATE_BYTES, blueprint.learners.values()
    panel = total // 2 if spec.time or spec.per else 0
    total -= panel
    replayers = sum(candidate.rule.replays for candidate in learners)
    memory = _MEMORY_SHARE * (any(candidate.replays for candidate in learners) or bool(spec.time))
    replaying = memory + replayers * _REPLAYER_SHARE
    # A blend's intervals have a linear learner of their own.
    linear = len(learners) - replayers + (blended and columns.regression)
    growing = VOCABULARY_SHARE + CELL_SHARE if columns.strings else replaying
    held = _HELD_SHARE * (blended and candidates.labels_in_runs(spec))
    return Budgets(
        vocabulary=int(total * VOCABULARY_SHARE),
        sparse_weights=int(total * (CELL_SHARE - replaying) / max(linear, 1)),
        replayer=int(total * _REPLAYER_SHARE),
        memory=int(total * memory),
        panel=panel,
        held=int(total * held),
        rest=total * (1 - growing - held) - min(limits.MIB, total / 8) - 120 * dense_width(spec),
    )


def _classes_that_fit(spec: ModelSpec, columns: Columns, blueprint: Blueprint, blended: bool) -> int:
    width = dense_width(spec)
    each = sum(one.params.output_bytes(width, blended) for one in blueprint.learners.values())
    counts, room = np.arange(1, limits.CLASSES + 1), _budgets(spec, columns, blueprint, blended).rest
    return int(np.count_nonzero(counts * (each + 8.0 * (counts + 2)) <= room))
