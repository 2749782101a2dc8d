"""The calls that bring samples, labels and fits."""

import time
from collections.abc import Sequence

import numpy as np
import xxhash

from tricklefit import limits
from tricklefit.batch import Batch
from tricklefit.core import fitting
from tricklefit.core.changes import applying
from tricklefit.core.persistence import patches
from tricklefit.core.persistence.entries import Fit
from tricklefit.errors import Conflict, Invalid, NotFound
from tricklefit.in_process.calls import Call, Fields
from tricklefit.in_process.host import Host
from tricklefit.ingest.bodies import body_notes
from tricklefit.ingest.json.labels import read_labels
from tricklefit.schema import FitOptions, LabelsOptions, SourcedSamplesOptions, SourceOptions
from tricklefit.values import Label


def samples(host: Host, call: Call) -> Fields:
    options = call.options(SourcedSamplesOptions)
    parsed = call.rows(host.columns, options)
    key, digest = call.key if options.source is None else None, ""
    if key:
        meaning = options.model_dump_json(exclude={"wait", "timeout"}, exclude_defaults=True)
        digest = xxhash.xxh3_128_hexdigest(meaning.encode() + call.body.content)
        if first := host.replays.get(key):
            if first[0] != digest:
                detail = "this Idempotency-Key was used for a different request"
                raise Conflict(detail, code="idempotency_key_reused")
            return first[1]
    batch, repeated = parsed.batch, _already_taken(host, options, len(parsed.batch), parsed.left_out)
    batch = batch.cut([repeated])[1] if repeated else batch
    host.admit(brought_classes(batch))
    host.append(batch)
    reply = {"accepted": len(batch), "position": host.tail, **body_notes(parsed)}
    if key:
        host.replays[key] = digest, reply
        if len(host.replays) > limits.IDEMPOTENCY_KEYS:
            del host.replays[next(iter(host.replays))]
    return reply | _move_offset(host, options, len(parsed.batch) + len(parsed.left_out), repeated)


def brought_classes(batch: Batch) -> list[Label]:
    """A row that weighs nothing brings no class."""
    if not batch.labels or batch.targets is None:
        return []
    codes = batch.targets if batch.weights is None else batch.targets[batch.weights > 0]
    return [batch.labels[code] for code in np.bincount(codes.astype(np.intp)).nonzero()[0].tolist()]


def labels(host: Host, call: Call) -> Fields:
    options, now = call.options(LabelsOptions), time.time()
    host.late_labels  # noqa: B018 (it raises if the model takes none)
    ids, given = read_labels(call.body.content, host.columns)
    places, repeated = len(ids), _already_taken(host, options, len(ids), ())
    ids, given = ids[repeated:], given[repeated:]
    statuses, joined = host.pending.match(ids, given, host.columns.class_key, now, correct=options.correct)
    rows = list(zip(ids, given, statuses, strict=True))
    host.admit(label for _, label, status in rows if status in ("accepted", "corrected", "unknown"))
    host.settle(joined, now)
    results = []
    for id_, label, status in rows:
        results.append({"id": id_, "status": status} | ({"held": True} if status == "unknown" else {}))
        if status == "unknown":
            host.pending.hold(id_, label, now)
    reply = {"accepted": len(joined), "position": host.tail, "results": results}
    return reply | _move_offset(host, options, places, repeated)


def _already_taken(
    host: Host, options: SourceOptions, rows: int, left_out: Sequence[int] | np.ndarray
) -> int:
    """How many of the rows lie before their source's next offset. Those `left_out` use offsets too."""
    if options.source is None or options.offset is None:
        return 0
    if options.gaps or options.contiguous:
        raise Invalid("a local model takes neither gaps nor contiguous", field="source")
    before = min(max(host.sources.get(options.source, 0) - options.offset, 0), rows + len(left_out))
    return before - int(np.searchsorted(left_out, before))


def _move_offset(host: Host, options: SourceOptions, places: int, repeated: int) -> Fields:
    if options.source is None or options.offset is None:
        return {}
    host.sources[options.source] = max(host.sources.get(options.source, 0), options.offset + places)
    return {"repeated": repeated, "next_offset": host.sources[options.source]}


def fit(host: Host, call: Call) -> Fields:
    options, model = call.options(FitOptions), host.for_command()
    parsed = call.rows(host.columns, options)
    model.plan.check_fit(len(parsed.batch), trace=options.trace)
    classes = set(host.classes)
    host.admit(brought_classes(parsed.batch))
    job = Fit(parsed.batch, options.max_epochs, options.tolerance, options.trace)
    # Pending predictions change what is served, but not a fit's account of its own rows.
    before, model.pending = patches.checkpoint(model), 0
    try:
        result = fitting.to_the_end(applying.fit_both(model, job, lambda batch: [batch]))
    except BaseException:
        # Ctrl-C calls a fit off, as it does with a service.
        host.model, host.classes = patches.from_checkpoint(before), classes
        raise
    host.tail += 1
    result["position"] = host.tail
    host.fits = dict([*host.fits.items(), (host.tail, result)][-limits.FIT_RESULTS :])
    return result | body_notes(parsed)


def fit_result(host: Host, call: Call) -> Fields:
    if (result := host.fits.get(int(call.item))) is None:
        detail = f"no fit is known at position {call.item}; the latest {limits.FIT_RESULTS} results are kept"
        raise NotFound(detail, code="fit_not_found")
    return result


def cancel_fit(_: Host, call: Call) -> None:
    """A local fit has ended by the time that its call returns."""
    raise Conflict(f"no fit waits or runs at position {call.item}", code="fit_not_queued")
