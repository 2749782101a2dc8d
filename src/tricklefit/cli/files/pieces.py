"""One request's share of a file."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tricklefit.client import Body


@dataclass(frozen=True)
class Piece:
    body: Body
    done: float
    """The share of the file that is read with this piece."""
    locate: Callable[[dict[str, Any]], dict[str, int]]
    """Turns the `row` or `line` of a fault in the body into its place in the file, if it has one."""
