"""What a change makes of a spec. The API works that out to check the change, and the worker again to apply it."""

from collections.abc import Collection, Sequence
from typing import Any

from pydantic import ValidationError

from tricklefit import limits
from tricklefit.core import specs
from tricklefit.errors import Conflict, Invalid, from_validation, shown
from tricklefit.schema import ModelChange, ModelSpec
from tricklefit.values import Label

# The fields that let callers go on sending what an earlier revision took.
FOR_CALLERS = ("former_features", "renamed_classes", "retired_classes")
# A challenger learns from the rows as they were read for its model, so it has no say in these.
_SHARED_FIELDS = (
    "name",
    "task",
    "classes",
    "missing",
    "match_case",
    "private_text",
    "late_labels",
    *FOR_CALLERS,
)


def revised(spec: ModelSpec, change: ModelChange) -> ModelSpec:
    fields = _with_features(spec, change) | _with_classes(spec, change)
    params = specs.with_params(spec, change.params).params
    reshaped = "features" in fields or len(fields.get("classes", spec.classes) or ()) != len(
        spec.classes or ()
    )
    if reshaped and isinstance(params.get("init"), dict):
        params |= {"init": "zeros"}
    return specs.plan_for(_validated(dict(spec) | fields | {"params": params})).spec


def for_challenger(spec: ModelSpec, change: ModelChange) -> ModelChange:
    """The part of its model's change that applies to a challenger with this spec."""
    dropped = [name for name in change.drop_features if name in spec.feature_types]
    return change.model_copy(update={"params": {}, "drop_features": dropped})


def renamed(spec: ModelSpec, change: ModelChange, labels: Sequence[Label]) -> list[Label | None]:
    """What becomes of each of these classes: None if it is retired."""
    key_of, given = spec.key_of, change.rename_classes
    olds = set(map(key_of, given))
    # A class that others merge into keeps its spelling.
    spellings = {key_of(new): new.strip() if isinstance(new, str) else new for new in given.values()}
    spellings |= {key_of(label): label for label in labels if key_of(label) not in olds}
    new_labels: dict[str, Label | None] = {key_of(old): spellings[key_of(new)] for old, new in given.items()}
    new_labels |= dict.fromkeys(map(spec.key_of, change.retire_classes))
    return [new_labels.get(spec.key_of(label), label) for label in labels]


def checked(spec: ModelSpec, change: ModelChange, seen: Collection[Label]) -> ModelSpec:
    """`revised`, for a change that can be made. `seen` are the classes, unless those are declared."""
    if spec.task != "regression":
        _check_classes(spec, change, seen)
    result = revised(spec, change)
    if change.add_features:
        _check_room(result, len(seen))
    return result


def checked_for_challenger(spec: ModelSpec, change: ModelChange, seen: Collection[Label]) -> ModelSpec:
    try:
        return checked(spec, for_challenger(spec, change), seen)
    except Invalid as error:
        detail = f"the challenger cannot follow this change, so delete it first: {error.reason}"
        raise Invalid(detail, code=error.code).at(**error.where) from None


def _check_room(spec: ModelSpec, classes: int) -> None:
    (plan := specs.plan_for(spec)).check_room()
    if classes > plan.class_limit:
        detail = f"such a model has room for {plan.class_limit} classes, and this one has {classes}"
        raise Invalid(detail, code="too_many_classes")


def _check_classes(spec: ModelSpec, change: ModelChange, seen: Collection[Label]) -> None:
    retired = set(map(spec.key_of, spec.retired_classes))
    aliases = {spec.key_of(old): spec.key_of(new) for old, new in spec.renamed_classes.items()}
    present = {aliases.get(key, key) for key in map(spec.key_of, spec.classes or seen)} - retired
    for field, labels in (
        ("rename_classes", change.rename_classes),
        ("retire_classes", change.retire_classes),
    ):
        for label in labels:
            if (key := spec.key_of(label)) in aliases:
                raise Invalid(f"{shown(label)} is now called {shown(aliases[key])}", field=field)
            if key not in present and key not in retired:
                known = shown(sorted(present), 200)
                raise Invalid(f"the model has no class {shown(label)}; it has {known}", field=field)
    if change.retire_classes and present <= set(map(spec.key_of, change.retire_classes)):
        raise Invalid("that would leave the model no class", field="retire_classes")


def challenger_spec(spec: ModelSpec, differences: dict[str, Any], classes: int = 0) -> ModelSpec:
    # Params and scaling go with their rule.
    defaults: dict[str, Any] = (
        {"params": {}, "scale": None} if differences.get("rule", spec.rule) != spec.rule else {}
    )
    own = _validated(dict(spec) | defaults | differences)
    if not defaults:
        own = own.model_copy(update={"params": spec.params | own.params})
    for field in _SHARED_FIELDS:
        if getattr(own, field) != getattr(spec, field):
            raise Invalid(f"a challenger shares its model's {field}", field=field)
    types = spec.feature_types
    for name, kind in own.feature_types.items():
        if types.get(name) != kind:
            detail = f"the model has no {kind} feature {shown(name)}; add it to the model first"
            raise Invalid(detail, field="features")
    if list(own.feature_types) != (in_order := [name for name in types if name in own.feature_types]):
        own = own.model_copy(update={"features": {name: types[name] for name in in_order}})
    _check_room(own, classes)
    return specs.plan_for(own).spec


def with_latest_params(spec: ModelSpec, model: ModelSpec) -> ModelSpec:
    """Params change without a revision, so a revision's spec takes those of its model where they suit it."""
    if model.rule != spec.rule:
        return spec
    fixed = specs.RULES[spec.rule].params.fixed
    return specs.with_params(spec, {name: value for name, value in model.params.items() if name not in fixed})


