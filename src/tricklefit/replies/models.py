"""Models, their snapshots and their rules."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from tricklefit.replies.metrics import ChallengerReport, Metrics
from tricklefit.replies.tabular import Tabular
from tricklefit.schema import ModelSpec, Task
from tricklefit.values import Label

ModelState = Literal["idle", "learning", "paused", "no_worker", "damaged"]


class Candidate(BaseModel):
    name: str
    rule: str
    params: dict[str, Any]
    loss: float = Field(
        description="Its recent absolute error, or squared shortfall in the true class's probability."
    )
    share: float = Field(description="Its part in what is served.")


class Progress(Tabular):
    state: ModelState
    accepted: int
    learned: int
    skipped: int
    position: int = Field(description="The last position that is learned.")
    backlog: int = Field(description="Positions that wait in the queue.")
    backlog_bytes: int
    pending: int = Field(description="Predictions that wait for a label.")
    warning: str | None = None


class ScoreSummary(BaseModel):
    """From a model's recent metrics, at most 16 samples old. Events too rare for those count over its whole life."""

    baseline: float | None = Field(
        None, description="The accuracy or MAE of the best guess that needs no model."
    )
    beats_baseline: bool | None = None
    next_sample: float | None = Field(None, description="A blend's accuracy or MAE only one sample ahead.")
    log_loss: float | None = None
    auc: float | None = None
    predicted_rate: float | None = None
    actual_rate: float | None = None
    interval_coverage: float | None = None


class ModelSummary(Progress, ScoreSummary):
    name: str
    rule: str
    task: Task
    recent: float | None = Field(None, description="Recent accuracy, or MAE for regression.")


class ModelPage(BaseModel):
    models: list[ModelSummary]
    total: int
    next: str | None = None
    incomplete: bool = Field(False, description="A shard did not answer, so its models are not listed.")


class ModelInfo(Progress, ModelSpec):
    model_config = ConfigDict(extra="ignore", json_schema_extra=None)

    id: str = Field(description="Differs each time a name is used anew.")
    queued_at: int | None = Field(None, description="`PATCH`: the position of the change.")
    known_classes: list[Label] | None = None
    metrics: Metrics
    skip_reasons: dict[str, int]
    capped_steps: int
    expired: int = Field(description="Predictions whose label never came.")
    dropped: int = Field(description="Those of them that had no default label to learn.")
    state_bytes: int
    features_seen: int
    features_dropped: int = Field(description="Stale ones that have made room for new ones.")
    full: bool = Field(description="The state is at its byte budget, so new features are passed over.")
    linear: bool = Field(description="The score is `weights · x + bias`, so `/weights` can give it.")
    sources: dict[str, int] = Field({}, description="The next offset of each source that has been read.")
    restore_at: int | None = Field(None, description="The position of a restore or reset that still waits.")
    challenger: ChallengerReport | None = None
    leader: str | None = None
    candidates: list[Candidate] | None = None


class Snapshot(Tabular):
    id: str
    position: int
    samples: int = Field(description="Its place on the learning curve.")
    created: float = Field(description="Unix time.")
    bytes: int
    automatic: bool
    undone: bool = Field(False, description="A restore or reset has since undone what it holds.")
    note: str = ""


class SnapshotList(BaseModel):
    snapshots: list[Snapshot]


class RuleInfo(BaseModel):
    name: str
    summary: str
    tasks: list[Task]
    scale: bool
    probabilities: bool
    params: dict[str, Any] = Field(description="A JSON Schema for each param, with its default.")


class RuleList(BaseModel):
    rules: list[RuleInfo]
