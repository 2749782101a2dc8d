"""Where the records of a CSV begin and end, which the library does not tell."""

import re
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

BLANKS = "blanks"
"""The separator of columns that are aligned with spaces or tabs."""

_QUOTED = rb'"(?:[^"]++|"")*+"'
_LINE_REST = re.compile(rb"[^\r\n]*+")
# From here on NumPy counts faster than `bytes.count`, in blocks that stay in the processor's cache.
_LONG_BYTES, _CACHED_BYTES = 16 << 10, 128 << 10


def count_lines(text: bytes) -> int:
    """The number of line ends, of any of the three kinds."""
    if len(text) < _LONG_BYTES:
        return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")
    chars, count = np.frombuffer(text, np.uint8), 0
    has_returns = b"\r" in text
    for start in range(0, len(chars), _CACHED_BYTES):
        block = chars[start : start + _CACHED_BYTES + 1]
        ends = block == ord("\n")
        if has_returns:
            # A carriage return counts unless a line feed follows it.
            count += int(np.count_nonzero((block[:-1] == ord("\r")) > ends[1:]))
        count += int(np.count_nonzero(ends[:_CACHED_BYTES]))
    return count + text.endswith(b"\r")


def lines_in(text: bytes) -> int:
    """The last line counts even without an end."""
    return count_lines(text) + (text[-1:] not in b"\r\n")


