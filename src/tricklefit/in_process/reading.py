"""The calls that change nothing that is learned."""

import time
from contextlib import suppress
from typing import Any

import numpy as np

from tricklefit.batch import Floats, Parsed
from tricklefit.core import predicting, reports, weights
from tricklefit.core.persistence import exporting
from tricklefit.errors import Invalid
from tricklefit.in_process.calls import Call, Fields
from tricklefit.in_process.host import PAUSED, Host
from tricklefit.ingest.columns import Targets
from tricklefit.replies import (
    IdStatus,
    Importance,
    KeyMetrics,
    MetricsReport,
    ModelInfo,
    Prediction,
    StrongestWeights,
    Weights,
)
from tricklefit.schema import (
    EvaluateOptions,
    KeyMetricsOptions,
    PredictOptions,
    ReadOptions,
    StrongestOptions,
    WeightsOptions,
)


def info(host: Host, call: Call) -> ModelInfo:
    return reports.info(
        host.current(call.options(ReadOptions).min_position),
        state="paused" if host.paused else "idle",
        warning=PAUSED if host.paused else None,
        accepted=host.accepted,
        learned=host.learned,
        skipped=host.skips.total(),
        skip_reasons=dict(+host.skips),
        position=host.position,
        backlog=host.backlog.rows,
        backlog_bytes=host.backlog.nbytes,
        pending=len(host.pending.waiting),
        expired=host.pending.expired,
        id=host.id,
        sources=dict(sorted(host.sources.items())),
    )


def metrics(host: Host, call: Call) -> MetricsReport:
    return reports.metrics_report(host.current(call.options(ReadOptions).min_position), host.position)


def key_metrics(host: Host, call: Call) -> KeyMetrics:
    options = call.options(KeyMetricsOptions)
    return reports.key_metrics(host.current(options.min_position), options.key, options.limit, host.position)


def weights_page(host: Host, call: Call) -> Weights:
    options = call.options(WeightsOptions)
    model = host.current(options.min_position)
    return weights.weights_page(model, options.offset, options.limit, host.position)


def strongest(host: Host, call: Call) -> StrongestWeights:
    options = call.options(StrongestOptions)
    return reports.strongest(host.current(), options.limit, options.label, host.position)


def importance(host: Host, _: Call) -> Importance:
    return reports.importance(host.current(), host.position)


def export(host: Host, _: Call) -> bytes:
    return exporting.export_model(host.current())


def evaluate(host: Host, call: Call) -> Fields:
    options = call.options(EvaluateOptions)
    model, parsed = host.current(options.min_position), call.rows(host.columns, options)
    return predicting.evaluation(model, parsed, host.position, rows=options.rows)


def probabilities(host: Host, call: Call) -> Floats:
    batch = call.rows(host.columns, call.options(PredictOptions)).batch
    return predicting.class_probabilities(host.current(), batch)


def predict(host: Host, call: Call) -> Prediction:
    options = call.options(PredictOptions)
    return prediction(host, call.rows(host.columns, options), options)


def prediction(host: Host, parsed: Parsed, options: PredictOptions) -> Prediction:
    model = host.current(options.min_position)
    shared = predicting.shared_fields(model, host.position, parsed, options)
    late = host.late_labels if parsed.ids else None
    predicted = predicting.predict(model, parsed.batch, options)
    fields = predicted.fields
    if late and parsed.ids:
        records = predicting.kept_records(model, parsed.batch, predicted)
        fields["id_status"] = _keep(host, parsed.ids, records, late.wait_seconds)
    for name, values in fields.items():
        items = as_items(values)
        shared[name] = items[0] if parsed.single else items
    if parsed.single or options.top_k or options.explain:
        return Prediction.model_validate(shared)
    # Long lists of plain values need no conversion, and checking them would cost as much as predicting.
    return Prediction.model_construct(**shared)


def as_items(values: Any) -> list[Any]:
    items: list[Any] = values.tolist() if type(values) is np.ndarray else values
    return items


def _keep(host: Host, ids: list[str], records: list[bytes], wait_seconds: float) -> list[IdStatus]:
    now, joined = time.time(), []
    statuses = host.pending.keep(ids, records, now + wait_seconds)
    for early in host.pending.early_labels(ids, now):
        # A restore may have taken the label's class away since it came.
        with suppress(Invalid):
            Targets(host.columns).code(early.label)
            joined.append(early)
    host.settle(joined, now)
    return statuses
