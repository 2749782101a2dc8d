"""One request's share of a file."""

from dataclasses import dataclass

from tricklefit.client import Body
from tricklefit.client.places import Locate


@dataclass(frozen=True)
class Piece:
    body: Body
    done: float
    """The share of the file that is read with this piece."""
    locate: Locate
