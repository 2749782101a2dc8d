"""A datetime as numbers that any learner can use: the time of day, the weekday and the season."""

import math

import numpy as np

from tricklefit.batch import Floats
from tricklefit.core.jit.compiled import Counts, InputMatrix, Kernel, Matrix, Vector, inline
from tricklefit.ingest.columns import Columns
from tricklefit.schema import ModelSpec

DAY = 86_400.0
WEEK, YEAR = 7 * DAY, 365.2425 * DAY
_DAY_WAVES, _YEAR_WAVES = 4, 2
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_FIRST_WEEKDAY = _WEEKDAYS.index("thursday")  # of 1970


def _wave_names(cycle: str, count: int) -> list[str]:
    return [f"{cycle}_{kind}{wave + 1}" for wave in range(count) for kind in ("sin", "cos")]


PARTS = (*_wave_names("day", _DAY_WAVES), *_WEEKDAYS, *_wave_names("year", _YEAR_WAVES))
_PARTS = len(PARTS)


@inline
def _write_waves(phase: float, out: Vector) -> None:
    first_sine = sine = math.sin(2 * math.pi * phase)
    first_cosine = cosine = math.cos(2 * math.pi * phase)
    for wave in range(len(out) // 2):
        # Rounded, so that a wave which is 0 at every reading stays constant, and no tree splits on its noise.
        out[2 * wave], out[2 * wave + 1] = sine + 4096.0 - 4096.0, cosine + 4096.0 - 4096.0
        sine, cosine = sine * first_cosine + cosine * first_sine, cosine * first_cosine - sine * first_sine


@Kernel
def expand_rows(numbers: InputMatrix, plain: Counts, datetimes: Counts, out: Matrix) -> None:
    for row in range(len(numbers)):
        for place in range(len(plain)):
            out[row, place] = numbers[row, plain[place]]
        for place in range(len(datetimes)):
            seconds, own = numbers[row, datetimes[place]], out[row, len(plain) + place * _PARTS :]
            _write_waves(seconds % DAY / DAY, own[: 2 * _DAY_WAVES])
            for weekday in range(7):
                today = (seconds // DAY + _FIRST_WEEKDAY) % 7 == weekday
                own[2 * _DAY_WAVES + weekday] = today if seconds == seconds else math.nan
            _write_waves(seconds % YEAR / YEAR, own[2 * _DAY_WAVES + 7 : _PARTS])


def dense_width(spec: ModelSpec) -> int:
    kinds = list(spec.feature_types.values())
    return kinds.count("number") + _PARTS * kinds.count("datetime")


class Calendar:
    """The dense features are the plain numbers, and then the parts of each datetime."""

    def __init__(self, columns: Columns) -> None:
        self.plain = [name for name in columns.numbers if columns.types[name] == "number"]
        self._places = [
            np.array([columns.places[name] for name in names], np.int64)
            for names in (self.plain, columns.datetimes)
        ]
        self.names = self.plain + [f"{name}:{part}" for name in columns.datetimes for part in PARTS]
        self.owners = self.plain + [name for name in columns.datetimes for _ in PARTS]
        """The input that each comes from."""

    def expand(self, numbers: Floats) -> Floats:
        if len(self.names) == len(self.plain):
            return numbers
        dense = np.empty((len(numbers), len(self.names)))
        expand_rows(numbers, self._places[0], self._places[1], dense)
        return dense
