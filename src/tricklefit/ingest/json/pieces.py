"""Cuts the long lists of a JSON body into pieces, so that it is never parsed at once.

A parser takes up to 40 times a text's size in memory, and lets no other thread run meanwhile.
"""

import re
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any

import numpy as np

from tricklefit import limits
from tricklefit.errors import Malformed, TooLarge
from tricklefit.ingest.json.by_row import load, malformed

PIECE_BYTES = 256 << 10
_MOST_FIELDS = 16
_SPACE = re.compile(rb"[ \t\r\n]*")
_STRING = re.compile(rb'"(?:[^"\\]|\\.){0,1200}"')
_SCALAR = re.compile(rb"[\w.+-]{1,400}")


class LongList:
    """The list that opens at `start`. Only its brackets and quotes have been looked at."""

    def __init__(self, body: bytes, start: int) -> None:
        self._body, self._cuts = body, [start]
        closed = False
        while not closed:
            cut, closed = _next_cut(body, self._cuts[-1] + 1)
            self._cuts.append(cut)
        if body[cut] != ord("]"):
            raise malformed("expected ]", cut)
        self.end = cut + 1
        self.has_rows = body.startswith((b"[", b"{"), _skip_space(body, start + 1))

    def pieces(self) -> Iterator[tuple[bytes, int]]:
        """Each is a JSON list of the next items, and comes with its offset in the body."""
        for before, after in pairwise(self._cuts):
            if len(self._cuts) > 2 and _skip_space(self._body, before + 1) == after:
                raise malformed("expected a value", after)
            yield b"".join((b"[", memoryview(self._body)[before + 1 : after], b"]")), before

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(load(*piece)[0] for piece in self.pieces())


def outline(body: bytes) -> LongList | dict[str, Any] | None:
    """The document with its lists unparsed, if it is a list or an object of lists and scalars."""
    at = _skip_space(body, 0)
    if body.startswith(b"[", at):
        rows = LongList(body, at)
        _expect_end(body, rows.end)
        return rows
    if not body.startswith(b"{", at):
        return None
    fields: dict[str, Any] = {}
    for _ in range(_MOST_FIELDS):
        if not (key := _STRING.match(body, at := _skip_space(body, at + 1))):
            return None
        name, at = load(key[0], at)[0], _skip_space(body, key.end())
        if not body.startswith(b":", at):
            raise malformed("expected :", at)
        if body.startswith(b"[", at := _skip_space(body, at + 1)):
            fields[name] = LongList(body, at)
            at = fields[name].end
        elif scalar := _STRING.match(body, at) or _SCALAR.match(body, at):
            fields[name], at = load(scalar[0], at)[0], scalar.end()
        else:
            return None
        if body.startswith(b"}", at := _skip_space(body, at)):
            _expect_end(body, at + 1)
            return fields
        if not body.startswith(b",", at):
            raise malformed("expected , or }", at)
    return None


def long_sample() -> TooLarge:
    return TooLarge(f"a sample has at most {limits.LINE_BYTES // limits.MIB} MiB", code="sample_too_long")


def _skip_space(body: bytes, at: int) -> int:
    return _SPACE.match(body, at).end()  # type: ignore[union-attr]


def _expect_end(body: bytes, at: int) -> None:
    if (at := _skip_space(body, at)) < len(body):
        raise malformed("unexpected content after the document", at)


def _next_cut(body: bytes, start: int) -> tuple[int, bool]:
    """From the start of an item: the place of a comma between later items, or else of the list's end."""
    start, size = _skip_space(body, start), PIECE_BYTES
    if comma := _comma_between_rows(body, start, start + size):
        return comma, False
    while (found := _last_boundary(body[start : start + size])) is None:
        if start + size >= len(body):
            raise Malformed("not valid JSON: the body ends within a list")
        if size > limits.LINE_BYTES:
            raise long_sample()
        size = min(4 * size, limits.LINE_BYTES + 1)
    return start + found[0], found[1]


def _comma_between_rows(body: bytes, start: int, stop: int) -> int | None:
    """Up to the first string, counting brackets is enough. Those that only seem to pair up fail to parse."""
    quote = body.find(b'"', start, stop)
    last_row = body.rfind(b"[", start, stop if quote < 0 else quote)
    if last_row < 0 or (comma := body.rfind(b",", start, last_row)) < 0:
        return None
    chars = np.frombuffer(body, np.uint8, comma - start, start)
    return comma if np.count_nonzero(chars == ord("[")) == np.count_nonzero(chars == ord("]")) else None


def _last_boundary(text: bytes) -> tuple[int, bool] | None:
    if b"\\" in text:
        text = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    chars = np.frombuffer(text, np.uint8)
    # Square and curly brackets differ in this one bit.
    folded = chars | 0x20
    quotes = np.flatnonzero(chars == ord('"'))
    brackets = np.flatnonzero((folded == ord("{")) | (folded == ord("}")))
    # What has an odd number of quotes before it is within a string.
    brackets = brackets[quotes.searchsorted(brackets) & 1 == 0]
    depths = np.cumsum(np.where(folded[brackets] == ord("{"), np.int8(1), np.int8(-1)), dtype=np.int32)
    if depths.min(initial=0) < 0:
        return int(brackets[np.argmax(depths < 0)]), True
    # Commas between items lie before the first bracket, or after one that ends an item.
    for bracket in [*np.flatnonzero(depths == 0)[:-3:-1].tolist(), -1]:
        start = brackets[bracket] if bracket >= 0 else 0
        end = brackets[bracket + 1] if bracket + 1 < len(brackets) else len(text)
        comma = text.rfind(b",", start, end)
        if comma >= 0 and (before := quotes.searchsorted(comma)) & 1:
            comma = text.rfind(b",", start, quotes[before - 1])
        if comma >= 0 and not quotes.searchsorted(comma) & 1:
            return comma, False
    return None
