"""What users send: model specs, commands and query options."""

import re
from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
    model_validator,
)

from tricklefit import limits
from tricklefit.values import KeyOf, Label, caseless_key_of, key_of

Task = Literal["binary", "multiclass", "regression"]
FeatureType = Literal["number", "category", "text", "datetime"]
DateOrder = Literal["dmy", "mdy", "ymd"]
Scope = Literal["predict", "learn", "admin"]

ModelName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$")]
FeatureName = Annotated[str, Field(min_length=1, max_length=limits.NAME_CHARS)]
LabelValue = (
    StrictBool
    | Annotated[StrictInt, Field(ge=-(2**63), lt=2**63)]
    | StrictFloat
    | Annotated[StrictStr, Field(min_length=1, max_length=limits.LABEL_CHARS)]
)
SampleWeight = Annotated[float, Field(ge=0, le=limits.SAMPLE_WEIGHT)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


class LateLabels(Strict):
    wait_seconds: float = Field(gt=0, le=366 * 86400, description="How long a prediction awaits its label.")
    default: LabelValue | None = Field(None, description="The label learned when none came in time.")


class ModelSpec(Strict):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"name": "and", "rule": "perceptron", "features": 2, "params": {"learning_rate": 1}},
                {"name": "tickets", "task": "multiclass", "features": {"body": "text", "age": "number"}},
            ]
        }
    )

    name: ModelName
    rule: str = Field("auto", description="A name from `GET /v1/rules`.")
    task: Task | None = Field(None, description="Implied by the rule or by `classes` where they settle it.")
    features: (
        Annotated[StrictInt, Field(ge=1, le=limits.FEATURES)]
        | Annotated[list[FeatureName], Field(min_length=1, max_length=limits.FEATURES)]
        | Annotated[dict[FeatureName, FeatureType], Field(min_length=1, max_length=limits.FEATURES)]
    ) = Field(description="A count, a list of names (numbers), or names with types.")
    classes: list[LabelValue] | None = Field(
        None,
        min_length=2,
        max_length=limits.CLASSES,
        description="Binary: [negative, positive]. Multiclass: a closed list, or none to let classes grow.",
    )
    params: dict[str, Any] = Field({}, description="The rule's own, each with a default.")
    scale: bool | None = Field(None, description="Standardise numbers online. The default is the rule's.")
    crosses: list[Annotated[list[FeatureName], Field(min_length=2, max_length=4)]] = Field(
        [], max_length=limits.CROSSES, description="Groups of categories whose combination is a feature."
    )
    missing: list[LabelValue] = Field(
        [], max_length=limits.MARKERS, description="Feature values that mean 'missing'."
    )
    class_weights: dict[str, SampleWeight] = Field({}, max_length=limits.CLASSES)
    match_case: bool = Field(
        False, description="Keep labels and categories apart that differ only in letter case."
    )
    time: FeatureName | None = Field(
        None, description="The `datetime` or `number` feature that says when each row happened."
    )
    per: FeatureName | None = Field(
        None, description="The `category` feature whose values each have their own behaviour."
    )
    late_labels: LateLabels | None = None
    private_text: bool = Field(
        True, description="Mask e-mail addresses and long numbers in text, and spell out no rare words."
    )
    max_state_bytes: int | None = Field(
        None,
        ge=limits.MIB,
        le=limits.STATE_BYTES,
        description="The model's byte budget. The default follows the memory that Redis has.",
    )

    former_features: list[Annotated[list[FeatureName], Field(max_length=limits.FEATURES)]] = Field(
        [], max_length=limits.FORMER_FEATURE_LISTS, description="Set by changes: what callers may still send."
    )
    renamed_classes: dict[str, LabelValue] = Field(
        {}, max_length=limits.CLASSES, description="Set by changes: the class of each old name."
    )
    retired_classes: list[LabelValue] = Field(
        [], max_length=limits.CLASSES, description="Set by changes: labels whose samples are skipped."
    )

    @classmethod
    def from_stored(cls, fields: dict[str, Any]) -> Self:
        """A spec that was stored before `match_case` existed is of a model that matches case."""
        return cls.model_validate({"match_case": True} | fields)

    @property
    def key_of(self) -> KeyOf:
        """What makes two of this model's labels or categories the same."""
        return key_of if self.match_case else caseless_key_of

    @property
    def feature_types(self) -> dict[str, FeatureType]:
        if isinstance(self.features, dict):
            return self.features
        if isinstance(self.features, int):
            return {f"x{number + 1}": "number" for number in range(self.features)}
        return dict.fromkeys(self.features, "number")

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if isinstance(self.features, list):
            _refuse_repeats("features", self.features)
        class_keys = [key_of(label) for label in self.classes or []]
        _refuse_repeats("classes", class_keys)
        spellings: dict[str, Label] = {}
        for label in self.classes or []:
            if (first := spellings.setdefault(self.key_of(label), label)) != label:
                raise ValueError(
                    f"classes: {first!r} and {label!r} differ only in letter case; "
                    "leave one out, or set match_case to keep them apart"
                )
        if "" in class_keys:
            raise ValueError("classes: a label cannot be blank")
        types = self.feature_types
        for cross in self.crosses:
            _refuse_repeats("crosses", cross)
            for name in cross:
                if types.get(name) != "category":
                    raise ValueError(f"crosses: {name!r} is not a category feature")
        if self.time is not None and types.get(self.time) not in ("datetime", "number"):
            raise ValueError(f"time: {self.time!r} is not a datetime or number feature")
        if self.per is not None and types.get(self.per) != "category":
            raise ValueError(f"per: {self.per!r} is not a category feature")
        return self


