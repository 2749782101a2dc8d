"""What one column looks like: numbers, categories, text, or something to leave out."""

import re
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from tricklefit import limits
from tricklefit.schema import FeatureType
from tricklefit.tables.binding import folded
from tricklefit.tables.cells import FLOAT, STRING
from tricklefit.tables.numbers import ANY_NUMBER
from tricklefit.values import key_of, words_of

DATES, IDS, EMPTY = "dates or times", "an id for each row", "no values"

_MISSING_MARKERS = ["NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "?"]
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|gmt|[+-]\d\d(:?\d\d)?)?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d{4}-\d\d|\d\d?[-/]\d\d?[-/](\d\d){1,2}|\d\d?\.\d\d?\.\d{4}"
    rf"|\d\d?[- ]{_MONTH}[- ](\d\d){{1,2}}|{_MONTH} \d\d?,? \d{{4}}"
)
_DATE = rf"(?i)^(({_DAY})([t ,]+{_CLOCK})?|{_CLOCK})$"
_DATE_WORDS = {"date", "datetime", "timestamp"}
_ID_WORDS = {"id", "uuid", "guid"}
_INDEX_NAMES = re.compile(r"index|row|Unnamed: \d+|__index_level_\d+__", re.IGNORECASE)
_TEXTS_SAMPLED = 200


@dataclass(frozen=True)
class Guess:
    type: FeatureType | None = None
    left_out: str | None = None
    missing: tuple[str, ...] = ()


def filled(cells: pa.ChunkedArray) -> pa.Array:
    """A plain column's values, without gaps and padding."""
    values = cells.combine_chunks().drop_null()
    if values.type == STRING:
        values = pc.utf8_trim_whitespace(values)
        return values.filter(pc.not_equal(values, ""))
    return values.filter(pc.invert(pc.is_nan(values))) if values.type == FLOAT else values


def guess(name: str, values: pa.Array, untyped: bool) -> Guess:
    """`untyped`: the values come from a CSV, where a string may be a number."""
    if not len(values):
        return Guess(left_out=EMPTY)
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name) or [""]
    last_word = words[-1].lower()
    distinct = pc.count_distinct(values).as_py() / len(values)
    if (last_word in _ID_WORDS and distinct > 0.9) or (_INDEX_NAMES.fullmatch(name) and _counts_rows(values)):
        return Guess(left_out=IDS)
    if values.type == STRING and _share(values, _DATE) > 0.9:
        return Guess(left_out=DATES)
    if last_word in _ID_WORDS:
        return Guess("category")
    if (markers := markers_among_numbers(values, untyped)) is not None:
        is_date = last_word in _DATE_WORDS and pc.count_distinct(values).as_py() > 2
        return Guess(left_out=DATES) if is_date else Guess("number", missing=markers)
    if distinct == 1 and len(values) >= 50 and _share(values, r"^[\w-]*\d[\w-]*$") > 0.9:
        return Guess(left_out=IDS)
    return Guess("text" if _is_prose(values, distinct) else "category")


def markers_among_numbers(values: pa.Array, untyped: bool) -> tuple[str, ...] | None:
    """None unless the values are numbers. A few stray words do not make them categories: they are errors."""
    if values.type != STRING:
        return ()
    is_marker = pc.is_in(values, pa.array(_MISSING_MARKERS))
    others = values.filter(pc.invert(is_marker))
    if not untyped or _share(others, ANY_NUMBER) <= 0.5 or _share(others, r"^0\d+$") > 0:
        return None
    return tuple(values.filter(is_marker).unique().to_pylist())


def look_alikes(values: pa.Array) -> tuple[str, str] | None:
    """Two spellings that are different categories or labels, though they are likely meant as one."""
    seen: dict[str, str] = {}
    for value in values.unique().to_pylist() if values.type == STRING else []:
        first = seen.setdefault(folded(value).rstrip("."), value)
        if key_of(first) != key_of(value):
            return first, value
    return None


def _counts_rows(values: pa.Array) -> bool:
    whole = _share(values.cast(STRING), r"^\d+$") == 1
    return whole and pc.count_distinct(values).as_py() == len(values)


def _is_prose(values: pa.Array, distinct: float) -> bool:
    if pc.max(pc.binary_length(values)).as_py() > limits.CATEGORY_BYTES:
        return True
    # Punctuation alone does not part words here: `card_not_working` is a category.
    texts = values[:_TEXTS_SAMPLED].to_pylist()
    counts = [len((text if text.isascii() else words_of(text)).split()) for text in texts]
    words = sum(counts) / len(counts)
    return words >= 4 or (words >= 1.5 and distinct > 0.5)


def _share(values: pa.Array, pattern: str) -> float:
    return float(pc.mean(pc.match_substring_regex(values, pattern)).as_py() or 0)
