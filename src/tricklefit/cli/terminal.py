"""What the commands print. Users' text stays text: it is never markup, and never an escape sequence."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

# Control characters, and those that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def _write(line: str, *, err: bool) -> None:
    stream = sys.stderr if err else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(harmless(line).encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def say(line: str) -> None:
    """A result, on standard output."""
    _write(line, err=False)


def note(line: str) -> None:
    """A remark for the person, on standard error."""
    _write(line, err=True)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, default=lambda reply: reply.model_dump(mode="json", exclude_none=True)))


def report(value: Any, as_json: bool, sentence: str) -> None:
    if as_json:
        print_json(value)
    else:
        say(sentence)


def cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, list | tuple):
        return f"({', '.join(map(cell, value))})"
    return f"{value + 0.0:.6g}" if isinstance(value, float) else str(value)


def local_time(unix_time: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(unix_time))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def print_table(headings: Sequence[str] | None, rows: Iterable[Sequence[Any]]) -> None:
    """Aligned columns. Nothing is cut off, since a name or an id may have to be copied."""
    from rich.cells import cell_len

    body = [list(row) for row in rows]
    texts = [[harmless(cell(value)) for value in row] for row in ([headings] if headings else []) + body]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    numeric = [
        bool(headings) and all(isinstance(row[place], int | float | None) for row in body)
        for place in range(len(widths))
    ]
    for row in texts:
        gaps = [" " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True)]
        parts = [
            gap + text if right else text + gap for text, gap, right in zip(row, gaps, numeric, strict=True)
        ]
        say("  ".join(parts).rstrip())


@contextmanager
def progress(title: str, *, shown: bool = True) -> Iterator[Callable[[float], None]]:
    """A bar on standard error if that is a terminal. Call what it yields with the share that is done."""
    if not shown or not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=None)
        yield lambda share: bar.update(task, total=1, completed=share)