def _refuse_repeats(field: str, names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{field}: {name!r} is there {count} times")


class TrialSpec(ModelSpec):
    name: ModelName = Field("trial", description="Not used, since nothing is stored.")


class Trial(Strict):
    model: TrialSpec = Field(examples=[{"rule": "perceptron", "features": 2}])
    samples: dict[str, Any] = Field(
        description="As for `/samples`.", examples=[{"x": [[1, 1], [1, -1]], "y": [1, -1]}]
    )


class ModelChange(Strict):
    params: dict[str, Any] = Field({}, examples=[{"learning_rate": 0.5}])
    add_features: dict[FeatureName, FeatureType] = Field(
        {}, max_length=limits.FEATURES, description="Each starts with no effect, and may be left out."
    )
    drop_features: list[FeatureName] = Field(
        [], max_length=limits.FEATURES, description="Values that are still sent for them are ignored."
    )
    rename_classes: dict[str, LabelValue] = Field(
        {}, max_length=limits.CLASSES, description="From old to new. If the new one exists, the two merge."
    )
    retire_classes: list[LabelValue] = Field(
        [], max_length=limits.CLASSES, description="They are never predicted again."
    )

    @property
    def only_params(self) -> bool:
        return not (self.add_features or self.drop_features or self.rename_classes or self.retire_classes)


class ChallengerRequest(BaseModel):
    """The fields of the model's spec that differ."""

    model_config = ConfigDict(extra="allow", json_schema_extra={"examples": [{"rule": "auto"}]})


class SnapshotRequest(Strict):
    note: str = Field("", max_length=200)


class RestoreRequest(Strict):
    snapshot: str = Field(max_length=64)


class CloneRequest(Strict):
    name: ModelName = Field(description="The new model's name.")
    snapshot: str | None = Field(None, max_length=64, description="Clone this, not the current state.")


class KeyRequest(Strict):
    scope: Scope = Field(description="`learn` includes `predict`, and `admin` includes both.")
    models: list[ModelName] | None = Field(None, min_length=1, max_length=1000)
    note: str = Field("", max_length=200)


class TimeoutOptions(Strict):
    timeout: float = Field(120, ge=0, le=limits.WAIT_SECONDS, description="Seconds to wait at most.")


class WaitOptions(TimeoutOptions):
    wait: bool = Field(False, description="Reply once the write is learned.")


class PatchOptions(TimeoutOptions):
    wait: bool | None = Field(None, description="By default it waits, unless the queue is not moving.")


class ReadOptions(TimeoutOptions):
    min_position: int = Field(0, ge=0, description="Wait until the model includes this position.")


class CsvOptions(Strict):
    separator: Annotated[str, Field(min_length=1, max_length=1)] | Literal["blanks"] | None = Field(
        None, description="CSV: a character, or `blanks` for aligned columns; found if not given."
    )
    header: int | None = Field(
        None, ge=0, le=10_000, description="CSV: the line with the names, or 0 for none; found if not given."
    )
    rows_only: bool = Field(
        False, description="With `separator`: the first line is the header, and all others are rows."
    )
    sheet: str | None = Field(None, max_length=200, description="A workbook's sheet; found if not given.")
    decimal: Literal[".", ","] | None = Field(None, description="CSV; needed only where it is ambiguous.")
    encoding: str | None = Field(None, max_length=40, description="CSV; UTF-8 if not given.")
    date_order: DateOrder | None = Field(
        None, description="Tables: how to read 03/05/24; needed only where no date tells."
    )


class InspectOptions(CsvOptions):
    target: str | None = Field(None, description="The label column; by default the last one.")


class LabelledOptions(CsvOptions):
    target: str = Field("y", description="Tables: the label column.")
    weight: str | None = Field(None, description="Tables: the column of sample weights.")
    on_error: Literal["refuse", "skip"] = Field("refuse", description="`skip` takes the good rows.")


class SamplesOptions(LabelledOptions, WaitOptions):
    shuffle: bool = Field(False, description="Queue this body's rows in a fixed pseudo-random order.")
    sort: bool = Field(False, description="Queue this body's rows in order of the model's `time`.")


class SourceOptions(Strict):
    source: str | None = Field(
        None,
        min_length=1,
        max_length=600,
        description="The log that the rows come from. Those already taken from it are passed over.",
    )
    # Redis's scripts count in doubles, which are exact only up to 2**53.
    offset: int | None = Field(None, ge=0, lt=10**15, description="The first row's place in `source`.")
    gaps: str = Field(
        "", max_length=8000, description="Offsets from `offset` on that have no row, such as `7,12-19`."
    )
    contiguous: bool = Field(False, description="Refuse an `offset` beyond the source's next one.")

    @property
    def gap_ranges(self) -> list[range]:
        ranges, earliest = [], self.offset or 0
        for gap in self.gaps.split(",") if self.gaps else ():
            ends = re.fullmatch(r"([0-9]{1,15})(?:-([0-9]{1,15}))?", gap)
            if not ends or not earliest <= int(ends[1]) <= int(ends[2] or ends[1]):
                raise ValueError("gaps: expected offsets and ranges that ascend from offset, such as 7,12-19")
            earliest = int(ends[2] or ends[1]) + 1
            ranges.append(range(int(ends[1]), earliest))
        return ranges

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if (self.source is None) != (self.offset is None):
            raise ValueError("source and offset go together: give both or neither")
        if (self.gap_ranges or self.contiguous) and self.source is None:
            raise ValueError("gaps and contiguous need a source and an offset")
        return self


class SourcedSamplesOptions(SourceOptions, SamplesOptions):
    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.source is not None and (self.shuffle or self.sort):
            raise ValueError("a source's rows are taken in its order, so shuffle and sort cannot go with it")
        return self


class LabelsOptions(SourceOptions, WaitOptions):
    correct: bool = Field(False, description="Also learn a label whose id already has another one.")


class FitOptions(SamplesOptions):
    max_epochs: int = Field(1000, ge=1, le=limits.EPOCHS)
    tolerance: float = Field(1e-6, ge=0)
    trace: bool = Field(False, description="Record every step. For models of number features.")


class TrialOptions(Strict):
    max_epochs: int = Field(50, ge=1, le=limits.TRIAL_STEPS)
    tolerance: float = Field(1e-6, ge=0)
    trace: bool = Field(False, description="Record every step.")


class EvaluateOptions(LabelledOptions, ReadOptions):
    rows: bool = Field(False, description="Also give each row's prediction, and how surprising its label is.")


class PredictOptions(CsvOptions, ReadOptions):
    output: Literal["threshold", "identity"] | None = Field(None, description="The default is the task's.")
    top_k: int | None = Field(None, ge=1, le=limits.CLASSES, description="List the likeliest classes.")
    threshold: float | None = Field(
        None, description="Positive from this probability up, or from this score where there is none."
    )
    min_probability: float | None = Field(
        None, ge=0, le=1, description="`y` is null where no class is that likely."
    )
    explain: bool = Field(False, description="Give each feature's contribution to the score.")
    interval: float | None = Field(None, gt=0, lt=1, description="Coverage of a prediction interval.")
    id: str | None = Field(None, description="Tables: the column of ids for late labels.")


class WeightsOptions(ReadOptions):
    offset: int = Field(0, ge=0, description="The first feature of the page.")
    limit: int | None = Field(None, ge=1, description="Features on the page; by default all that fit.")


class StrongestOptions(ReadOptions):
    limit: int = Field(20, ge=1, le=1000)
    label: str | None = Field(None, description="Multiclass: only this class.")


class KeyMetricsOptions(ReadOptions):
    key: str | None = Field(None, max_length=limits.CATEGORY_BYTES, description="Only this value of `per`.")
    limit: int = Field(20, ge=1, le=1000)


class DeleteOptions(Strict):
    id: str | None = Field(None, max_length=64, description="Delete the model only if it has this `id`.")


class ListOptions(Strict):
    search: str = Field("", max_length=128, description="Part of a name, in any letter case.")
    after: str = Field("", max_length=128, description="The `next` of the page before.")
    limit: int = Field(100, ge=1, le=1000)
