"""Which of a table's columns a name stands for."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from tricklefit.errors import Invalid, shown

NUMBERED = re.compile(r"column[1-9][0-9]*")
_NUMBER = re.compile(r"[1-9][0-9]{0,5}")


def numbered(place: int) -> str:
    """The name of a column that has none."""
    return f"column{place + 1}"


def folded(name: str) -> str:
    """A name without what spreadsheets and people vary: letter case and padding."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def bind(
    header: Sequence[str], wanted: Sequence[str], target: str | None = None, features: Collection[str] = ()
) -> dict[str, int]:
    """Each wanted name's place in the header. An exact match comes before one in another letter case.

    Any but the `features` may also be a column's number, from 1.
    """
    place_of = dict(zip(header, range(len(header)), strict=True))
    if len(place_of) == len(header) and all(map(place_of.__contains__, wanted)):
        return {name: place_of[name] for name in wanted}
    exact: dict[str, list[int]] = {}
    for place, name in enumerate(header):
        exact.setdefault(name, []).append(place)
    loose: dict[str, list[int]] = {}
    if any(name not in exact for name in wanted):
        claimed = set(wanted)
        for place, name in enumerate(header):
            if name not in claimed:
                loose.setdefault(folded(name), []).append(place)

    places = {}
    for name in dict.fromkeys(wanted):
        found = exact.get(name) or loose.pop(folded(name), None)
        if not found and name not in features and _NUMBER.fullmatch(name) and int(name) <= len(header):
            found = [int(name) - 1]
        if not found:
            raise Invalid(_absence(header, name, name == target), code="missing_column", field=name)
        if len(found) > 1:
            detail = f"columns {found[0] + 1} and {found[1] + 1} are both called {shown(name)}; rename one"
            raise Invalid(detail, code="repeated_column", field=name)
        places[name] = found[0]
    return places


def is_headerless(header: Sequence[str]) -> bool:
    return bool(header) and all(name in ("", numbered(place)) for place, name in enumerate(header))


def _absence(header: Sequence[str], name: str, is_target: bool) -> str:
    if not is_headerless(header):
        fix = "; name the label column with the option target" if is_target else ""
        return f"the table has no column {shown(name)}; its columns are {shown(list(header), 300)}{fix}"
    count = sum(map(bool, header))
    fix = f"give the label column's number, 1 to {count}, with the option target" if is_target else "add one"
    return (
        f"the table has no header, so none of its {count} columns is called {shown(name)}; {fix}, "
        "or set the option header to the line with the names"
    )
