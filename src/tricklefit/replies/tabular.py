"""Replies as tables: in a notebook, and as pandas frames."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from itertools import islice
from typing import Any, TypeVar

from pydantic import BaseModel

from tricklefit.errors import Invalid, shown

Item = TypeVar("Item", bound=BaseModel)
Columns = Mapping[str, Sequence[Any]]

# A notebook stores what it shows, and a reply may have a million rows.
_SHOWN_ROWS, _SHOWN_ITEMS = 60, 20


class Tabular(BaseModel):
    """A reply that a notebook shows as tables."""

    def to_pandas(self, field: str | None = None) -> Any:
        """The reply's main table as a pandas frame, or the table in one of its fields."""
        if field is None:
            return _frame(self._by_row() or self._main_table())
        value = getattr(self, field) if field in type(self).model_fields else ""
        if isinstance(value, Tabular):
            return value.to_pandas()
        if not isinstance(value, list | BaseModel | None):
            raise Invalid(f"the reply has no table {shown(field)}", field="field")
        items = [value] if isinstance(value, BaseModel) else value or []
        return _frame(columns_of(items)) if _is_table(items) else _frame(items)

    def _by_row(self) -> Columns:
        """The fields that are lists of one length, and so make one table."""
        return {}

    def _main_table(self) -> Columns:
        return columns_of([self])

    def _repr_html_(self) -> str:
        return "".join(_sections(self, ""))


class Listing(list[Item]):
    """A list of replies that a notebook shows as a table."""

    def to_pandas(self) -> Any:
        return _frame(columns_of(self))

    def _repr_html_(self) -> str:
        return _table(columns_of(self[:_SHOWN_ROWS]), "", len(self))


def columns_of(items: Sequence[BaseModel]) -> Columns:
    rows = [dict(_flattened(item.model_dump(exclude_none=True))) for item in items]
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}


def _flattened(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _frame(data: Any) -> Any:
    import pandas

    return pandas.DataFrame(data)


def _is_table(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], BaseModel)


def _sections(reply: BaseModel, title: str) -> Iterator[str]:
    """The reply's single values, its rows, and then each of its parts."""
    rows = reply._by_row() if isinstance(reply, Tabular) else {}
    in_rows = {name.partition(".")[0] for name in rows}
    fields = {name: value for name, value in reply if name not in in_rows and value not in (None, [], {})}
    parts = {name: part for name, part in fields.items() if isinstance(part, BaseModel) or _is_table(part)}
    values = "".join(
        f"<tr><th>{escape(name)}</th>{_cell(value)}</tr>"
        for name, value in fields.items()
        if name not in parts
    )
    if values:
        yield f"<table>{_caption(title)}{values}</table>"
    if rows:
        yield _table(rows, title, len(next(iter(rows.values()))))
    for name, part in parts.items():
        path = f"{title}.{name}".lstrip(".")
        if isinstance(part, BaseModel):
            yield from _sections(part, path)
        else:
            yield _table(columns_of(part[:_SHOWN_ROWS]), path, len(part))


def _table(columns: Columns, title: str, count: int) -> str:
    if count > _SHOWN_ROWS:
        title = f"{title} (the first {_SHOWN_ROWS} of {count:,} rows)".strip()
    head = "".join(f"<th>{escape(name)}</th>" for name in columns)
    rows = islice(zip(*columns.values(), strict=True), _SHOWN_ROWS)
    body = "".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in rows)
    return f"<table>{_caption(title)}<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _caption(title: str) -> str:
    return f"<caption>{escape(title)}</caption>" if title else ""


def _cell(value: object) -> str:
    return f"<td>{escape(_text(value))}</td>"


def _text(value: object) -> str:
    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_none=True)
    if isinstance(value, dict):
        items = [f"{name}: {_text(item)}" for name, item in islice(value.items(), _SHOWN_ITEMS)]
    elif isinstance(value, list | tuple):
        items = [_text(item) for item in value[:_SHOWN_ITEMS]]
    else:
        return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
    text = ", ".join(items + ["..."] * (len(value) > _SHOWN_ITEMS))
    return f"{{{text}}}" if isinstance(value, dict) else f"[{text}]"
