"""Rewrites Pydantic's schemas into ones from which generators make sound Go and Java.

Left as they are, a number becomes a 32-bit float, a position a 32-bit integer, and a union with two kinds of list
does not compile. Every value that a schema allowed before is still allowed.
"""

from typing import Any

Schema = dict[str, Any]

SCHEMAS = "#/components/schemas/"
_NULL = {"type": "null"}
_FORMATS = {"number": "double", "integer": "int64"}
_SCALARS = {"boolean", "number", "string"}
# Where a union's branches would make too long a name.
_NAMES = {
    "BoundedIntegerOrStringListOrObject": "Features",
    "LabelOrOptionalLabelOrNumberListList": "Predicted",
    "OptionalLabelListOrObject": "Row",
    "NumberOrOptionalNumberOrNumberListList": "Numbers",
    "StringOrStringList": "IdStatus",
    "SampleOrSampleListOrSampleColumns": "Samples",
    "InputOrInputListOrInputColumns": "Inputs",
    "LateLabelOrLateLabelListOrLateLabelColumns": "Labels",
}


def make_portable(document: dict[str, Any]) -> None:
    schemas = document["components"]["schemas"]
    rewriter = _Rewriter()
    schemas |= {name: rewriter.rewritten(schema) for name, schema in schemas.items()}
    for operations in document["paths"].values():
        for operation in operations.values():
            if "parameters" in operation:
                operation["parameters"] = [
                    one | {"schema": rewriter.rewritten(_as_parameter(one["schema"]))}
                    for one in operation["parameters"]
                ]
            if body := operation.get("requestBody"):
                content = {
                    kind: one | {"schema": rewriter.rewritten(one["schema"])}
                    for kind, one in body["content"].items()
                }
                operation["requestBody"] = body | {"content": content}
    document["components"]["schemas"] = dict(sorted((schemas | rewriter.unions).items()))


def _as_parameter(schema: Schema) -> Schema:
    """A query has no null, and a choice between kinds of text is text."""
    branches = [branch for branch in _branches(schema) if branch != _NULL]
    return _notes(schema) | (branches[0] if len(branches) == 1 else {"type": "string"})


def _branches(schema: Schema) -> list[Schema]:
    if "anyOf" in schema:
        return [leaf for branch in schema["anyOf"] for leaf in _branches(branch)]
    if isinstance(schema.get("type"), list):
        return [{"type": kind} for kind in schema["type"]]
    return [schema]


def _notes(schema: Schema) -> Schema:
    """What a union says beside its branches, such as its description."""
    return {key: value for key, value in schema.items() if key not in ("anyOf", "type")}


class _Rewriter:
    def __init__(self) -> None:
        self.unions: dict[str, Schema] = {}
        """By name, so that all fields of one kind share a generated type."""

    def rewritten(self, schema: Schema) -> Schema:
        if len(branches := _branches(schema)) > 1:
            union = self._union([branch for branch in branches if branch != _NULL])
            return _notes(schema) | ({"anyOf": [*_branches(union), _NULL]} if _NULL in branches else union)
        schema = dict(schema)
        if items := schema.pop("prefixItems", None):
            schema["items"] = items[0] if all(item == items[0] for item in items) else {"anyOf": items}
        for key in ("items", "additionalProperties"):
            if isinstance(schema.get(key), dict):
                schema[key] = self.rewritten(schema[key])
        if "properties" in schema:
            schema["properties"] = {name: self.rewritten(one) for name, one in schema["properties"].items()}
        if schema.get("type") in _FORMATS:
            schema.setdefault("format", _FORMATS[schema["type"]])
        return schema

    def _union(self, branches: list[Schema]) -> Schema:
        if {"type": "number"} in branches:
            # It covers the integers. Java would try those first, and read 2.25 as 2.
            branches = [branch for branch in branches if branch.get("type") != "integer"]
        lists = [branch for branch in branches if branch.get("type") == "array"]
        if len(lists) > 1:
            # To Java all lists are one type, so the choice moves to their items.
            merged = {"type": "array", "items": {"anyOf": [one["items"] for one in lists]}}
            branches = [*(branch for branch in branches if branch not in lists), merged]
        if len(branches) == 1:
            return self.rewritten(branches[0])
        branches = [self._as_branch(self.rewritten(branch)) for branch in branches]
        return self._named(_name(branches), branches)

    def _as_branch(self, schema: Schema) -> Schema:
        """The same schema, in words that do not trip the generators within a union."""
        if isinstance(values := schema.get("additionalProperties"), dict):
            # Java's fails on a typed map, and takes this for a plain object.
            del schema["additionalProperties"]
            return schema | {"patternProperties": {".*": values}}
        if _NULL in (choices := _branches(schema.get("items", {}))):
            # Go's fails on a list of nullable items, unless the null is within their own union.
            item = choices[0]
            if "$ref" not in item:
                item = self._union([item, {"type": "array", "items": item}])
            name = _word(item)
            return schema | {"items": self._named(f"Optional{name}", [*self.unions[name]["anyOf"], _NULL])}
        return schema

    def _named(self, name: str, branches: list[Schema]) -> Schema:
        union, name = {"anyOf": branches}, _NAMES.get(name, name)
        while self.unions.setdefault(name, union) != union:
            name = f"Other{name}"
        return {"$ref": SCHEMAS + name}


def _name(branches: list[Schema]) -> str:
    scalars = [branch for branch in branches if branch.get("type") in {*_SCALARS, "integer"}]
    words = [_word(branch) for branch in branches]
    if {branch["type"] for branch in scalars} >= _SCALARS:
        words = ["Label", *(_word(branch) for branch in branches if branch not in scalars)]
    is_bounded = any(branch.keys() & {"minimum", "maxLength"} for branch in scalars)
    return "Bounded" * is_bounded + "Or".join(words)


def _word(schema: Schema) -> str:
    schema = _branches(schema)[0]
    if "$ref" in schema:
        return str(schema["$ref"].removeprefix(SCHEMAS))
    if "items" in schema:
        return f"{_word(schema['items'])}List"
    return str(schema.get("type", "any").title())
