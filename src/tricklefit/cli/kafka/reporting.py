"""What the consumer prints: each message that it leaves out, troubles, and its totals."""

import math
import time
from collections.abc import Mapping

from tricklefit.cli.kafka.properties import secrets_in
from tricklefit.cli.terminal import counted, note, print_json, report
from tricklefit.errors import TricklefitError

_REPEAT_SECONDS = 60


class Reporter:
    def __init__(self, topic: str, settings: Mapping[str, str], *, as_json: bool) -> None:
        self.accepted = self.rejected = 0
        self._topic, self._secrets, self._as_json = topic, secrets_in(settings), as_json
        self._warned_at: dict[object, float] = {}
        self._last_totals = (0, 0)

    def redacted(self, text: str) -> str:
        """For librdkafka's words, which may quote a setting."""
        for secret in self._secrets:
            text = text.replace(secret, "[redacted]")
        return text

    def warn(self, text: str, kind: object = None) -> None:
        """A trouble that lasts is mentioned once a minute. `kind` tells troubles apart, if the text varies."""
        now, kind = time.monotonic(), kind or text
        if now - self._warned_at.get(kind, -math.inf) >= _REPEAT_SECONDS:
            self._warned_at[kind] = now
            note(f"Warning: {text}")

    def reject(self, partition: int, offset: int, error: TricklefitError) -> None:
        self.rejected += 1
        field = error.where.get("field")
        if self._as_json:
            place = {"topic": self._topic, "partition": partition, "offset": offset}
            print_json(place | {"code": error.code, "field": field, "detail": error.reason})
        else:
            place_text = f"topic {self._topic}, partition {partition}, offset {offset}"
            note(f"Left out {place_text}{f', field {field!r}' if field else ''}: {error.reason}")

    def totals(self) -> None:
        """Prints them if they have changed."""
        if self._last_totals != (self.accepted, self.rejected):
            self._last_totals = self.accepted, self.rejected
            sentence = f"{counted(self.accepted, 'message')} accepted and {self.rejected:,} left out so far."
            report({"accepted": self.accepted, "rejected": self.rejected}, self._as_json, sentence)
