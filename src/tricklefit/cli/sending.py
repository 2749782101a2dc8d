"""Sends a file's pieces to a model, each exactly once."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tricklefit.cli.file_notes import add_own_notes
from tricklefit.cli.journal import Journal, changed, digest, open_journal
from tricklefit.cli.terminal import counted, note, progress
from tricklefit.cli.training import REFUSALS, Training
from tricklefit.client import Model
from tricklefit.client.pacing import prefetched
from tricklefit.client.splitting import Part, Splitter
from tricklefit.client.totals import add_accepted
from tricklefit.errors import Conflict, TricklefitError
from tricklefit.ingest.cutting import Piece
from tricklefit.ingest.files.opening import is_regular
from tricklefit.ingest.places import locate_rejected, located
from tricklefit.replies import Accepted, ModelInfo


def learn_file(
    run: Training, path: str, shuffle: bool | None, restart: bool, **options: Any
) -> tuple[Accepted, ModelInfo]:
    """Returns once the whole file is learned."""
    data, cut = run.data, run.pieces(shuffle)
    # A pipe has no name, so it is known by how it starts.
    source = str(Path(path).resolve()) if is_regular(path) else digest(next(data.pieces(65536)).body.content)
    with open_journal(run.info.id, source, restart) as journal, progress("Learning") as advance:
        total = journal.total
        if journal.pieces:
            sent = counted(total.accepted, "row")
            note(f"Resuming an interrupted run, after its {sent}; --restart begins anew.")
        sender = _Sender(run.model, journal, options)
        try:
            for piece in prefetched(cut):
                for reply in sender.send(piece):
                    add_accepted(total, reply)
                advance(piece.done)
            if sender.parts < journal.pieces:
                raise changed()
            run.model.wait(total.position)
            info = run.model.info()
        except (TricklefitError, KeyboardInterrupt) as error:
            if journal.pieces:
                queued = counted(journal.total.accepted, "row")
                note(f"Stopped with {queued} queued; the same command goes on from there.")
            elif isinstance(error, REFUSALS):
                journal.finish()
            raise
        journal.finish()
    # The order was judged here, on the whole file.
    total.warning = total.order = None
    add_own_notes(total, data)
    return total, info


class _Sender:
    """The journal has a line for each request, so for each part of a piece that a proxy refused whole."""

    def __init__(self, model: Model, journal: Journal, options: dict[str, Any]) -> None:
        self._model, self._journal, self._options = model, journal, options
        self._splitter = Splitter()
        self.parts = 0

    def send(self, piece: Piece) -> Iterator[Accepted]:
        """The replies to the parts that an earlier run has not sent."""
        with located(piece.locate):
            for reply in filter(None, self._splitter.send(piece.body, self._attempt)):
                locate_rejected(reply, piece.locate)
                yield reply

    def _attempt(self, part: Part) -> Accepted | None:
        journal, content_digest, reply = self._journal, digest(part.body.content), None
        if not journal.holds(self.parts, content_digest):
            key = journal.key(self.parts)
            try:
                with located(part.locate):
                    reply = self._model.learn(part.body, wait=False, idempotency_key=key, **self._options)
            except Conflict as error:
                raise changed() if "idempotency" in error.code else error from None
            journal.record(content_digest, reply)
            locate_rejected(reply, part.locate)
        self.parts += 1
        return reply
