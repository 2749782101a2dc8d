"""What makes two labels, categories or texts the same, whatever format they came in."""

import re
import unicodedata
from collections.abc import Callable

Label = bool | int | float | str
KeyOf = Callable[[Label], str]

_TRUTH = {"true": "1", "True": "1", "TRUE": "1", "false": "0", "False": "0", "FALSE": "0"}
_WHOLE_FLOAT = re.compile(r"(0|-?[1-9][0-9]*)\.0")


def key_of(value: Label) -> str:
    """The identity of a label or category: 1, 1.0, "1" and true share one; "007" keeps its own."""
    if isinstance(value, str):
        # macOS and some keyboards store an accent as a character of its own.
        text = unicodedata.normalize("NFC", value).strip()
        if text.endswith(".0") and _WHOLE_FLOAT.fullmatch(text):
            return text[:-2]
        return _TRUTH.get(text, text)
    if isinstance(value, float) and not value.is_integer():
        return repr(value)
    return str(int(value))


def caseless_key_of(value: Label) -> str:
    """The same without letter case. A spec's `key_of` is the one of the two that its model uses."""
    return key_of(value.casefold() if isinstance(value, str) else value)


class _Spacing(dict[int, str]):
    """A `str.translate` table that puts spaces between words, filled as characters are met."""

    def __missing__(self, code_point: int) -> str:
        char = chr(code_point)
        kind = unicodedata.category(char)[0]
        if kind in "PZC":
            spaced = " "
        elif kind == "S" or unicodedata.east_asian_width(char) == "W":
            # Symbols, and scripts written without spaces, count a character as a word.
            spaced = f" {char} "
        else:
            spaced = char
        self[code_point] = spaced
        return spaced


_SPACING = _Spacing()


# A match starts only where a word does, so that a search takes linear time.
_EMAIL_ADDRESS = re.compile(r"(?<![\w.%+'-])[\w.%+'-]++@[\w-]++(?:\.[\w-]++)+")
# Seven digits make a local telephone number. Between words, whatever parted them has become one space.
_LONG_NUMBER = re.compile(r"\d(?: ?\d){6,}")


def words_of(text: str, *, masked: bool = False) -> str:
    """The text as case-folded words with one space between them.

    If `masked`, e-mail addresses and long runs of digits are replaced by a word for their kind.
    """
    text = unicodedata.normalize("NFKC", text).casefold()
    if masked and "@" in text:
        text = _EMAIL_ADDRESS.sub(" emailaddress ", text)
    words = " ".join(text.translate(_SPACING).split())
    return _LONG_NUMBER.sub("longnumber", words) if masked else words