class Records:
    """A quote is special only at the start of a cell, and only if it is closed where a cell ends."""

    def __init__(self, separator: str) -> None:
        self._is_aligned = separator == BLANKS
        self._separator = b" \t" if self._is_aligned else separator.encode()
        mark = b"[%s]" % (marks := re.escape(self._separator))
        cell_start = rb"(?<![^%s\r\n])" % marks
        padding = b"" if b" " in self._separator else b" *+"
        closed = rb"%s(?=%s(?:[%s\r\n]|\Z))" % (_QUOTED, padding, marks)
        plain = rb"[^%s\r\n]++" % marks
        if separator == "\t":
            # Most writers of tabs know no quoting, so quotes around a tab get a second look.
            sound = rb'"(?:[^"\t]++|"")*+"(?=[ ]*+(?:[\t\r\n]|\Z))'
        else:
            # The library also reads `"a" b` in one line, as `a b`.
            sound = closed = rb'%s|"(?:[^"\r\n]++|"")*+"' % closed
        self._closed, self._plain = re.compile(closed), re.compile(plain)
        self._sound_quotes = re.compile(
            rb'(?:[^"]++|%s(?:%s)|(?<=[^%s\r\n])")*+' % (cell_start, sound, marks)
        )
        self._padded_quote = re.compile(rb'%s%s(%s|")' % (cell_start, padding, closed))
        self._blank = re.compile(rb"(?:[ \t%s]|(?<!\A)\"\"(?!\")|\"\"(?=%s))*+[\r\n]*+" % (marks, mark))
        self._blankish = {
            end: re.compile(rb'%s[ \t"%s]++(?![^\r\n])' % (end, marks)) for end in (b"", b"\n", b"\r")
        }
        self._cell = re.compile(rb"%s%s(%s)?((?:%s)?)" % (cell_start, padding, closed, plain))

        def record(quoted: bytes) -> re.Pattern[bytes]:
            cells = rb"(?:%s%s(?:%s)|%s|%s)++" % (cell_start, padding, quoted, plain, mark)
            return re.compile(cells + rb"(?:\r\n?|\n|\Z)")

        self._record, self._record_so_far = record(closed), record(rb'%s|"(?:[^"]++|"")*+\Z' % closed)
        self._record_or_empty = re.compile(self._record.pattern + rb"|\r\n?|\n")
        self._plain_record = re.compile(rb"[^\r\n]++(?:\r\n?|\n|\Z)")

    def each(self, text: bytes, start: int = 0, end: int | None = None) -> Iterator[re.Match[bytes]]:
        """The records with their line ends, without empty lines."""
        end = len(text) if end is None else end
        pattern = self._record if text.find(b'"', start, end) >= 0 else self._plain_record
        return pattern.finditer(text, start, end)

    def split(self, text: bytes) -> list[bytes]:
        """The records and the empty lines, which together are the whole text."""
        return self._record_or_empty.findall(text) if b'"' in text else text.splitlines(keepends=True)

    def cells(self, record: bytes) -> list[str]:
        """Without quotes and padding."""
        record = record.rstrip(b"\r\n")
        if b'"' in record:
            pairs = [pair for pair in self._cell.findall(record) if any(pair) or not self._is_aligned]
            cells = [quoted[1:-1].replace(b'""', b'"') + rest for quoted, rest in pairs]
        elif self._is_aligned:
            cells = record.split()
        else:
            return list(map(str.strip, record.decode(errors="replace").split(self._separator.decode())))
        return [cell.decode(errors="replace").strip() for cell in cells]

    def whole_length(self, text: bytes) -> int:
        """The length of the leading records that are sure to be whole, where more text is to follow."""
        # A carriage return at the very end may be half of a line end.
        end = max(text.rfind(b"\n"), text.rfind(b"\r", 0, len(text) - 1)) + 1
        if b'"' not in text or self.quotes_pair_up(text[:end]):
            return end
        return max((record.start() for record in self._record_so_far.finditer(text)), default=0)

    def is_blank(self, record: bytes) -> bool:
        """Nothing but separators, spaces and empty cells. A lone `""` is how one missing value is written."""
        return self._blank.fullmatch(record) is not None

    def may_have_blanks(self, text: bytes, start: int = 0) -> bool:
        """A quick test that is never wrong when it says no. Empty lines do not count."""
        ends = (b"\n", b"\r") if b"\r" in text else (b"\n",)
        # One search for each line end, since a pattern that starts with a single byte is found far faster.
        return bool(self._blankish[b""].match(text, start)) or any(
            self._blankish[end].search(text, start) for end in ends
        )

    def quotes_pair_up(self, text: bytes) -> bool:
        """A quick proof that all quoting is regular: quotes alternate between opening and closing a cell."""
        chars = np.frombuffer(b"\n%s\n" % text, np.uint8)
        quotes = np.flatnonzero(chars == ord('"'))
        is_edge = np.zeros(256, np.bool_)
        is_edge[list(b'"\r\n' + self._separator)] = True
        outside = np.concatenate((chars[quotes[::2] - 1], chars[quotes[1::2] + 1]))
        if len(quotes) % 2 or not is_edge[outside].all():
            return False
        if self._separator != b"\t":
            return True
        tabs_before = np.searchsorted(np.flatnonzero(chars == ord("\t")), quotes)
        return bool((tabs_before[::2] == tabs_before[1::2]).all())

    def squeezed(self, text: bytes) -> bytes:
        """Aligned columns with one space between them, as the library takes them."""
        cells = re.compile(rb"(?:%s)[^ \t\r\n]*+|[^ \t\r\n]++" % self._closed.pattern)
        squeezed = bytearray()
        for record in self._record_or_empty.finditer(text):
            squeezed += (
                b" ".join(cells.findall(record[0]) if b'"' in record[0] else record[0].split()) + b"\n"
            )
        return bytes(squeezed)

    def mended(self, text: bytes, width: int) -> tuple[bytes, list[int]]:
        """With each stray quote made a part of its cell, and where those cells are.

        The library would take the rows after a stray quote for one cell, and a quote after spaces for text.
        """
        text = self._padded_quote.sub(rb"\1", text) if b' "' in text else text
        mended, strays, at = bytearray(), [], 0
        while (sound := self._sound_quotes.match(text, at)) and (at := sound.end()) < len(text):
            mended += sound[0]
            cell = self._closed.match(text, at)
            if cell and not _joins_rows(cell, width):
                mended += cell[0]
            elif cell := self._plain.match(text, at):
                strays.append(len(mended))
                mended += b'"%s"' % cell[0].replace(b'"', b'""')
            at += len(cell[0]) if cell else 1
        return bytes(mended + (sound[0] if sound else b"")), strays


def _joins_rows(cell: re.Match[bytes], width: int) -> bool:
    """Whether the lines where a quoted cell starts and ends would be whole tab-separated rows without it."""
    text, start = cell.string, cell.start()
    after_newline = text.rfind(b"\n", max(0, start - _LONG_BYTES), start) + 1 or max(0, start - _LONG_BYTES)
    start = max(after_newline, text.rfind(b"\r", after_newline, start) + 1)
    rest = _LINE_REST.match(text, cell.end(), cell.end() + _LONG_BYTES)
    lines = text[start : rest.end() if rest else None].splitlines()
    return all(line.count(b"\t") == width - 1 for line in (lines[0], lines[-1]))


records_for = lru_cache(Records)
