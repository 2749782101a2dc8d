"""Hands a partition's messages to the model, and finds the ones that it refuses."""

from dataclasses import dataclass, field
from itertools import pairwise

from tricklefit import limits
from tricklefit.cli.kafka.messages import MessageFormat
from tricklefit.cli.kafka.reporting import Reporter
from tricklefit.client.managed_model import segment
from tricklefit.client.transport import Transport
from tricklefit.errors import Invalid, Malformed, TooLarge, TricklefitError, shown
from tricklefit.replies import Accepted, LabelsAccepted, ModelInfo

Row = tuple[int, bytes]
"""An offset, and the row that its message gave."""

# Both keep a request within what a proxy such as nginx takes by default.
_MOST_BYTES, _MOST_GAPS = limits.MIB, 200
# A consumer that retries for long would hold up its group's rebalances. It tries again after its next poll.
_RETRY_SECONDS = 5
_UNJOINED = {
    "unknown": "no prediction has the id {}",
    "expired": "the prediction {} had stopped waiting for its label",
    "conflict": "the prediction {} already has another label",
}


@dataclass
class Partition:
    number: int
    source: str
    next_offset: int
    """The model has dealt with all before it."""
    position: int
    """Kafka has delivered all before it."""
    messages: list[tuple[int, bytes | None]] = field(default_factory=list)
    """Offsets and values that wait to be sent."""


class Delivery:
    def __init__(self, transport: Transport, name: str, form: MessageFormat, reporter: Reporter) -> None:
        self.form = form
        self._transport, self._path, self._reporter = transport, f"/v1/models/{segment(name)}", reporter
        transport.timeout = _RETRY_SECONDS

    def model(self) -> ModelInfo:
        return self._transport.call(ModelInfo, "GET", self._path)

    def prepare(self, model: ModelInfo) -> None:
        if self.form.labels and model.late_labels is None:
            raise Invalid("--labels needs a model that was created with --wait-seconds")
        if not self.form.labels and self.form.target in model.feature_types:
            raise Invalid(
                f"{shown(self.form.target)} is one of the model's features, so it cannot be --target"
            )
        self.form.features = list(model.feature_types)

    def send(self, partition: Partition) -> None:
        """Moves `next_offset` past the partition's messages. If it raises, that may have moved part of the way."""
        rows, unreadable, row_of = [], [], self.form.row
        for offset, value in partition.messages:
            if offset >= partition.next_offset:
                try:
                    rows.append((offset, row_of(value)))
                except (Malformed, Invalid) as error:
                    unreadable.append((offset, error))
        try:
            self._send_rows(partition, rows, partition.position)
        finally:
            for offset, fault in unreadable:
                if offset < partition.next_offset:
                    self._reporter.reject(partition.number, offset, fault)
        if self.form.absent:
            names = shown(sorted(self.form.absent), 200)
            self._reporter.warn(f"some records lack {names}, which count as missing there", "absent")
            self.form.absent.clear()
        partition.messages.clear()

    def _send_rows(self, partition: Partition, rows: list[Row], end: int) -> None:
        """Covers all offsets up to `end`. A refusal is narrowed down by halves, since it may name no row."""
        if end <= partition.next_offset:
            return
        if rows and rows[0][0] < partition.next_offset:
            rows = [row for row in rows if row[0] >= partition.next_offset]
        gaps = _gaps(partition.next_offset, rows, end)
        if len(rows) < 2 or (
            len(gaps) <= _MOST_GAPS and sum(len(text) + 1 for _, text in rows) < _MOST_BYTES
        ):
            try:
                reply = self._post(partition.source, partition.next_offset, rows, gaps)
            except (Invalid, Malformed, TooLarge) as error:
                if not rows:
                    raise
                if len(rows) == 1:
                    # If the fault is not the row's, this raises too, and no message is blamed.
                    self._send_rows(partition, [], end)
                    self._reporter.reject(partition.number, rows[0][0], error)
                    return
            else:
                self._record(partition, rows, reply)
                return
        half = len(rows) // 2
        self._send_rows(partition, rows[:half], rows[half][0])
        self._send_rows(partition, rows[half:], end)

    def _post(self, source: str, offset: int, rows: list[Row], gaps: list[str]) -> Accepted:
        # With `contiguous`, a model that lacks earlier messages says so, and does not take them for a gap.
        query = {"source": source, "offset": offset, "gaps": ",".join(gaps) or None, "contiguous": True}
        body = self.form.body([text for _, text in rows])
        shape = LabelsAccepted if self.form.labels else Accepted
        path = f"{self._path}/{self.form.route}"
        return self._transport.call(shape, "POST", path, body, query=query, repeatable=True)

    def _record(self, partition: Partition, rows: list[Row], reply: Accepted) -> None:
        assert reply.next_offset is not None
        partition.next_offset = reply.next_offset
        self._reporter.accepted += reply.accepted
        if reply.warning:
            self._reporter.warn(reply.warning)
        if isinstance(reply, LabelsAccepted):
            for (offset, _), result in zip(rows[reply.repeated :], reply.results, strict=True):
                if not result.held and (detail := _UNJOINED.get(result.status)):
                    error = Invalid(detail.format(shown(result.id)), code=result.status)
                    self._reporter.reject(partition.number, offset, error)
        elif (reply.rejected or 0) <= len(reply.errors or ()):
            self._report_errors(partition, rows, reply)
        else:
            # A reply names only so many bad rows. Sent again, the rows are checked again but not learned.
            for first in range(0, len(rows), limits.REPORTED_ROWS):
                some = rows[first : first + limits.REPORTED_ROWS]
                start, end = some[0][0], some[-1][0] + 1
                again = self._post(partition.source, start, some, _gaps(start, some, end))
                self._report_errors(partition, some, again)

    def _report_errors(self, partition: Partition, rows: list[Row], reply: Accepted) -> None:
        for fault in reply.errors or ():
            assert fault.row is not None
            self._reporter.reject(partition.number, rows[fault.row][0], TricklefitError(**fault.model_dump()))


def _gaps(start: int, rows: list[Row], end: int) -> list[str]:
    """The offsets with no row: bad messages, the markers of transactions, and what compaction removed."""
    if end - start == len(rows):
        return []
    offsets = [start - 1, *(offset for offset, _ in rows), end]
    return [f"{one + 1}-{following - 1}" for one, following in pairwise(offsets) if following > one + 1]