def no_challenger() -> Conflict:
    return Conflict("the model has no challenger", code="no_challenger")


def in_place_of(spec: ModelSpec, present: ModelSpec, classes: Sequence[Label] = ()) -> ModelSpec:
    """For a snapshot or a challenger with these `classes`: it still takes what callers send to the present model."""
    lists = [*spec.former_features, *present.former_features, list(present.feature_types)]
    aliases, known = dict(spec.renamed_classes), {spec.key_of(label): label for label in classes}
    names_of: dict[str, list[str]] = {}
    for old, new in present.renamed_classes.items():
        names_of.setdefault(spec.key_of(new), [spec.key_of(new)]).append(spec.key_of(old))
    for names in names_of.values():
        if restored := [known[name] for name in names if name in known]:
            aliases = {name: restored[0] for name in names if name not in known} | aliases
    former = _former(lists, list(spec.feature_types))
    return spec.model_copy(update={"former_features": former, "renamed_classes": aliases})


def _validated(fields: dict[str, Any]) -> ModelSpec:
    try:
        return ModelSpec.model_validate(fields)
    except ValidationError as error:
        raise from_validation(error.errors()) from None


def _former(lists: list[list[str]], present: list[str]) -> list[list[str]]:
    distinct = [list(names) for names in dict.fromkeys(map(tuple, lists))]
    return [names for names in distinct if names != present][-limits.FORMER_FEATURE_LISTS :]


def _with_features(spec: ModelSpec, change: ModelChange) -> dict[str, Any]:
    if not (change.add_features or change.drop_features):
        return {}
    types = dict(spec.feature_types)
    for name in dict.fromkeys(change.drop_features):
        if name in (spec.time, spec.per):
            role = "time" if name == spec.time else "per"
            detail = f"{shown(name)} is the model's {role}; to do without, promote a challenger that has none"
            raise Invalid(detail, field="drop_features")
        if types.pop(name, None) is None:
            raise Invalid(f"the model has no feature {shown(name)}", field="drop_features")
    for name in change.add_features.keys() & types.keys():
        raise Invalid(f"the model has a feature {shown(name)} already", field="add_features")
    if not (features := types | change.add_features):
        raise Invalid("that would leave the model no feature", field="drop_features")
    return {
        "features": features,
        "crosses": [cross for cross in spec.crosses if types.keys() >= set(cross)],
        "former_features": _former([*spec.former_features, list(spec.feature_types)], list(features)),
    }


def _with_classes(spec: ModelSpec, change: ModelChange) -> dict[str, Any]:
    if not (change.rename_classes or change.retire_classes):
        return {}
    key_of, field = spec.key_of, "retire_classes" if change.retire_classes else "rename_classes"
    _check_names(spec, change, field)
    in_use = set(map(key_of, change.rename_classes.values()))
    aliases = {key_of(old): new for old, new in spec.renamed_classes.items()}
    aliases |= {key_of(old): new for old, new in change.rename_classes.items()}
    # An old name follows its class even into retirement.
    latest = renamed(spec, change.model_copy(update={"retire_classes": []}), list(aliases.values()))
    retired = {key_of(label): label for label in (*spec.retired_classes, *change.retire_classes)}
    fields: dict[str, Any] = {
        "renamed_classes": {old: new for old, new in zip(aliases, latest, strict=True) if old not in in_use},
        "retired_classes": [one for key, one in retired.items() if key not in in_use and key not in aliases],
        "class_weights": _class_weights(spec, change),
    }
    if spec.classes:
        # A retired name that is renamed to a new one brings no class back.
        kept = {key_of(label): label for label in renamed(spec, change, spec.classes) if label is not None}
        if len(kept) < 2 or not in_use <= kept.keys():
            raise Invalid("declared classes cannot become fewer than two, nor gain a new one", field=field)
        fields["classes"] = list(kept.values())
    if spec.late_labels and spec.late_labels.default is not None:
        (default,) = renamed(spec, change, [spec.late_labels.default])
        if default is None:
            raise Invalid("the default late label cannot be retired", field=field)
        fields["late_labels"] = spec.late_labels.model_copy(update={"default": default})
    return fields


def _check_names(spec: ModelSpec, change: ModelChange, field: str) -> None:
    if spec.task == "regression":
        raise Invalid("a regression model has no classes", field=field)
    pairs = [(spec.key_of(old), spec.key_of(new)) for old, new in change.rename_classes.items()]
    olds, news = {old for old, new in pairs if old != new}, {new for _, new in pairs}
    if len(dict(pairs)) < len(pairs):
        raise Invalid("a class is renamed twice", field="rename_classes")
    if "" in news:
        raise Invalid("a label cannot be blank", field="rename_classes")
    for key in sorted(olds & news | (olds | news) & set(map(spec.key_of, change.retire_classes))):
        raise Invalid(f"{shown(key)} has two parts in this change; make it in two steps", field=field)


def _class_weights(spec: ModelSpec, change: ModelChange) -> dict[str, float]:
    """Of two classes that merge, the one that keeps its name keeps its weight."""
    weights: dict[str, tuple[str, float]] = {}
    labels = renamed(spec, change, list(spec.class_weights))
    for (old, weight), new in zip(spec.class_weights.items(), labels, strict=True):
        if new is not None and (spec.key_of(new) == spec.key_of(old) or spec.key_of(new) not in weights):
            weights[spec.key_of(new)] = str(new), weight
    return dict(weights.values())
