"""Numbers as people write them: with either decimal mark, thousands marks, a currency sign or a unit."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Literal

Decimal = Literal[".", ","]

# The typographic minus sign, and the full-width forms of East Asian keyboards.
_AS_ASCII = {ord("\N{MINUS SIGN}"): "-"} | {0xFEE0 + code: chr(code) for code in range(ord("!"), ord("@"))}
_SPACES = " \xa0\u202f\u2009"
GROUP_MARKS = {".": f"[,{_SPACES}'\u2019]", ",": f"[.{_SPACES}'\u2019]"}
_CURRENCY = r"(?:[A-Z]{0,2}[$\xa2-\xa5\u0e3f\u20a0-\u20c0]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|Rs\.?|kr\.?)"
# A magnitude is no unit: 12k is not 12.
_MAGNITUDE = r"(?:[kKMB]|\s?(?i:bn|mn|mio|thousand|million|billion|lakh|crore)s?)\b"
_UNIT = r"%|°?[^\W\d_]{1,12}[23]?(?:/[^\W\d_]{1,6}[23]?)?\.?|°"
_AMOUNT = re.compile(
    rf"(?P<bracket>\()?(?P<sign>[-+]?)(?:(?P<currency>{_CURRENCY})\s?(?P<late_sign>-?))?"
    rf"(?P<digits>[0-9.,](?:[0-9.,{_SPACES}'\u2019]{{0,40}}[0-9.,])?(?:[eE][-+]?[0-9]+)?)(?P<last_sign>-?)"
    rf"(?!{_MAGNITUDE})(?:\s?(?P<unit>{_CURRENCY}|{_UNIT}))?(?(bracket)\))"
)
_IS_CURRENCY = re.compile(_CURRENCY)
_THOUSANDS_OR_FRACTION = re.compile(r"[1-9][0-9]{0,2},[0-9]{3}")
_ADDRESS = re.compile(r"[0-9]+(\.[0-9]+){3}")
_CELLS_SAMPLED, _WINDOW_BYTES = 200, 16 << 10


def spelling(decimal: str, grouped: bool) -> str:
    """A pattern for a bare number, which both Python and Arrow read."""
    mark = GROUP_MARKS[decimal]
    # The last is how India groups digits.
    groups = rf"|[1-9][0-9]{{0,2}}({mark}[0-9]{{3}})+|[1-9][0-9]?({mark}[0-9]{{2}})+{mark}[0-9]{{3}}"
    whole = f"([0-9]+{groups if grouped else ''})"
    return rf"^[-+]?({whole}([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][+-]?[0-9]+)?$"


_SPELLINGS = {decimal: re.compile(spelling(decimal, True)) for decimal in GROUP_MARKS}
_GROUP_MARKS = {decimal: re.compile(marks) for decimal, marks in GROUP_MARKS.items()}
_PLAIN = re.compile(spelling(".", False))


def _parts(text: str) -> tuple[str, str, bool] | None:
    """The digits, the unit, and whether it is negative; accounts write that as (5) or 5-."""
    if _PLAIN.fullmatch(text):
        return text.lstrip("+-"), "", text[0] == "-"
    found = _AMOUNT.fullmatch(text.translate(_AS_ASCII))
    if not found or not any(pattern.fullmatch(found["digits"]) for pattern in _SPELLINGS.values()):
        return None
    signs = "".join(filter(None, found.group("bracket", "sign", "late_sign", "last_sign")))
    if len(signs) > 1:
        return None
    return found["digits"], (found["currency"] or "") + (found["unit"] or ""), signs not in ("", "+")


def unit_of(text: str) -> str | None:
    """Empty for a bare number, and None for what is no number with either decimal mark."""
    parts = _parts(text)
    return parts and parts[1]


def usual_unit(cells: Mapping[str, int], bare: int = 0) -> str:
    """A column's one unit. Letters after a few of its numbers are slips, not a unit. `bare` adds to the cells."""
    units: Counter[str] = Counter()
    for text, count in cells.items():
        if (unit := unit_of(text)) is not None:
            units[unit] += count
    bare += units.pop("", 0)
    unit, count = max(units.items(), key=lambda pair: pair[1], default=("", 0))
    return unit if count >= bare or _IS_CURRENCY.fullmatch(unit) else ""


def value_of(text: str, decimal: Decimal | None, unit: str) -> float | None:
    """None unless it is a finite number in a column of this unit. 12% is 0.12, as a spreadsheet holds it."""
    if not (parts := _parts(text)) or (decimal is None and is_in_doubt(text)):
        return None
    (digits, its_unit, negative), mark = parts, decimal or "."
    if its_unit not in ("", unit) or not _SPELLINGS[mark].fullmatch(digits):
        return None
    digits = _GROUP_MARKS[mark].sub("", digits).replace(",", ".")
    value = float(digits + "e-2" if its_unit == "%" and "e" not in digits.lower() else digits)
    # A bare 12 among percentages may mean 12% or 1200%.
    if not math.isfinite(value) or (unit == "%" and not its_unit and value):
        return None
    return -value if negative else value


def is_in_doubt(text: str) -> bool:
    """Such as 1,234, where nothing else tells the decimal mark."""
    parts = _parts(text)
    return bool(parts and _THOUSANDS_OR_FRACTION.fullmatch(parts[0]))


def decimal_mark(text: bytes, separator: str, start: int = 0) -> Decimal | None:
    """The mark of most of the first numbers that can be read in one way only. None if there are none."""
    votes: Counter[Decimal] = Counter()
    in_doubt = set()
    for cell in islice(_marked_cells(text, separator, start), _CELLS_SAMPLED):
        if (parts := _parts(cell)) and not _ADDRESS.fullmatch(cell):
            marks = [mark for mark in (".", ",") if _SPELLINGS[mark].fullmatch(parts[0])]
            if len(marks) == 1 or parts[1] in ("$", "£"):
                votes["." if marks[0] == "." else ","] += 1
            elif "," in cell:
                in_doubt.add(cell)
    if votes:
        return "," if votes[","] > votes["."] else "."
    # Where commas separate the cells, a decimal comma with three digits each time is too unlikely.
    return "." if separator == "," and len(in_doubt) > 2 else None


def _marked_cells(text: bytes, separator: str, start: int) -> Iterator[str]:
    """Short cells with a point or a comma before a digit: at the start, then wherever a comma makes it matter."""
    mark = re.escape(separator.encode())
    cells = re.compile(rb'"([^"]*+)"|([^%s\r\n"]++)' % mark)
    marked = re.compile(rb"[.,][0-9]")
    comma = re.compile(rb'"[^",]{1,24}+,[0-9]' if separator == "," else rb",(?<=[0-9],)[0-9]")
    while True:
        end = (
            text.find(b"\n", start + _WINDOW_BYTES, start + 2 * _WINDOW_BYTES) + 1
            or start + 2 * _WINDOW_BYTES
        )
        if marked.search(text, start, end):
            for found in cells.finditer(text, start, end):
                if len(cell := found[1] or found[2] or b"") <= 40 and marked.search(cell):
                    yield cell.decode(errors="replace").strip()
        if not (later := comma.search(text, end)):
            return
        start = max(end, text.rfind(b"\n", end, later.start()) + 1)
